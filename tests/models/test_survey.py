import json
from pathlib import Path

import numpy as np
import pytest
from models import BF16, ORIGINAL, fixture, save, weights

import mxkit


@pytest.mark.parametrize("dtype", [BF16, np.float16, np.float32])
def test_each_figure_is_that_of_golden(tmp_path, dtype):
    sizes = np.exp(weights(20, 75, seed=1, dtype=float) * 30)
    values = (weights(20, 75, dtype=float) * sizes).astype(dtype)
    report = mxkit.survey(save(tmp_path / "m", {"w": values, "norm": weights(75)}))
    exact, (tensor,) = values.astype(float), report.tensors
    assert len(report.formats) == len(tensor["sqnr"]) > 20
    for each in report.formats:
        noise = np.square(exact - mxkit.dequantize(mxkit.quantize(values, **each["options"]))).sum()
        expected = pytest.approx(10 * np.log10(np.square(exact).sum() / noise))
        assert each["sqnr"] == tensor["sqnr"][each["name"]] == expected


def test_sizes_and_the_worst_tensor(cli):
    spiky = weights(8, 64)
    spiky[:, ::32] = 1.25
    save("m", {"calm": weights(8, 64), "spiky": spiky, "zero": spiky * 0, "norm": weights(64)})
    formats = {each["name"]: each for each in json.loads(cli("survey m --json").out)["formats"]}
    fp4 = formats["MX e2m1 ocp"]
    assert fp4["bits"] == 4.25 and fp4["model_bytes"] == 3 * 512 * 4.25 / 8 + 128
    assert fp4["worst"] == ["spiky", "calm", "zero"] and formats["MX e2m3 ocp"]["bits"] == 6.25
    shown = cli("survey m", expect=0).out
    assert "--dtype e2m1 --algo even" in shown and shown.index("spiky") < shown.index("zero")


def test_it_needs_no_tool_and_draws_without_losing_a_file(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for _ in range(2):
        cli("survey --plot s.png", ORIGINAL, expect=0)
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    Path("mine.png").write_text("mine")
    cli("survey --plot mine.png", ORIGINAL, expect=2)
    assert Path("mine.png").read_text() == "mine"


def test_what_cannot_be_surveyed_is_named(cli):
    said = cli("survey", fixture("modelopt-nvfp4"), expect=2).err
    assert "quantised already" in said and "no matrix" in said
    save("m", {"bad": np.full((2, 32), np.inf, np.float32), "e.experts": weights(3, 2, 32)})
    assert "bad holds an Inf" in cli("survey m", expect=2).err
    found = cli("survey --json", save("m", {"e.experts": weights(3, 2, 32)}), expect=0)
    assert [each["shape"] for each in json.loads(found.out)["tensors"]] == [[3, 2, 32]]
