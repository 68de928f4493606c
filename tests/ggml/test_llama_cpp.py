"""The back end in Debian's unchanged ggml and llama.cpp."""

import re
import shutil
from collections import Counter
from dataclasses import replace

import gguf
import pytest
import smollm
from debian import AVX2_BUILD, ROOT, WORK, Llama, build_back_end, build_program, fetched

from mxkit._files.writing import locked

pytestmark = pytest.mark.ggml

KINDS = ["mxfp4", "nvfp4"]
WITH_VECTORS = "rv64,v=true,vext_spec=v1.0,vlen=256,rvv_ta_all_1s=true,rvv_ma_all_1s=true"
SHOWING_NODES = {"GGML_SCHED_DEBUG": "2"}
MATRICES = 30 * 7 + 1
TEXT = "/usr/share/common-licenses/GPL-3"
"""Rounding activations moves its perplexity by about 0.2%, and that of a shorter text by more."""


def with_back_end(architecture):
    with locked(WORK / architecture):
        library = build_back_end(architecture)
    if architecture == "amd64":
        return Llama(architecture, library, AVX2_BUILD)
    # ggml's scalar build is the quickest under QEMU, and shares no vector code with ours.
    return Llama(architecture, library, "riscv64_0", WITH_VECTORS)


def model(kind, experts=0):
    with locked(WORK / "models"):
        return smollm.quantized(kind, experts)


def readers_of_weights(printed):
    """For each matrix of a model, the back ends that ggml's scheduler gave its products to."""
    node = r"node #\s*\d+ \(\s*MUL_MAT(?:_ID)?\):.*?\[\s*(\w+)\s*\] use=[^:]*:"
    found = re.findall(rf"{node}\s*(?:[\d.]+ \w\s+)?(\S*blk\S+|token_embd\S*)", printed)
    readers = {}
    for back_end, name in found:
        readers.setdefault(name, set()).add(back_end)
    return {name: each for name, each in readers.items() if "gate_inp" not in name}


def perplexity(llama, path, *words):
    options = "-m", path, "-f", TEXT, "-c", 256, "-t", 1, "--no-warmup", "-v", *words
    finished = llama.run(llama.program("llama-perplexity"), *options, environment=SHOWING_NODES)
    printed = finished.stdout + finished.stderr
    return float(re.findall(r"Final estimate: PPL = (\S+)", printed)[0]), printed


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("architecture", ["amd64", "riscv64"])
def test_it_serves_and_passes_every_case_of_ggmls_own_tests(architecture, kind):
    llama = with_back_end(architecture)
    operations = ["GET_ROWS", "MUL_MAT", "MUL_MAT_ID"]
    operations += [f"{each}_{form}" for each in operations[1:] for form in ("W4A4", "W4A8")]
    chosen = "-b", "mxkit", "-o", ",".join(operations), "-p", f"type(_a)?={kind}"
    printed = llama.run(llama.program("test-backend-ops"), *chosen).stdout
    cases = re.findall(r"(?m)^ +(\w+)\(.*?\): (.*?) *$", re.sub(r"\x1b\[[0-9;]*m", "", printed))
    # What ggml's CPU back end declines, no model can have, and the test has no reference for.
    verdicts = Counter(case for case in cases if case[1] != "not supported [mxkit, CPU]")
    print(architecture, kind, dict(verdicts))
    assert set(verdicts) == {(each, "OK") for each in operations}
    assert min(verdicts["MUL_MAT", "OK"], verdicts["MUL_MAT_ID", "OK"]) >= 20


def check_model(path, kind, tolerance, *words):
    llama, tensors = with_back_end("amd64"), gguf.GGUFReader(path).tensors
    matrices = [each for each in tensors if len(each.shape) > 1 and "gate_inp" not in each.name]
    assert [each.tensor_type.name for each in matrices] == [kind.upper()] * MATRICES

    ours, printed = perplexity(llama, path, *words)
    theirs, unserved = perplexity(replace(llama, back_end=None), path, *words)
    print(path.name, "perplexity:", ours, "and ggml's:", theirs)
    assert list(readers_of_weights(printed).values()) == [{"mxkit"}] * MATRICES
    assert list(readers_of_weights(unserved).values()) == [{"CPU"}] * MATRICES
    assert ours == pytest.approx(theirs, rel=tolerance)
    assert theirs < 100, "the model's file is wrong"

    # The embedding is the output matrix too.
    sizes = re.findall(r"model buffer size = +([0-9.]+) MiB", printed)
    held = sum(map(float, sizes)) * 2**20
    assert held == pytest.approx(sum(each.n_bytes for each in tensors), rel=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_a_real_model_keeps_its_perplexity_and_is_held_once(kind):
    check_model(model(kind), kind, 0.005)


def test_a_mixture_of_experts_runs_on_it():
    check_model(model("mxfp4", experts=3), "mxfp4", 0.02, "--chunks", 4)


def test_a_matrix_with_a_scale_that_ggml_reads_otherwise_is_left_to_ggml(tmp_path):
    llama, path = with_back_end("amd64"), shutil.copy(model("nvfp4"), tmp_path)
    tensors = {each.name: each for each in gguf.GGUFReader(path, "r+").tensors}
    tensors["blk.3.attn_q.weight"].data[40, 1] = 0x7F
    tensors["blk.9.attn_v.weight"].data[:, 0] |= 0x80
    ours, printed = perplexity(llama, path, "--chunks", 4)
    theirs, _ = perplexity(replace(llama, back_end=None), path, "--chunks", 4)
    assert ours == pytest.approx(theirs, rel=0.02)
    readers = Counter(map(frozenset, readers_of_weights(printed).values()))
    assert readers[frozenset({"CPU"})] == 2


@pytest.mark.parametrize("kind", KINDS)
def test_risc_v_generates_sensible_text(kind):
    llama = with_back_end("riscv64")
    prompt = "-p", "One, two, three, four,", "-no-cnv", "-n", 3, "--temp", 0
    options = "-m", model(kind), *prompt, "-c", 256, "-t", 2, "--no-warmup", "-v"
    finished = llama.run(llama.program("llama-completion"), *options, environment=SHOWING_NODES)
    assert "One, two, three, four, five, six" in finished.stdout
    assert list(readers_of_weights(finished.stderr).values()) == [{"mxkit"}] * MATRICES


def test_buffers_read_back_and_take_adapters_and_an_empty_batch_runs():
    printed = with_back_end("amd64").run(build_program(ROOT / "tests/ggml/scheduled.cpp")).stdout
    assert printed == "weights: mxkit, as written\nadapter: CPU\nno tokens: status 0\n"


def refusal_of(llama):
    """ggml goes on without the back end."""
    finished = llama.run(llama.program("test-backend-ops"), "-o", "NONE")
    assert "Testing 1 devices" in finished.stdout
    return finished.stderr


@pytest.mark.parametrize(
    ("architecture", "cpu", "lacking"),
    [("amd64", "Nehalem", "AVX2"), ("riscv64", "rv64,v=false", "the vector extension")],
)
def test_it_does_not_load_on_a_cpu_without_the_instructions(architecture, cpu, lacking):
    llama = with_back_end(architecture)
    oldest = "x64" if architecture == "amd64" else llama.cpu_build
    printed = refusal_of(replace(llama, emulated_cpu=cpu, cpu_build=oldest))
    assert f"mxkit: not loaded, because this CPU lacks {lacking}" in printed


@pytest.mark.parametrize(
    ("header", "old", "new", "reason"),
    [
        ("src/ggml-backend-impl.h", r"(API_VERSION) \d+", r"\1 99", "incompatible API version"),
        ("include/ggml.h", "GGML_OP_DUP,", "GGML_OP_DUP, GGML_OP_NEW,", "built for another ggml"),
        ("include/ggml.h", r"padding\[8\]", "padding[24]", "built for another ggml"),
    ],
)
def test_it_does_not_load_into_another_ggml(tmp_path, header, old, new, reason):
    tree = shutil.copytree(fetched("source"), tmp_path / "my llama.cpp/ggml")
    (tree / header).write_text(re.sub(old, new, (tree / header).read_text()))
    settings = f"GGML_DIR={tree.parent}", f"BUILD_DIR={tmp_path}", "CXXFLAGS=-O0"
    assert reason in refusal_of(Llama(back_end=build_back_end("amd64", *settings)))
