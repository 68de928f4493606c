"""Expected bytes from other people's implementations; vectors/README.md says whose."""

import json

import numpy as np
import pytest
from support import ROOT, check_kernel

import mxkit

INDEX = json.loads((ROOT / "tests/vectors/index.json").read_text())
ARRAYS = dict(np.load(ROOT / "tests/vectors/vectors.npz"))


def each(*sources):
    return pytest.mark.parametrize(
        "vector", [v for v in INDEX if v["source"] in sources], ids=lambda v: v["name"]
    )


def case_of(vector, without=(), **changes):
    bits = (
        ARRAYS[vector["input"]]
        .view("<u4" if vector["in_dtype"] == "fp32" else "<u2")
        .reshape(vector["shape"])
    )
    flags = {name: value for name, value in vector["flags"].items() if name not in without}
    return mxkit.quantize(bits, op=vector["op"], in_dtype=vector["in_dtype"], **flags | changes)


def expected(vector):
    names = (
        ("columnwise", "columnwise_scale")
        if vector["flags"].get("outputs") == "columnwise"
        else ("data", "scale")
    )
    return {
        name: ARRAYS[f"{vector['name']}/{key}"]
        for name, key in zip(names, ("data", "scale"), strict=True)
    }


def test_all_vectors_are_there():
    assert len(INDEX) == 99


@each("ascend", "torchao", "transformer-engine")
def test_golden_and_the_kernels_reproduce(vector):
    case = case_of(vector)
    for name, array in expected(vector).items():
        assert case.outputs[name].tobytes() == array.tobytes()
    for pe in (1, 4):
        check_kernel(case, pe=pe)


@each("torchao")
def test_identify_finds_the_rule_from_the_bytes_alone(vector):
    blind = case_of(vector, without=("algo", "scale-layout"))
    rules = {match.get("algo", "ocp") for match in mxkit.identify(blind, expected(vector))}
    assert vector["flags"]["algo"] in rules
    alike = {"rceil", "cublas", "dynamic-range", "log2-ceil"}, {"ocp", "log2-floor"}
    assert any(rules <= each for each in alike) or len(rules) == 1


@pytest.mark.parametrize("preset", ["ascend", "torchao", "cublas"])
def test_presets_give_their_vendors_bytes(preset):
    source, algo = ("torchao", "cublas") if preset == "cublas" else (preset, "ocp")
    vector = next(v for v in INDEX if (v["source"], v["flags"]["algo"]) == (source, algo))
    mxkit.assert_matches(
        case_of(vector, without=("algo", "scale-layout", "nan-fill"), preset=preset),
        expected(vector),
    )
