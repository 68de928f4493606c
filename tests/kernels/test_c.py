"""mxkit/mxkit.h: each function against golden on the host, its checks, and the example."""

import ctypes
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pytest
from c_interface import ENUMS, Library, array_of, changed, struct
from support import ROOT, in_sweep, llvm_tool, run, run_ok

import mxkit
from mxkit._files.writing import locked

EVERY_PART = (ROOT / "kernels/mxkit/c/parts.txt").read_text().split()
FEW_PARTS = ["mx-int8", "nvfp4", "fp8", "tiled", "dequantize", "matmul-mxint8", "matmul-tiled"]
FEW_PARTS += ["training-int8"]
UNWRITTEN = 0xA5


@pytest.fixture(scope="module")
def library():
    return Library("few", FEW_PARTS)


@dataclass
class Call:
    """A function's arguments, and the golden that its output buffers are to equal."""

    function: str
    arguments: dict
    outputs: dict
    case: mxkit.Golden
    earlier: dict = field(default_factory=dict)
    """Outputs that another call has made."""

    def status(self, library, **changes):
        return library.call(self.function, **self.arguments | changes)

    def check(self, library, pe_count=1):
        barrier = threading.Barrier(pe_count, timeout=60)
        sync = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: barrier.wait())

        def on_pe(index):
            address = ctypes.cast(sync, ctypes.c_void_p).value
            return self.status(library, pe=struct("pe", index=index, count=pe_count, sync=address))

        with ThreadPoolExecutor(pe_count) as threads:
            assert set(threads.map(on_pe, range(pe_count))) == {ENUMS["ok"]}
        mxkit.assert_matches(self.case, self.outputs | self.earlier)

    def wrote_nothing(self):
        return all((each.view(np.uint8) == UNWRITTEN).all() for each in self.outputs.values())


def buffers(case):
    return {
        name: np.full(array.nbytes, UNWRITTEN, np.uint8).view(array.dtype).reshape(array.shape)
        for name, array in case.outputs.items()
    }


def layout(kind, scaling, rows, columns, **more):
    return struct("layout", type=kind, scaling=scaling, rows=rows, columns=columns, **more)


def mx_call(library, kernel=("bf16", "int8", "rceil", "rint", "tail"), **options):
    dtype, is_tail = kernel[1], kernel[4] == "tail"
    shape = {"shape": (9, 70)} if is_tail else {"shape": (2, 70, 3, 9), "axis": 1}
    case = mxkit.golden(**mx_options(kernel), **shape, **options)
    out = buffers(case)
    to = layout(dtype, "mx", 9, 70)
    if not is_tail:
        to = layout(dtype, "mx", 70, 9, storage="nontail", outer=2, inner=3)
    if "block_size" in options:
        to = changed(to, block_size=options["block_size"], scale_layout="scales_dense")
    assert library.call("code_bytes", layout=to) == out["data"].nbytes
    assert library.call("scale_bytes", layout=to) == out["scale"].nbytes
    arguments = {"kernel": library.kernel("mx", *kernel), "values": case.inputs["data"], "to": to}
    return Call(
        "mx_quantize", arguments | {"codes": out["data"], "scales": out["scale"]}, out, case
    )


def mx_options(kernel):
    options = dict(zip(("in_dtype", "dtype", "algo", "round"), kernel, strict=False))
    return options | {"algo": options["algo"].replace("_", "-")}


def dual_call(library, kernel=("bf16", "int8", "rceil", "rint", "nontail"), scaling="1d"):
    case = mxkit.golden("mx-dual", shape=(2, 40, 130), scaling=scaling, **mx_options(kernel))
    out = buffers(case)
    arguments = {
        "kernel": library.kernel("dual", *kernel),
        "values": case.inputs["data"],
        "to": layout(kernel[1], "mx", 40, 130, storage="nontail", outer=2),
        "outputs": struct(
            "mx_dual_outputs",
            codes=out["data"],
            scales=out["scale"],
            columnwise_codes=out.get("columnwise"),
            columnwise_scales=out["columnwise_scale"],
        ),
    }
    return Call(f"mx_quantize_{'dual' if scaling == '1d' else 'square'}", arguments, out, case)


def square_call(library):
    return dual_call(library, scaling="2d")


def mx_grouped_call(library, kernel=("fp32", "int8", "ocp", "rint", "tail")):
    grouping = {"shape": (70, 40), "group_ends": [3, 3, 70], "axis": int(kernel[4] == "tail")}
    case = mxkit.golden(**grouping, **mx_options(kernel))
    out, to = buffers(case), layout(kernel[1], "mx", 70, 40, storage=kernel[4])
    assert library.call("mx_grouped_scale_bytes", to=to, group_count=3) == out["scale"].nbytes
    arguments = {"kernel": library.kernel("mx_grouped", *kernel), "values": case.inputs["data"]}
    arguments |= {"to": to, "ends": case.inputs["group_ends"], "group_count": 3}
    arguments |= {"codes": out["data"], "scales": out["scale"]}
    return Call("mx_quantize_grouped", arguments, out, case)


def mx_grouped_down_call(library):
    return mx_grouped_call(library, ("fp16", "int8", "even", "rint", "nontail"))


def nvfp4_call(library, kernel=("fp16", "stochastic"), scaling="2d", rows=20, **options):
    options |= {"in_dtype": kernel[0], "round": kernel[1], "scaling": scaling, "seed": 7}
    case = mxkit.golden("nvfp4", shape=(rows, 40), pattern="normal", **options)
    out, to = buffers(case), layout("e2m1", "nvfp4", rows, 40)
    assert library.call("scale_bytes", layout=to) == out["scale"].nbytes
    shared = {"kernel": library.kernel("nvfp4", *kernel), "values": case.inputs["data"], "to": to}
    amax = out.pop("amax")
    assert library.call("nvfp4_amax", **shared, amax=amax, scratch=amax.copy()) == ENUMS["ok"]
    outputs = struct(
        "nvfp4_outputs",
        codes=out["data"],
        scales=out["scale"],
        columnwise_codes=out["columnwise"],
        columnwise_scales=out["columnwise_scale"],
    )
    given = struct("nvfp4_options", blocks=f"nvfp4_{scaling}", seed=7)
    arguments = shared | {"amax": amax, "outputs": outputs, "options": given}
    return Call("nvfp4_quantize", arguments, out, case, {"amax": amax})


def rotated_call(library, kernel=("bf16", "stochastic")):
    call = nvfp4_call(library, kernel, "1d", 32, rotate="hadamard")
    amax = call.earlier["columnwise_amax"] = call.outputs.pop("columnwise_amax")
    call.arguments["kernel"] = library.kernel("rotated", *kernel)
    shared = {name: call.arguments[name] for name in ("kernel", "values", "to")}
    status = library.call("nvfp4_rotated_amax", **shared, amax=amax, scratch=amax.copy())
    assert status == ENUMS["ok"]
    call.function, call.arguments["columnwise_amax"] = "nvfp4_quantize_rotated", amax
    return call


def fp8_call(library, kernel=("fp32", "e5m2fnuz")):
    options = {"in_dtype": kernel[0], "history_length": 5, "history_peak": 3}
    options |= {"genre": "nanoo" if "fnuz" in kernel[1] else "ocp", "gradient": "e5" in kernel[1]}
    case = mxkit.golden("fp8-cast", shape=(5, 40), pattern="normal", **options)
    out = buffers(case)
    state = struct(
        "fp8_state",
        scale=case.inputs["scale"],
        history=case.inputs["history"],
        next_scale=out["scale"],
        next_history=out["history"],
        history_length=5,
    )
    arguments = {
        "kernel": library.kernel("fp8", *kernel),
        "values": case.inputs["data"],
        "to": layout(kernel[1], "per_tensor", 5, 40),
        "codes": out["data"],
        "state": state,
        "scratch": np.zeros(4, np.float32),
    }
    return Call("fp8_cast", arguments, out, case)


def tiled_call(library, kernel=("bf16", "int8"), scale_type="fp16"):
    options = {"in_dtype": kernel[0], "dtype": kernel[1], "scale_dtype": scale_type}
    case = mxkit.golden("fp8-tiled", shape=(9, 70), tile=(4, 32), pattern="normal", **options)
    out = buffers(case)
    to = layout(kernel[1], "tiled", 9, 70, tile_rows=4, tile_columns=32, tile_scale_type=scale_type)
    assert library.call("scale_bytes", layout=to) == out["scale"].nbytes
    arguments = {
        "kernel": library.kernel("tiled", *kernel),
        "values": case.inputs["data"],
        "to": to,
    }
    return Call(
        "tiled_quantize", arguments | {"codes": out["data"], "scales": out["scale"]}, out, case
    )


def weights(dtype, scaling, shape, seed=0):
    """A quantiser's case, and its result as an `mxkit_tensor`."""
    options = {"shape": shape, "pattern": "normal", "seed": seed}
    if scaling == "tiled":
        case = mxkit.golden("fp8-tiled", dtype=dtype, tile=(2, 32), **options)
        tiles = layout(dtype, scaling, *shape, tile_rows=2, tile_columns=32)
        stored = {"data": case.outputs["data"], "tile_scales": case.outputs["scale"]}
        return case, struct("tensor", layout=tiles, **stored)
    if scaling == "nvfp4":
        case = mxkit.golden("nvfp4", outputs="rowwise", **options)
    else:
        case = mxkit.golden(dtype=dtype, **options)
    out = case.outputs
    stored = {"data": out["data"], "scales": out["scale"], "amax": out.get("amax")}
    return case, struct("tensor", layout=layout(dtype, scaling, *shape), **stored)


def dequantize_call(library, kernel=("fp16",), of=("e2m1", "nvfp4")):
    source, tensor = weights(*of, (7, 50))
    case = mxkit.golden("dequantize", from_=source, out_dtype=kernel[0])
    out = buffers(case)
    arguments = {"kernel": library.kernel("dequantize", *kernel), "from": tensor}
    return Call("dequantize", arguments | {"values": out["data"]}, out, case)


def pack_call(library, of=("e2m1", "mx")):
    source, tensor = weights(*of, (37, 70))
    case = mxkit.golden("pack", from_=source)
    out = buffers(case)
    assert library.call("packed_bytes", weights=tensor.layout) == out["data"].nbytes
    return Call("pack", {"weights": tensor, "bytes": out["data"]}, out, case)


def pack_gguf_call(library, scaling="nvfp4"):
    case = mxkit.golden("pack", scaling=scaling, gguf=True, shape=(37, 128), pattern="normal")
    out, blocks = buffers(case), case.inputs["data"]
    of_blocks = layout("e2m1", scaling, 37, 128, stride=blocks.shape[1] + 3)
    assert library.call("gguf_row_bytes", weights=of_blocks) == blocks.shape[1]
    assert library.call("packed_bytes", weights=of_blocks) == out["data"].nbytes
    arguments = {"weights": of_blocks, "blocks": np.pad(blocks, ((0, 0), (0, 3)))}
    return Call("pack_gguf", arguments | {"bytes": out["data"]}, out, case)


def unpack_call(library, of=("e2m1", "mx"), lookup="36,0,33", gguf=False, **tiles):
    options = {"dtype": of[0], "scaling": of[1], "gguf": gguf} | (
        {"lookup": lookup} if lookup else {}
    )
    options |= {"tile": (16, 48), "scale_dtype": tiles["tile_scale_type"]} if tiles else {}
    case = mxkit.golden("unpack", shape=(37, 128), pattern="normal", **options)
    out, given = buffers(case), case.inputs
    packed = layout(*of, 37, 128, storage="packed", **tiles)
    scales = {"tile_scales": given["scale"]} if tiles else {}
    arguments = {"weights": struct("tensor", layout=packed, data=given["data"], **scales)}
    rows = {"lookup": struct("lookup", rows=given["lookup"], count=3)} if lookup else {}
    if gguf:
        return Call("unpack_gguf", arguments | rows | {"blocks": out["data"]}, out, case)
    assert library.call("unpacked_scale_bytes", weights=packed, **rows) == out["scale"].nbytes
    arguments |= rows | {"codes": out["data"], "scales": out["scale"]}
    return Call("unpack", arguments, out, case)


def unpack_gguf_call(library):
    return unpack_call(library, ("e2m1", "nvfp4"), gguf=True)


def unpack_tiles_call(library, lookup="36,0,33"):
    tiles = {"tile_rows": 16, "tile_columns": 48, "tile_scale_type": "bf16"}
    return unpack_call(library, ("int8", "tiled"), lookup, **tiles)


SCHEMES = {
    "mxint8": ("int8", "mx"),
    "mxfp4": ("e2m1", "mx"),
    "nvfp4": ("e2m1", "nvfp4"),
    "tiled_int8": ("int8", "tiled"),
    "tiled_e4m3": ("e4m3", "tiled"),
    "any": ("e4m3", "mx"),
}


def product_call(library, function, kernel, out_dtype, **grouping):
    """A call without its weights and its workspace, and a tensor for each expert."""
    a_name, b_name, storage = kernel
    count = len(grouping.get("group_ends", [1]))
    b_cases, bs = zip(
        *(weights(*SCHEMES[b_name], (37, 70), 2 * seed) for seed in range(count)), strict=True
    )
    options = {"alpha": 0.75, "generate_bias": True, "out_dtype": out_dtype} | grouping
    if a_name in SCHEMES:
        left, a = weights(*SCHEMES[a_name], (3, 70), seed=1)
    else:
        left = np.random.default_rng(1).standard_normal((3, 70), np.float32)
        options["a_dtype"] = a_name
    case = mxkit.matmul(left, list(b_cases) if grouping else b_cases[0], **options)
    if a_name not in SCHEMES:
        a = struct("tensor", layout=layout(a_name, "per_tensor", 3, 70), data=case.inputs["data"])
    if storage == "packed":
        packed = (mxkit.golden("pack", from_=each).outputs["data"] for each in b_cases)
        bs = [
            changed(b, layout=changed(b.given["layout"], storage="packed"), data=data)
            for b, data in zip(bs, packed, strict=True)
        ]
    out = buffers(case)
    given = {"alpha": 0.75, "scale_c": 1, "scale_d": 1, "bias": case.inputs["bias"]}
    arguments = {
        "kernel": library.kernel(function.removesuffix("_matmul"), *kernel),
        "a": a,
        "options": struct("matmul_options", **given, amax_d=out["amax"]),
        "d_type": out_dtype,
        "d": out["data"],
    }
    return Call(function, arguments, out, case), bs


def matmul_call(library, kernel=("mxint8", "mxfp4", "packed"), out_dtype="bf16"):
    call, (b,) = product_call(library, "matmul", kernel, out_dtype)
    layouts = {"a": call.arguments["a"].layout, "b": b.layout}
    floats = library.call("matmul_workspace_floats", **layouts, pe_count=3)
    call.arguments |= {"b": b, "workspace": np.zeros(floats, np.float32)}
    return call


def grouped_call(library, kernel=("tiled_int8", "nvfp4", "packed")):
    ends = np.array([1, 1, 3], np.uint32)
    call, bs = product_call(library, "grouped_matmul", kernel, "fp32", group_ends=ends.tolist())
    layouts = {"a": call.arguments["a"].layout, "expert": bs[0].layout}
    floats = library.call("grouped_matmul_workspace_floats", **layouts, pe_count=3)
    call.arguments |= {
        "experts": array_of(bs),
        "groups": struct("groups", ends=ends, count=3),
        "workspace": np.zeros(floats, np.float32),
    }
    return call


CALLS = [mx_call, nvfp4_call, fp8_call, dequantize_call, pack_call, matmul_call]
CALLS += [pack_gguf_call, unpack_call, unpack_gguf_call, unpack_tiles_call]
CALLS += [tiled_call, grouped_call]
CALLS += [dual_call, square_call, mx_grouped_call, mx_grouped_down_call, rotated_call]


@pytest.mark.parametrize("pe_count", [1, 3])
@pytest.mark.parametrize("make", CALLS)
def test_each_function_gives_goldens_bytes(library, make, pe_count):
    make(library).check(library, pe_count)


def test_options_and_layouts_reach_the_kernel(library):
    options = {"block_size": 64, "scale_layout": "dense", "nan_fill": "zero"}
    for direction in ("tail", "nontail"):
        call = mx_call(library, ("fp32", "int8", "even", "rint", direction), **options)
        call.arguments["options"] = struct("mx_options", nan_fill="fill_zero")
        call.check(library)
    nvfp4_call(library, ("bf16", "rint"), "1d").check(library)
    dequantize_call(library, ("fp32",), ("e3m2", "mx")).check(library)
    for out_dtype in ("fp16", "fp32", "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz"):
        matmul_call(library, ("mxint8", "nvfp4", "stored"), out_dtype).check(library)


def test_float_scales_reach_the_kernels(library):
    for scale_type in ("bf16", "fp32"):
        tiled_call(library, ("fp32", "e4m3"), scale_type).check(library)
    for storage in ("stored", "packed"):
        matmul_call(library, ("tiled_e4m3", "tiled_e4m3", storage)).check(library)
    matmul_call(library, ("tiled_int8", "mxfp4", "packed")).check(library)
    grouped_call(library, ("mxint8", "mxfp4", "stored")).check(library)


def test_a_full_workspace_is_used_and_a_short_one_is_refused(library):
    source, a = weights("int8", "mx", (60, 2880))
    b_case, b = weights("e2m1", "mx", (3, 2880))
    case = mxkit.matmul(source, b_case)
    out, layouts = buffers(case), {"a": a.layout, "b": b.layout, "pe_count": 1}
    least = library.call("matmul_workspace_floats", **layouts)
    full = library.call("matmul_full_workspace_floats", **layouts)
    waits = []
    sync = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(waits.append)
    arguments = {"a": a, "b": b, "d_type": "bf16", "d": out["data"]}
    arguments["kernel"] = library.kernel("matmul", "mxint8", "mxfp4", "stored")
    arguments["pe"] = struct("pe", count=1, sync=ctypes.cast(sync, ctypes.c_void_p).value)
    call = Call("matmul", arguments | {"workspace": np.zeros(full, np.float32)}, out, case)

    def status(floats):
        options = struct("matmul_options", alpha=1, amax_d=out["amax"], workspace_floats=floats)
        return call.status(library, options=options)

    assert status(least - 1) == status(2**63) == ENUMS["bad_option"] and call.wrote_nothing()
    assert status(full) == ENUMS["ok"] and len(waits) == 3
    mxkit.assert_matches(case, out)


def test_a_grouped_product_follows_its_lists_and_checks_every_expert_with_rows(library):
    call = grouped_call(library)
    groups, experts = call.arguments["groups"], call.arguments["experts"].given
    rows = np.array([0, 2, 1, 0], np.uint32)

    def with_last(**change):
        return {"experts": array_of([*experts[:2], changed(experts[2], **change)])}

    for change in (
        with_last(data=None),
        with_last(amax=call.outputs["data"]),
        with_last(layout=changed(experts[2].given["layout"], storage="tail")),
        with_last(layout=changed(experts[2].given["layout"], scaling=256 + ENUMS["nvfp4"])),
        {"groups": changed(groups, count=0)},
        {"groups": changed(groups, a_rows=rows.ctypes.data + 1)},
        {"groups": changed(groups, d_rows=rows, d_row_count=2)},
    ):
        assert call.status(library, **change) != ENUMS["ok"] and call.wrote_nothing()
    unloaded = array_of([experts[0], struct("tensor"), experts[2]])
    swapped = changed(groups, a_rows=rows, d_rows=np.array([2, 0, 1], np.uint32), d_row_count=3)
    assert call.status(library, experts=unloaded, groups=swapped) == ENUMS["ok"]
    assert np.array_equal(call.outputs["data"], call.case.outputs["data"][::-1])


def test_an_idle_first_expert_is_not_read(library):
    call = grouped_call(library)
    experts = call.arguments["experts"].given
    unloaded = array_of([struct("tensor", tensor_scale=4, amax=4), experts[0], experts[2]])
    groups = changed(call.arguments["groups"], ends=np.array([0, 1, 3], np.uint32))
    assert call.status(library, experts=unloaded, groups=groups) == ENUMS["ok"]
    assert np.array_equal(call.outputs["data"][1:], call.case.outputs["data"][1:])


def test_all_rows_are_unpacked_without_a_lookup(library):
    unpack_call(library, lookup=None, gguf=True).check(library)
    unpack_tiles_call(library, lookup=None).check(library)


def test_an_unpacked_tensor_is_dequantised_and_a_row_past_the_last_is_refused(library):
    call, result = unpack_tiles_call(library), struct("tensor")
    rows = np.array([0, 37, 1], np.uint32)
    for wrong in (rows, rows.ctypes.data + 1):
        lookup = struct("lookup", rows=wrong, count=3)
        assert call.status(library, lookup=lookup, result=result) == ENUMS["bad_option"]
    assert call.wrote_nothing() and result.data is None
    assert call.status(library, result=result) == ENUMS["ok"]
    assert library.call("scale_bytes", layout=result.layout) == call.outputs["scale"].nbytes
    values, kernel = np.zeros((3, 128), np.float32), library.kernel("dequantize", "fp32")
    assert library.call("dequantize", kernel=kernel, values=values, **{"from": result}) == 0
    tiles = {"dtype": "int8", "tile": (16, 48), "scale_dtype": "bf16", "out_dtype": "fp32"}
    whole = mxkit.golden("dequantize", shape=(37, 128), pattern="normal", **tiles)
    assert np.array_equal(values, whole.outputs["data"][[36, 0, 33]])


@pytest.mark.sweep
def test_every_kernel_that_the_header_names_gives_goldens_bytes():
    whole = Library("whole", EVERY_PART)
    header = run_ok(["cc", "-E", f"-I{ROOT}/kernels", ROOT / "kernels/mxkit/mxkit.h"])
    makers = {make.__name__.removesuffix("_call"): make for make in CALLS}
    names = re.findall(r"mxkit_detail_(\w+);", header)
    assert len(names) > 300
    for name in names:
        operation, *kernel = re.findall("mx_grouped|dynamic_range|(?<=_)tiled_[^_]+|[^_]+", name)
        makers[operation](whole, tuple(kernel)).check(whole)


def spoilt(arguments):
    """Changes that each make one pointer null, or one enumerator or size illegal."""
    left_alone = {"layout", "options", "amax", "columnwise_amax", "amax_d", "bias", "lookup"}
    enums = {"type", "scaling", "storage", "scale_layout", "d_type", "blocks"}
    enums |= {"tile_scale_type", "packed_layout"}
    for name, value in arguments.items():
        is_pointer = name == "kernel" or isinstance(
            value, np.ndarray | ctypes.Structure | ctypes.Array
        )
        if name in enums and not is_pointer:
            # Adding 256 would do nothing to an enumerator that was narrowed before its check.
            yield from ({name: wrong} for wrong in (-1, 99, 256 + ENUMS.get(value, 0)))
        elif (
            name in ("rows", "columns", "history_length", "count", "group_count") and not is_pointer
        ):
            yield {name: 2**63 + 1}
        elif is_pointer and name not in left_alone:
            yield {name: None}
        if isinstance(value, ctypes.Structure):
            fields = dict.fromkeys(enums & dict(value._fields_).keys(), 0) | value.given
            yield from ({name: changed(value, **change)} for change in spoilt(fields))


@pytest.mark.parametrize("make", CALLS)
def test_a_bad_enumerator_pointer_or_size_is_refused_with_nothing_written(library, make):
    call = make(library)
    changes = [*spoilt(call.arguments), {"pe": struct("pe", index=1, count=1)}]
    if call.function in ("fp8_cast", "matmul", "grouped_matmul"):
        changes.append({"pe": struct("pe", index=0, count=2)})
    # These are legal: an output without codes is left out, and packed weights hold their scales.
    changes = [
        change
        for change in changes
        if not any(
            getattr(change.get(name), pointer, 1) is None
            for name, pointer in [
                ("outputs", "codes"),
                ("outputs", "columnwise_codes"),
                ("b", "scales"),
            ]
        )
    ]
    assert len(changes) > 15
    for change in changes:
        described = {name: getattr(value, "given", value) for name, value in change.items()}
        assert call.status(library, **change) != ENUMS["ok"], described
        assert call.wrote_nothing(), described


@pytest.mark.parametrize("make", [nvfp4_call, fp8_call])
def test_a_misaligned_pointer_to_floats_is_refused(library, make):
    def odd(array):
        return array.ctypes.data + 1

    call = make(library)
    given = call.arguments
    changes = [{name: odd(given[name])} for name in ("amax", "scratch") if name in given]
    if state := given.get("state"):
        fields = ("scale", "history", "next_scale", "next_history")
        changes += [{"state": changed(state, **{name: odd(state.given[name])})} for name in fields]
    else:
        measuring = {name: given[name] for name in ("kernel", "values", "to")}
        floats = np.zeros(4, np.float32)
        for amax, scratch in ((odd(floats), floats[2:]), (floats[2:], odd(floats))):
            assert (
                library.call("nvfp4_amax", **measuring, amax=amax, scratch=scratch)
                == ENUMS["bad_option"]
            )
    assert changes and {call.status(library, **each) for each in changes} == {ENUMS["bad_option"]}
    assert call.wrote_nothing()


def test_a_tensor_that_the_kernel_does_not_take_is_refused(library):
    call = mx_call(library)
    to, values = call.arguments["to"], call.arguments["values"]
    for change, status in [
        ({"to": changed(to, type="e4m3")}, "bad_option"),
        ({"to": changed(to, storage="nontail")}, "bad_option"),
        ({"to": changed(to, block_size=48)}, "bad_block_size"),
        ({"to": changed(to, stride=69)}, "bad_stride"),
        ({"to": changed(to, scale_layout="scales_padded")}, "bad_layout"),
        ({"value_stride": 2**62 // 9 + 1}, "bad_option"),
        ({"values": values.ctypes.data + 1}, "bad_option"),
        ({"options": struct("mx_options", nan_fill=2)}, "bad_option"),
    ]:
        assert call.status(library, **change) == ENUMS[status]
    back = dequantize_call(library)
    source = back.arguments["from"]
    for change in (
        {"scale_stride": 2**64 - 2},
        {"layout": changed(source.given["layout"], block_size=77)},
    ):
        assert back.status(library, **{"from": changed(source, **change)}) != ENUMS["ok"]
    product = matmul_call(library)
    for other in (("mxint8", "nvfp4", "packed"), ("mxint8", "mxfp4", "stored")):
        assert product.status(library, kernel=library.kernel("matmul", *other)) != ENUMS["ok"]
    assert call.wrote_nothing() and back.wrote_nothing() and product.wrote_nothing()


def test_sizes_are_zero_for_an_illegal_layout_and_every_status_has_a_sentence(library):
    for change in [*spoilt({"layout": layout("e2m1", "mx", 4, 64)}), {"layout": None}]:
        assert library.call("code_bytes", **change) == library.call("scale_bytes", **change) == 0
        assert library.call("packed_bytes", weights=change["layout"]) == 0
    sentences = [library.call("describe", status=status) for status in (*range(9), 256, -1)]
    assert len(set(sentences)) == 10 and sentences[-1] == sentences[-2]


@pytest.mark.parametrize(
    ("platform", "march"), [("baremetal", "rv32imafc_zve32x"), in_sweep("user", "rv64gcv")]
)
def test_the_example_passes_and_links_only_the_kernels_that_it_names(cli, platform, march):
    example, built = ROOT / "examples/c", f"../../build/examples/c-{march}"
    with locked(example / built):
        make = ["make", "-s", f"BUILD_DIR={built}", f"PLATFORM={platform}", f"MARCH={march}"]
        elf = example / run_ok([*make, "CFLAGS=-Werror", "CXXFLAGS=-Werror"], cwd=example).strip()
    for device, most in (("quantize", "4096x66001"), ("multiply", "256x4096x4096")):
        options = f"--platform {platform} --march {march} --pe 3 -j 1 --work-dir {device}"
        options += f" --max-shape {most}"
        cli("run --elf", elf, "--device", example / f"{device}.toml", options, expect=0)
    assert set(re.findall(r"mxkit_detail_(\w+)", run_ok([llvm_tool("nm"), elf]))) == {
        "mx_bf16_int8_rceil_rint_tail",
        "matmul_mxint8_mxfp4_packed",
    }
    symbols = run_ok([llvm_tool("nm"), "--demangle", elf])
    assert "mxkit::Bf16" in symbols and "mxkit_dequantize" not in symbols
    assert not re.search(r"MxRecipe<mxkit::Fp16", symbols)


def test_an_illegal_kernel_does_not_compile():
    source = (
        "#include <mxkit/mxkit.h>\nconst void* k = MXKIT_MX_KERNEL(bf16, TO, cublas, rint, tail);"
    )
    words = ["cc", "-std=c99", "-pedantic-errors", f"-I{ROOT}/kernels", "-fsyntax-only", "-xc", "-"]
    assert run([*words, "-DTO=e4m3"], input=source).returncode == 0
    assert "undeclared" in run([*words, "-DTO=e2m1"], input=source).stderr


def test_cmake_stops_if_its_cxx_is_for_another_core_than_its_c(tmp_path):
    lines = ["cmake_minimum_required(VERSION 3.16)", "project(firmware C)"]
    (tmp_path / "CMakeLists.txt").write_text(
        "\n".join([*lines, f'add_subdirectory("{ROOT}/kernels/mxkit/c" mxkit)'])
    )
    cross = ["-DCMAKE_SYSTEM_NAME=Generic", "-DCMAKE_C_COMPILER=riscv64-linux-gnu-gcc"]
    cross.append("-DCMAKE_CXX_COMPILER=g++")
    assert "compilers differ on" in run(["cmake", "-B", "out", *cross], cwd=tmp_path).stderr
