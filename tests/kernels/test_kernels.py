"""The RVV kernels against golden on seeded random shapes, recipes and machines."""

import numpy as np
import pytest
from support import check_kernel, pick

import mxkit
from mxkit._golden import scalings
from mxkit._golden.choices import built_in
from mxkit._golden.formats import ELEMENT_FORMATS, FP8_FORMATS, VALUE_FORMATS
from mxkit._golden.rules import RULES

MX_LAYOUTS, NVFP4_LAYOUTS = (built_in(each.layouts) for each in (scalings.MX, scalings.NVFP4))
ELEMENTS = built_in(ELEMENT_FORMATS.values())
VLENS = (128, 256, 512, 1024)
SIZES = (1, 2, 7, 15, 16, 17, 31, 32, 33, 63, 64, 65, 96, 127, 129, 255, 257, 513)
PATTERNS = ("corners", "finite", "normal", "tiny", "random-bits")


def machine(random):
    return {"pe": pick(random, (1, 4, 4, 3, 7, 64)), "vlen": pick(random, VLENS)}


def tensor_options(random, seed):
    shape = [pick(random, SIZES), pick(random, SIZES)]
    if seed % 3 == 0:
        shape.insert(random.integers(3), pick(random, (1, 2, 3)))
    return {
        "shape": shape,
        "pattern": pick(random, PATTERNS),
        "seed": seed,
        "in_dtype": pick(random, list(VALUE_FORMATS)),
    }


@pytest.mark.parametrize("seed", range(60))
def test_mx_and_back(seed):
    random = np.random.default_rng(seed)
    options, algo = tensor_options(random, seed), pick(random, built_in(RULES.values()))
    dtype = pick(random, [fmt for fmt in ELEMENTS if algo.takes(fmt)])
    options |= {
        "algo": algo,
        "dtype": dtype,
        "axis": random.integers(len(options["shape"])),
        "block_size": 32 * pick(random, (1, 1, 2, 3, 7, 32)),
    }
    options |= {"scale_layout": pick(random, MX_LAYOUTS), "nan_fill": pick(random, ("nan", "zero"))}
    options |= {
        "cublas": {"amax_floor": 10 ** random.uniform(-40, 3)},
        "dynamic-range": {"dst_type_max": random.uniform(6, 12)},
    }.get(algo.name, {})
    if dtype.bits == 4:
        options["round"] = pick(random, ("rint", "away", "floor"))
    case = mxkit.golden(**options)
    check_kernel(case, **machine(random))
    if seed % 2:
        check_kernel(
            mxkit.golden("dequantize", from_=case, out_dtype=pick(random, list(VALUE_FORMATS))),
            **machine(random),
        )


@pytest.mark.parametrize("seed", range(20))
def test_nvfp4_and_back(seed):
    random = np.random.default_rng(seed)
    options = tensor_options(random, seed) | {
        "scaling": pick(random, ("1d", "2d")),
        "scale_layout": pick(random, NVFP4_LAYOUTS),
    }
    options |= {
        "amax": pick(random, ("auto", "auto", "none", 0, 3.3, 1e-41, 3e38, "inf")),
        "round": pick(random, ("rint", "stochastic")),
    }
    case = mxkit.golden("nvfp4", outputs=pick(random, ("rowwise", "columnwise", "both")), **options)
    check_kernel(case, **machine(random))
    check_kernel(
        mxkit.golden("dequantize", from_=case, out_dtype=pick(random, list(VALUE_FORMATS))),
        **machine(random),
    )


@pytest.mark.parametrize("seed", range(36))
def test_matmul(seed):
    random = np.random.default_rng(seed)
    scaling = ("tensor", "mx", "nvfp4")[seed % 3]
    formats = {"tensor": built_in(FP8_FORMATS), "mx": ELEMENTS, "nvfp4": ["e2m1"]}[scaling]
    options = {
        "shape": (random.integers(1, 20), pick(random, SIZES[:15]), pick(random, SIZES[:15])),
        "seed": seed,
        "scaling": scaling,
    }
    options |= {
        "alpha": random.normal(),
        "beta": pick(random, (0, -0.7)),
        "scale_d": random.uniform(),
        "generate_bias": bool(seed % 2),
    }
    options |= {
        "out_dtype": pick(random, [*VALUE_FORMATS, *built_in(FP8_FORMATS)]),
        "pattern": pick(random, ("normal", "normal", "finite", "corners")),
    }
    if options["out_dtype"] in VALUE_FORMATS:
        del options["scale_d"]
    for side in "ab":
        options[f"{side}_dtype"] = pick(random, formats)
        options[f"{side}_scale_layout"] = pick(
            random, NVFP4_LAYOUTS if scaling == "nvfp4" else MX_LAYOUTS
        )
        options[f"{side}_kernel"] = pick(
            random, ("tail", "tail" if scaling == "nvfp4" else "nontail")
        )
    for pe in (1, 4):
        check_kernel(mxkit.golden("matmul", **options), pe=pe, vlen=VLENS[seed // 3 % 4])


@pytest.mark.parametrize("genre", ["ocp", "nanoo"])
def test_fp8_dot_carries_saved_state_from_step_to_step(genre, tmp_path):
    options = {"genre": genre, "gradient": True, "history_length": 3}
    for step, pattern in enumerate(("normal", "tiny", "nonfinite", "normal", "huge")):
        case = mxkit.golden("fp8-dot", shape=(5, 9, 40), seed=step, pattern=pattern, **options)
        check_kernel(case, pe=4, vlen=VLENS[step % 4])
        case.save(tmp_path / str(step))
        options = {"state": tmp_path / str(step)}
        assert case.recipe["genre"] == genre


@pytest.mark.parametrize("dtype", ELEMENTS, ids=str)
def test_every_code_decodes_under_every_scale(dtype):
    for out_dtype in VALUE_FORMATS:
        case = mxkit.golden("dequantize", shape=(256, 256), dtype=dtype, out_dtype=out_dtype)
        check_kernel(case)
    inputs = case._case.inputs
    pairs = inputs["data"].codes().reshape(-1, 32) + 256 * inputs["scale"].bytes[:, None].astype(
        int
    )
    assert len(np.unique(pairs)) == 256 << dtype.bits


@pytest.mark.parametrize(
    "kind",
    [
        "NONTAIL_DYNAMIC_RANGE_FP4",
        "TAIL_CUBLAS_FP8",
        "TAIL_EVEN_INT8",
        "NVFP4",
        "DEQUANTIZE_MX",
        "MATMUL_MX",
        "FP8_DOT",
    ],
)
def test_the_scalar_twin(cli, kind):
    cli(f"run --type {kind} --backend scalar --pe 3 --vlen 128 -j 1", expect=0)
