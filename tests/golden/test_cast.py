"""Golden's casts against ml_dtypes and gfloat, on every 16-bit input."""

import gfloat
import ml_dtypes
import numpy as np
import pytest

import mxkit
from mxkit._golden.cast import OVERFLOWING, Casting, cast, cast_plain, encode
from mxkit._golden.choices import Round
from mxkit._golden.formats import ELEMENT_FORMATS, FORMATS, decode

EVERY_16_BITS = np.arange(1 << 16, dtype=np.uint16)
SOURCES = {"bf16": ml_dtypes.bfloat16, "fp16": np.float16}
KNOWN_OUTSIDE = [name for name in ELEMENT_FORMATS if name not in ("e1m2", "int8")]
GFLOAT_MODES = {
    Round.RINT: gfloat.RoundMode.TiesToEven,
    Round.AWAY: gfloat.RoundMode.TiesToAway,
    Round.FLOOR: gfloat.RoundMode.TowardNegative,
    Round.TRUNC: gfloat.RoundMode.TowardZero,
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def outside_type(name):
    return getattr(ml_dtypes, mxkit.type_name(name, "ml_dtypes"))


def every_value(source):
    return EVERY_16_BITS.view(SOURCES[source]).astype(np.float32)


@pytest.mark.parametrize("name", KNOWN_OUTSIDE)
def test_every_code_decodes_as_in_ml_dtypes(name):
    codes = np.arange(1 << FORMATS[name].bits, dtype=np.uint8)
    theirs = codes.view(outside_type(name)).astype(np.float32)
    assert np.array_equal(encode(decode(codes, name), "fp32"), encode(theirs, "fp32"))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", KNOWN_OUTSIDE)
def test_every_value_casts_as_in_ml_dtypes(name, source):
    fmt, values = FORMATS[name], every_value(source)
    real = ~np.isnan(values)
    ours = cast(decode(EVERY_16_BITS, source), fmt)
    assert np.array_equal(
        ours[real],
        values.clip(-fmt.largest, fmt.largest).astype(outside_type(name)).view(np.uint8)[real],
    )
    assert (ours[~real] == fmt.nan_code).all()
    bare = values.astype(outside_type(name)).view(np.uint8)
    assert np.array_equal(cast(values, fmt, OVERFLOWING)[real], bare[real])


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("rounding", GFLOAT_MODES)
@pytest.mark.parametrize(("name", "precision"), [("e2m1", 2), ("e1m2", 3)])
def test_four_bit_roundings_agree_with_gfloat(name, precision, rounding, source):
    from dataclasses import fields, replace

    from gfloat.formats import format_info_ocp_e2m1 as e2m1

    names = {field.name for field in fields(e2m1)}
    theirs = replace(
        e2m1,
        precision=precision,
        **({"bias": 1} if "bias" in names else {"emax": FORMATS[name].emax}),
    )
    assert theirs.max == FORMATS[name].largest
    values = every_value(source)
    values = values[np.isfinite(values)]
    expected = gfloat.round_ndarray(
        theirs, values.astype(np.float64), GFLOAT_MODES[rounding], sat=True
    )
    found = decode(cast(values, FORMATS[name], Casting(rounding)), name)
    assert np.array_equal(found, expected)
    assert np.array_equal(np.signbit(found), np.signbit(values))


@pytest.mark.parametrize("rounding", [*GFLOAT_MODES, Round.TIES_ZERO])
@pytest.mark.parametrize("name", ELEMENT_FORMATS)
def test_the_table_equals_the_plain_cast_on_fp32(name, rounding):
    upper = EVERY_16_BITS.astype(np.uint32) << 16
    values = np.concatenate([upper | low for low in (1, 0x8000, 0xFFFF)]).view(np.float32)
    assert np.array_equal(
        cast(values, FORMATS[name], Casting(rounding)),
        cast_plain(values, FORMATS[name], Casting(rounding)),
    )


@pytest.mark.parametrize("name", SOURCES)
def test_value_types_round_to_even_and_overflow_to_inf(name):
    values = np.random.default_rng(0).integers(1 << 32, size=200_000, dtype=np.uint32)
    values[::2] &= 0xFFFFF000
    values = values.view(np.float32)
    expected = np.where(
        np.isnan(values), FORMATS[name].nan_code, values.astype(SOURCES[name]).view(np.uint16)
    )
    assert np.array_equal(encode(values, name), expected)
    assert np.array_equal(encode(values.astype(np.float64), name), expected)


def test_float64_is_rounded_once():
    assert encode(np.array([1 + 2.0**-8 + 2.0**-40]), "bf16")[0] == 0x3F81
