"""examples/llm, on a tiny random model."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
from models import BF16, tiny_llama
from support import ROOT, in_sweep, need_cycle_model, run

import mxkit


def generate(model, work, *words, tree=ROOT):
    command = [sys.executable, tree / "examples/llm/run.py", "--model", model, "--work-dir", work]
    return run([*command, *words], env={"PYTHONPATH": f"{ROOT}/packaging/import-root"})


@pytest.mark.parametrize(
    ("tied", "dtype", "form"),
    [
        (False, BF16, "nvfp4"),
        in_sweep(True, np.float16, "mxfp4"),
        in_sweep(False, np.float32, "mxfp4"),
    ],
)
def test_tokens_are_numpys_and_products_are_goldens(tmp_path, tied, dtype, form):
    model = tiny_llama(tmp_path / "model", tied, dtype)
    finished = generate(model, tmp_path / "work", "--format", form, "--tokens", 24)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert (
        "all 24 equal those of NumPy" in finished.stdout
        and "15 of the last step's 15" in finished.stdout
    )
    assert len(set(re.search(r"\?\n(.*)", finished.stdout)[1].split())) > 12
    need_cycle_model()
    assert re.search(r"[0-9,]+ on spacemit-x60, [01]\.[0-9]{2} each", finished.stdout)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("head * key_heads / model_.heads", "head % key_heads", "tokens:   MISMATCH"),
        ("rotated, position);", "rotated, 0);", "tokens:   MISMATCH"),
        ("matrix, {},", "matrix, {.alpha = 1.0000002F},", "matmuls:  0 of"),
    ],
)
def test_a_fault_in_the_program_fails_it(tmp_path, right, wrong, said):
    example = shutil.copytree(ROOT / "examples/llm", tmp_path / "examples/llm")
    for name in ("Makefile.common", "kernels", "drivers"):
        (tmp_path / name).symlink_to(ROOT / name)
    source = (example / "transformer.hpp").read_text()
    assert right in source
    (example / "transformer.hpp").write_text(source.replace(right, wrong))
    finished = generate(tiny_llama(tmp_path / "model", False), tmp_path / "work", tree=tmp_path)
    assert finished.returncode == 1 and said in finished.stdout, finished.stdout + finished.stderr


def test_another_architecture_is_refused(tmp_path):
    config = tiny_llama(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"attention_bias": True}))
    finished = generate(tmp_path, tmp_path / "work")
    assert finished.returncode == 2 and "not attention_bias" in finished.stderr


def test_every_end_token_ends_the_text(tmp_path):
    model = tiny_llama(tmp_path / "model", False)

    def tokens():
        finished = generate(model, tmp_path / "work", "--prompt", "?", "--tokens", 6)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return list(map(int, re.search(r"\?\n(.*)", finished.stdout)[1].split()))

    whole = tokens()
    assert len(whole) == 6 and whole[2] not in whole[:2]
    (model / "generation_config.json").write_text(json.dumps({"eos_token_id": [whole[2], 999]}))
    assert tokens() == whole[:3]


def test_the_prompt_goes_through_the_models_own_template(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/llm")
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from words import Words

    vocabulary = {word: at for at, word in enumerate(["<s>", "ASK", "hi", "SAY", "<|im_start|>"])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert Words(tmp_path, 5).encode("hi") == [0, 2]

    template = "{{ bos_token }} ASK {{ messages[0].content }}{{ ' SAY' if add_generation_prompt }}"
    settings = {"chat_template": template, "bos_token": {"content": "<s>"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    assert Words(tmp_path, 5).encode("hi") == [0, 1, 2, 3]

    (tmp_path / "chat_template.jinja").write_text("{{ raise_exception('needs a system turn') }}")
    with pytest.raises(mxkit.MxkitError, match="needs a system turn"):
        Words(tmp_path, 5).encode("hi")
