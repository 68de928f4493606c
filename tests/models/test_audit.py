import json
import sys

import gguf
import numpy as np
import pytest
from models import (
    CHECKPOINTS,
    E4M3,
    LAYERS,
    ORIGINAL,
    fixture,
    load,
    raw,
    save,
    save_model,
    weights,
)
from quantized import as_mxfp4, verdicts
from support import ROOT, in_sweep, run_ok

import mxkit

PRODUCED = sorted(path for path in CHECKPOINTS.glob("*-*") if path.suffix != ".md")
SAFETENSORS = [path.stem for path in PRODUCED if path.suffix == ".safetensors"]
FOUR_BITS = [name for name in SAFETENSORS if name.endswith("fp4")]


def codes_of(tensors, name):
    return tensors.get(f"{name}_packed", tensors.get(name))


def only_this_differs(path, at):
    report = mxkit.audit(path, ORIGINAL, jobs=1)
    assert verdicts(report) == ["differs" if n == at else "exact" for n in range(3)]
    assert report.status == 1
    return "\n".join(report.tensors[at]["notes"])


@pytest.mark.parametrize("path", PRODUCED, ids=lambda path: path.stem)
def test_each_producers_file_is_exact_under_its_preset(cli, path):
    preset = next(p for p in ("compressed-tensors", "modelopt", "ggml") if path.name.startswith(p))
    original = ORIGINAL.with_suffix(path.suffix)
    found = cli("audit", path, "--original", original, "--json", expect=0)
    report = json.loads(found.out)
    # With float scales, Quark differs from compressed-tensors only on a tile of zeros.
    fitting = [preset, "quark"] if "-fp8-" in path.name else [preset]
    assert len(report["tensors"]) == 3 and report["summary"]["presets"] == fitting
    assert "[3/3]" in found.err
    for each in report["tensors"]:
        assert each["verdict"] == "exact" and preset in each["presets"]
        values = mxkit.quantize(f"{original}:{each['name']}", in_dtype="fp32").inputs["data"]
        noise = np.square(values - mxkit.dequantize(f"{path}:{each['name']}"), dtype=float).sum()
        assert each["sqnr"] == pytest.approx(10 * np.log10(np.square(values).sum() / noise))
    assert "NO DAMAGE FOUND: 3 unchecked" in cli("audit", path, expect=0).out


@pytest.mark.parametrize("name", FOUR_BITS)
def test_swapped_nibbles_are_named(tmp_path, name):
    tensors = load(fixture(name))
    codes = codes_of(tensors, LAYERS[1])
    codes[:] = codes << 4 | codes >> 4
    assert "nibbles of every byte are swapped" in only_this_differs(
        save(tmp_path / "m", tensors), 1
    )


@pytest.mark.parametrize(
    ("name", "suffix"), [("compressed-tensors", "_global_scale"), ("modelopt", "_scale_2")]
)
def test_a_wrong_tensor_scale_is_named(tmp_path, name, suffix):
    tensors = load(fixture(f"{name}-nvfp4"))
    right = tensors[LAYERS[2] + suffix]
    inverted = tensors | {LAYERS[2] + suffix: np.asarray(1 / right)}
    assert "is inverted" in only_this_differs(save(tmp_path / "m", inverted), 2)
    for bit in range(32):
        flipped = np.asarray(right.view(np.uint32) ^ np.uint32(1 << bit)).view(np.float32)
        only_this_differs(save(tmp_path / "m", tensors | {LAYERS[2] + suffix: flipped}), 2)


@pytest.mark.parametrize("name", SAFETENSORS)
def test_one_flipped_bit_is_caught_in_its_tensor(tmp_path, name):
    random = np.random.default_rng(0)
    for at, in_scales in np.ndindex(3, 2):
        tensors = load(fixture(name))
        data = raw(tensors[f"{LAYERS[at]}_scale"] if in_scales else codes_of(tensors, LAYERS[at]))
        data[random.integers(len(data))] ^= 1 << random.integers(8)
        notes = only_this_differs(save(tmp_path / "m", tensors), at)
        assert in_scales or "1 of" in notes


def test_a_flipped_bit_in_a_gguf_file(tmp_path):
    path, data = fixture("ggml-mxfp4"), bytearray(fixture("ggml-mxfp4").read_bytes())
    second = next(each for each in gguf.GGUFReader(path).tensors if each.name.startswith("blk.1"))
    data[second.data_offset + 20] ^= 2
    (tmp_path / "m.gguf").write_bytes(data)
    assert "1 of 6144 differ" in only_this_differs(tmp_path / "m.gguf", 1)


@pytest.mark.parametrize(
    ("name", "suffix", "byte", "said"),
    [
        ("compressed-tensors-mxfp4", "_scale", 0xFF, "scales are NaN: 1 of 192"),
        ("compressed-tensors-mxfp4", "_scale", 0, "scales of zero"),
        ("modelopt-nvfp4", "_scale", 0x7F, "scales are NaN"),
        ("modelopt-nvfp4", "_scale", 0, "the first at row 0, block 1"),
        ("modelopt-nvfp4", "_scale", 0xB8, "scales are negative"),
        ("compressed-tensors-fp8-row", "", 0x7F, "codes are NaN"),
        ("compressed-tensors-fp8-row", "_scale", 0xBA, "scales are negative"),
    ],
)
def test_damage_is_found_without_the_original(cli, name, suffix, byte, said):
    tensors = load(fixture(name))
    raw(tensors[LAYERS[1] + suffix])[1] = byte
    report = mxkit.audit(save("m.safetensors", tensors))
    assert verdicts(report) == ["unchecked", "differs", "unchecked"]
    assert said in cli("audit m.safetensors", expect=1).out


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        (lambda t, n: t.update({n + "_scale": t[n + "_scale"][:-1]}), "does not fit"),
        (lambda t, n: t.update({n + "_scale": t[n + "_scale"].T.copy()}), "does not fit"),
        (lambda t, n: t.pop(n + "_scale"), "no scales"),
        (lambda t, n: t.pop(n + "_packed"), "no codes"),
        (lambda t, n: t.pop(n + "_global_scale"), "tensor scale is missing"),
        (lambda t, n: t[n + "_global_scale"].fill(0), "tensor scale is 0"),
        (lambda t, n: t[n + "_global_scale"].fill(np.nan), "tensor scale is nan"),
    ],
)
def test_parts_that_do_not_fit_are_damage(tmp_path, edit, said):
    tensors = load(fixture("compressed-tensors-nvfp4"))
    edit(tensors, LAYERS[1])
    assert said in only_this_differs(save(tmp_path / "m", tensors), 1)
    assert verdicts(mxkit.audit(tmp_path / "m")) == ["unchecked", "differs", "unchecked"]


@pytest.fixture
def one_layer(cli):
    return save("o", {LAYERS[0]: load(ORIGINAL)[LAYERS[0]]})


def test_a_recipe_that_is_no_preset_is_found(cli, one_layer):
    save("m", as_mxfp4(LAYERS[0], load(ORIGINAL)[LAYERS[0]], algo="ceil", round="away"))
    (found,) = mxkit.audit("m", ORIGINAL).tensors
    assert found["presets"] == [] and found["recipe"].items() >= {
        ("algo", "ceil"),
        ("round", "away"),
    }
    assert "exact    --algo ceil --round away" in cli("audit m --original o", expect=0).out


def test_searched_scales_are_nearest_and_pass_only_on_request(cli, one_layer):
    values = load(ORIGINAL)[LAYERS[0]]
    low, high = (as_mxfp4(LAYERS[0], values, algo=algo) for algo in ("ocp", "ceil"))
    save("m", {name: np.vstack([low[name][:70], high[name][70:]]) for name in low})
    assert "--accept nearest" in cli("audit m --original o", expect=1).out
    assert "1 nearest" in cli("audit m --accept nearest --original o", expect=0).out


def test_a_calibrated_checkpoint_is_said_to_differ_on_purpose(cli):
    values = load(ORIGINAL)[LAYERS[0]].astype(np.float32)
    save("m", as_mxfp4(LAYERS[0], values + weights(*values.shape, dtype=np.float32) / 10))
    said = cli("audit m --accept nearest --original", ORIGINAL, expect=1).out
    assert "GPTQ, AWQ" in said and "differ on purpose" in said


def test_nothing_checked_is_no_pass(cli):
    assert "no quantised tensor" in cli("audit", ORIGINAL, "--original", ORIGINAL, expect=1).out
    original = load(ORIGINAL)
    del original[LAYERS[0]]
    original[LAYERS[1]] = original[LAYERS[1]].T.copy()
    report = mxkit.audit(fixture("modelopt-mxfp4"), save("o", original))
    assert verdicts(report) == ["unchecked", "differs", "exact"] and not report
    assert "24x256, and the original is 256x24" in report.text()
    gptq = {"l.qweight": np.ones((4, 8), np.int32), "l.scales": weights(1, 8)}
    report = mxkit.audit(save("gptq", gptq), save("o", {"l.weight": weights(8, 32)}))
    assert verdicts(report) == ["unchecked"] and not report and "does not read" in report.text()


def test_a_model_is_not_its_own_original(tmp_path):
    report = mxkit.audit(fixture("compressed-tensors-mxfp4"), fixture("compressed-tensors-mxfp4"))
    assert verdicts(report) == ["unchecked"] * 3 and "quantised already" in report.text()
    finer = fixture("compressed-tensors-mxfp8")
    made = as_mxfp4(LAYERS[0], mxkit.dequantize(f"{finer}:{LAYERS[0]}"))
    assert verdicts(mxkit.audit(save(tmp_path / "m", made), finer)) == ["exact"]


def test_matrices_that_only_the_original_has_are_named(cli):
    tensors = load(fixture("modelopt-mxfp4"))
    save("m", {name: each for name, each in tensors.items() if not name.startswith(LAYERS[2])})
    assert (
        f"1 only in the original ({LAYERS[2]})" in cli("audit m --original", ORIGINAL, expect=1).out
    )
    assert json.loads(cli("audit m --json --original", ORIGINAL).out)["missing"] == [LAYERS[2]]


def test_scales_that_ruin_a_tensor_are_not_taken_as_stored(cli):
    values = load(ORIGINAL)[LAYERS[0]]
    zeros = as_mxfp4(LAYERS[0], np.zeros_like(values))
    save("m", zeros | {f"{LAYERS[0]}_scale": np.full_like(zeros[f"{LAYERS[0]}_scale"], 140)})
    assert "leave little" in cli("audit m --accept nearest --original", ORIGINAL, expect=1).out
    made = mxkit.quantize(values, op="nvfp4", preset="compressed-tensors", tensor_divisor=1e6)
    parts = {"_packed": made.outputs["data"], "_scale": made.outputs["scale"].view(E4M3)}
    parts["_global_scale"] = np.float32([1e6])
    save("m", {LAYERS[0] + suffix: each for suffix, each in parts.items()})
    assert "leave little" in cli("audit m --original", ORIGINAL, expect=1).out


@pytest.mark.parametrize("producer", ["compressed-tensors", "modelopt"])
def test_a_producer_that_always_stores_a_tensor_scale_must_have(tmp_path, producer):
    tensors = load(fixture(f"{producer}-nvfp4"))
    kept = {n: each for n, each in tensors.items() if not n.endswith(("_2", "_global_scale"))}
    model = save_model(tmp_path, kept, quantization_config={"quant_method": producer})
    assert verdicts(mxkit.audit(model)) == ["differs"] * 3


@pytest.mark.parametrize("shape", [(128,), (0, 128), ()])
def test_codes_that_are_no_matrix_are_damage(tmp_path, shape):
    tensors = load(fixture("modelopt-mxfp4")) | {LAYERS[1]: np.ones(shape, np.uint8)}
    assert "is no matrix" in only_this_differs(save(tmp_path / "m", tensors), 1)


def test_fused_layers_may_share_a_tensor_scale(tmp_path):
    names = [f"model.layers.0.mlp.{part}_proj.weight" for part in ("gate", "up")]
    original = {name: weights(8, 64, seed=at) * (1 + at) for at, name in enumerate(names)}
    options = {"op": "nvfp4", "preset": "compressed-tensors"}
    shared = mxkit.quantize(original[names[1]], **options).quantized.tensor_divisor
    tensors = {}
    for name, values in original.items():
        made = mxkit.quantize(values, tensor_divisor=shared, **options).outputs
        tensors |= {f"{name}_packed": made["data"], f"{name}_scale": made["scale"].view(E4M3)}
        tensors[f"{name}_global_scale"] = np.float32([shared])
    save(tmp_path / "o", original)
    assert mxkit.audit(save(tmp_path / "m", tensors), tmp_path / "o")
    for at, name in enumerate(names):
        off = {f"{name}_global_scale": np.nextafter(np.float32([shared]), 0)}
        report = mxkit.audit(save(tmp_path / "m", tensors | off), tmp_path / "o")
        assert verdicts(report) == ["differs" if n == at else "exact" for n in range(2)]


def test_gpt_oss_experts_are_checked_against_transposed_floats(tmp_path):
    name, floats = "model.layers.0.mlp.experts.down_proj", weights(3, 64, 64)
    made = as_mxfp4(name, floats.swapaxes(1, 2).copy())
    tensors = {
        f"{name}_blocks": made[f"{name}_packed"].reshape(3, 64, 2, 16).copy(),
        f"{name}_scales": made[f"{name}_scale"].reshape(3, 64, 2),
    }
    original = save(tmp_path / "o", {name: floats})
    (found,) = mxkit.audit(save(tmp_path / "m", tensors), original).tensors
    assert (found["name"], found["verdict"], found["presets"][0]) == (name, "exact", "ocp")
    tensors[f"{name}_blocks"][2, 5, 1, 3] ^= 1
    (found,) = mxkit.audit(save(tmp_path / "m", tensors), original).tensors
    assert found["verdict"] == "differs" and all(n.startswith("expert 2") for n in found["notes"])


def test_a_gguf_file_is_checked_against_the_model_that_it_was_converted_from(tmp_path):
    name, values = "model.layers.0.self_attn.k_proj.weight", weights(16, 64)
    converted = values.reshape(2, 2, 4, 64).swapaxes(1, 2).reshape(16, 64).astype(np.float32)
    writer, kind = gguf.GGUFWriter(tmp_path / "m.gguf", "llama"), gguf.GGMLQuantizationType.MXFP4
    writer.add_head_count(4)
    writer.add_head_count_kv(2)
    writer.add_tensor("blk.0.attn_k.weight", gguf.quantize(converted, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (found,) = mxkit.audit(tmp_path / "m.gguf", save(tmp_path / "o", {name: values})).tensors
    assert (found["name"], found["presets"]) == (name, ["ggml"])


def test_a_name_from_a_file_stays_text(cli):
    name = 'a\x1b[2J\n"\u202e.weight'
    tensors = as_mxfp4(name, weights(2, 32))
    save("m", tensors | {f"{name}_scale": np.full((2, 1), 0xFF, np.uint8)})
    shown = cli("audit m", expect=1).text
    assert r"a\x1b[2J\n" in shown and not set("\x1b\u202e") & set(shown)
    assert json.loads(cli("audit m --json", expect=1).out)["tensors"][0]["name"] == name


@pytest.mark.parametrize(
    "verb", ["audit {m} --original {o}", in_sweep("survey {o}"), in_sweep("export {o} -o {m}.out")]
)
def test_ten_times_the_tensors_take_no_more_memory(tmp_path, verb):
    def peak(count):
        names, values = [f"l{n}.weight" for n in range(count)], weights(512, 1024)
        made = as_mxfp4("", values)
        model = {name + suffix: array for name in names for suffix, array in made.items()}
        m = save_model(tmp_path / f"m{count}", model)
        o = save_model(tmp_path / f"o{count}", dict.fromkeys(names, values))
        measured = (
            "import re, sys; from mxkit._cli.main import main; assert main(sys.argv[1:]) == 0;"
            "print(re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1])"
        )
        words = [sys.executable, "-c", measured, *verb.format(m=m, o=o).split(), "-j1"]
        return int(run_ok(words, env={"PYTHONPATH": f"{ROOT}/packaging/import-root"}).split()[-1])

    assert peak(20) < peak(2) + 3000
