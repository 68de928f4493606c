"""Each named accumulator against mmasim, one instruction at a time."""

import itertools

import numpy as np
import pytest

import mxkit
from mxkit._golden.formats import FORMATS

pytestmark = [pytest.mark.peers, pytest.mark.filterwarnings("ignore")]

FP8, MX = ("e4m3", "e5m2"), ("e4m3", "e5m2", "e3m2", "e2m3", "e2m1")
NANOO = {"e4m3fnuz": "fp8", "e5m2fnuz": "bf8"}
DATA = ("wide", "sparse", "cancelling", "tiny", "huge", "nonfinite")


def codes(random, shape, dtype, data):
    fmt = FORMATS[dtype]
    drawn = random.integers(1 << fmt.bits, size=shape).astype(np.uint8)
    special = ~np.isfinite(fmt.values[drawn])
    drawn[special & (random.random(shape) > (0.3 if data == "nonfinite" else 0))] = 0
    if data in ("sparse", "tiny"):
        drawn[random.random(shape) < random.random((shape[0], 1)) ** 0.2] = 0
    if data == "cancelling":
        drawn = random.choice(drawn[0, :2], shape)
        drawn = np.where((drawn != 0) & (random.random(shape) < 0.5), drawn ^ fmt.sign_bit, drawn)
    return drawn.astype(np.uint8)


def scales(random, shape, scaling, data):
    if scaling == "nvfp4":
        drawn = random.integers(12 if data == "tiny" else 127, size=shape)
        drawn |= 128 * random.integers(2, size=shape)
    else:
        drawn = random.integers(*{"tiny": (0, 80), "huge": (170, 255)}.get(data, (112, 142)), shape)
    if data == "nonfinite":
        drawn[random.random(shape) < 0.05] = 255
    return drawn.astype(np.uint8)


def addends(random, shape, data):
    binades = {"tiny": (-149, -110), "huge": (110, 128)}.get(data, (-40, 30))
    values = np.ldexp(random.uniform(-1, 1, shape), random.integers(*binades, shape))
    rare = [0.0, -0.0, *([np.inf, -np.inf, np.nan] if data == "nonfinite" else [])]
    return np.where(random.random(shape) < 0.3, random.choice(rare, shape), values).astype("f4")


def as_torch(array, dtype):
    import torch

    if FORMATS[dtype].bits < 8:
        return torch.from_numpy(array)
    name = mxkit.type_name(dtype, "torch").removeprefix("torch.")
    return torch.from_numpy(array).view(getattr(torch, name))


def check(unit, instruction, a_dtype, b_dtype, scaling="tensor"):
    import torch

    m, n, k = instruction.m, instruction.n, instruction.k
    for seed, data in enumerate(DATA * 3):
        random = np.random.default_rng(seed)
        a, b = codes(random, (m, k), a_dtype, data), codes(random, (n, k), b_dtype, data)
        c = addends(random, (m, n), data)
        packed = [
            each[:, ::2] | each[:, 1::2] << 4 if dtype == "e2m1" else each
            for each, dtype in ((a, a_dtype), (b, b_dtype))
        ]
        # Beside a wider format, an e2m1 code lies in the middle of its byte.
        of_a, of_b = (
            packed if k == 64 else (a << 2 * (a_dtype == "e2m1"), b << 2 * (b_dtype == "e2m1"))
        )
        theirs = [as_torch(of_a, a_dtype), as_torch(of_b, b_dtype).T, torch.from_numpy(c)]
        options = {"a_dtype": a_dtype, "b_dtype": b_dtype, "scaling": scaling}
        if scaling != "tensor":
            blocks = k // (16 if scaling == "nvfp4" else 32)
            kind = torch.float8_e4m3fn if scaling == "nvfp4" else torch.float8_e8m0fnu
            of_a, of_b = (scales(random, (lines, blocks), scaling, data) for lines in (m, n))
            theirs += [torch.from_numpy(of_a).view(kind), torch.from_numpy(of_b).view(kind).T]
            options |= {"a_scales": of_a, "a_scale_layout": "dense"}
            options |= {"b_scales": of_b, "b_scale_layout": "dense", "scale_a": 1, "scale_b": 1}
        options |= {"a": packed[0], "b": packed[1], "c": c, "shape": (m, n, k), "out_dtype": "fp32"}
        case = mxkit.golden("matmul", accumulator=unit, c_enters="start", **options)
        result = instruction(*theirs).contiguous().numpy()
        if unit == "cdna3":
            # mmasim takes an Inf or a NaN in C, or in the sum of the groups before the last, for a
            # small number, and drops it beside 2^25.
            sizes = abs(FORMATS[a_dtype].values[a])[:, None] * abs(FORMATS[b_dtype].values[b])
            is_nan = np.isnan(c) | np.isnan(sizes[..., :-16]).any(axis=2)
            dropped = (is_nan | np.isinf(c)) & np.isfinite(result)
            assert (np.fmax.reduce(sizes, axis=2)[dropped] >= 2.0**25).all()
            kept = np.where(is_nan, np.uint32(0x7FFFFFFF), c.view(np.uint32))
            result = np.where(dropped, kept, result.view(np.uint32)).view(np.float32)
        mxkit.assert_matches(case, {"data": result})


@pytest.mark.parametrize(("a", "b"), list(itertools.product(FP8, FP8)))
def test_nvidias_units_per_tensor(a, b):
    from mmasim.nv_ptx import sim

    check("ada", sim.MMA("Ada Lovelace", f"m16n8k32.f32.{a}.{b}.f32"), a, b)
    check("hopper", sim.WGMMA("Hopper", f"m64n16k32.f32.{a}.{b}"), a, b)
    check("blackwell", sim.TCGen05MMA("Blackwell", f"m64n16k32.kind::f8f6f4.f32.{a}.{b}"), a, b)


@pytest.mark.parametrize(("a", "b"), list(itertools.product(MX, MX))[:-1])
def test_blackwell_with_mx(a, b):
    from mmasim.nv_ptx import sim

    name = f"m128n16k32.kind::mxf8f6f4.block32.f32.{a}.{b}.ue8m0"
    check("blackwell", sim.TCGen05MMABlockScale("Blackwell", name), a, b, "mx")


@pytest.mark.parametrize(("scaling", "block", "scale"), [("mx", 32, "e8m0"), ("nvfp4", 16, "e4m3")])
def test_blackwell_with_4_bits(scaling, block, scale):
    from mmasim.nv_ptx import sim

    name = f"m128n16k64.kind::mxf4nvf4.block{block}.f32.e2m1.e2m1.u{scale}"
    check("blackwell", sim.TCGen05MMABlockScale("Blackwell", name), "e2m1", "e2m1", scaling)


@pytest.mark.parametrize(("a", "b"), list(itertools.product(NANOO, NANOO)))
@pytest.mark.parametrize("shape", ["32x32x16", "16x16x32"])
def test_cdna3(shape, a, b):
    from mmasim.amd import sim

    check("cdna3", sim.MFMA("CDNA3", f"f32_{shape}_{NANOO[a]}_{NANOO[b]}"), a, b)
