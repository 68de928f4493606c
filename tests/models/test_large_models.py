"""Stripes change no result, a tensor's size costs no memory, and work is linear in tensors."""

import sys
import tracemalloc

import numpy as np
import pytest
from models import CHECKPOINTS, LAYERS, LLAMA, ORIGINAL, fixture, load, save, save_model, weights
from quantized import as_modelopt_nvfp4, as_mxfp4, verdicts

import mxkit
from mxkit._models import matrices


@pytest.fixture
def narrow(monkeypatch):
    return lambda: monkeypatch.setattr(matrices, "STRIPE", 3000)


@pytest.mark.parametrize(
    "options",
    [
        {"dtype": "e2m1"},
        {"op": "nvfp4", "scaling": "2d", "round": "stochastic"},
        *({"op": "fp8-tiled", "tile": tile} for tile in ("0x0", "0x1", "1x0", "128x128", "24x7")),
    ],
    ids=str,
)
def test_an_export_has_the_bytes_of_the_whole_matrix(tmp_path, narrow, options):
    tensors = {"w": weights(333, 70), "c_fc.weight": weights(70, 333), "c_fc.bias": weights(333)}
    model = save(tmp_path / "m", tensors)
    narrow()
    export = mxkit.export(model, tmp_path / "out", jobs=1, **options)
    for name, values in (("w", tensors["w"]), ("c_fc.weight", tensors["c_fc.weight"].T.copy())):
        expected = mxkit.dequantize(mxkit.quantize(values, **options))
        assert np.allclose(mxkit.dequantize(f"{export.blob}:{name}"), expected, 2.0**-22, 0)
    again = mxkit.export(export.blob, tmp_path / "again", jobs=1)
    assert again.blob.read_bytes() == export.blob.read_bytes()
    assert "round" in options or mxkit.audit(export.blob, model, jobs=1)


@pytest.mark.parametrize(
    "path",
    [*sorted(CHECKPOINTS.glob("*-*")), *sorted(LLAMA.glob("*-*"))],
    ids=lambda path: path.stem,
)
def test_an_audit_has_the_same_verdicts(narrow, path):
    original = LLAMA / "original" if path.is_dir() else ORIGINAL.with_suffix(path.suffix)
    whole = mxkit.audit(path, original, jobs=1)
    narrow()
    report = mxkit.audit(path, original, jobs=1)
    assert report.faults == whole.faults
    for found, expected in zip(report.tensors, whole.tensors, strict=True):
        assert found == expected | {"sqnr": pytest.approx(expected["sqnr"])}


def test_a_survey_has_the_same_figures(tmp_path, narrow):
    model = save(tmp_path / "m", {"w": weights(333, 70)})
    (whole,) = mxkit.survey(model).tensors
    narrow()
    assert mxkit.survey(model).tensors[0]["sqnr"] == pytest.approx(whole["sqnr"])


@pytest.mark.parametrize("name", ["modelopt-mxfp4", "modelopt-nvfp4", "compressed-tensors-fp8-row"])
def test_an_error_in_the_last_stripe_is_found_and_placed(tmp_path, narrow, name):
    tensors = load(fixture(name))
    tensors[LAYERS[0]].view(np.uint8)[-1, -1] ^= 1
    narrow()
    report = mxkit.audit(save(tmp_path / "m", tensors), ORIGINAL, jobs=1)
    assert verdicts(report) == ["differs", "exact", "exact"]
    assert " to 135, " in report.text() and "1 of" in report.text()


VERBS = {
    "audit": lambda model, original, out: mxkit.audit(model, original, jobs=1),
    "survey": lambda model, original, out: mxkit.survey(original, jobs=1),
    "export floats": lambda model, original, out: mxkit.export(original, out, op="nvfp4", jobs=1),
    "export codes": lambda model, original, out: mxkit.export(model, out, jobs=1),
}


@pytest.mark.parametrize("verb", VERBS)
def test_memory_does_not_grow_with_a_tensor(tmp_path, monkeypatch, verb):
    monkeypatch.setattr(matrices, "STRIPE", 1 << 16)
    monkeypatch.setattr("mxkit._models.export_blob.STRIPE", 1 << 16)

    def peak(rows):
        floats = {"l.weight": weights(rows, 512), "embed": weights(rows, 256)}
        model = save(
            tmp_path / "m", {"embed": floats["embed"]} | as_mxfp4("l.weight", floats["l.weight"])
        )
        original = save(tmp_path / "o", floats)
        tracemalloc.start()
        assert VERBS[verb](model, original, tmp_path / "out")
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    small = min(peak(512), peak(512))
    assert peak(4096) < small + 300_000


@pytest.mark.parametrize("verb", VERBS)
def test_calls_grow_linearly_with_the_number_of_tensors(tmp_path, verb):
    def calls(experts):
        values, count = weights(2, 32), 0
        names = [
            f"layers.0.mlp.experts.{n}.w{role}.weight" for n in range(experts) for role in "13"
        ]
        made = as_modelopt_nvfp4("", values, amax=1)
        tensors = {name + suffix: each for name in names for suffix, each in made.items()}
        model = save_model(tmp_path / f"m{experts}", tensors, shards=experts)
        original = save_model(tmp_path / f"o{experts}", dict.fromkeys(names, values))

        def counted(*_):
            nonlocal count
            count += 1

        sys.setprofile(counted)
        try:
            assert VERBS[verb](model, original, tmp_path / "out")
        finally:
            sys.setprofile(None)
        return count

    _, few, more, most = map(calls, (2, 10, 35, 60))
    assert most - more < 1.02 * (more - few)


def test_a_large_tensor_shows_progress(cli, narrow, monkeypatch):
    narrow()
    monkeypatch.setattr(matrices, "SECONDS_BETWEEN_LINES", 0)
    save("m", {"w": weights(333, 70)})
    for words in ("survey m", "export m -o out", "audit out --original m"):
        assert " of 333" in cli(words, expect=0).err
