"""Exports a language model to 4 bits, runs it on four bare-metal harts, and checks its work.

The exit status is 0 if its tokens are NumPy's and its last step's products are golden's, 1 if not,
and 2 if it could not run.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import products
from llama import Config, Floats, Llama, values_of
from words import Words

import mxkit

_HERE = Path(__file__).resolve().parent
_USUAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_RECIPES: dict[str, dict[str, Any]] = {
    "nvfp4": {"op": "nvfp4"},
    "mxfp4": {"dtype": "e2m1", "algo": "even"},
}
_HARTS, _MEBIBYTES = 4, 128
_VLEN = 512
"""The bytes do not depend on it, and QEMU 7.2 runs these products fastest there."""


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def fetch(cache: Path) -> Path:
    from huggingface_hub import snapshot_download

    say(f"fetching {_USUAL_MODEL}")
    files = ["*config.json", "chat_template.jinja", "model.safetensors", "tokenizer.json"]
    return Path(snapshot_download(_USUAL_MODEL, allow_patterns=files, cache_dir=cache))


def build(work: Path, export: Path) -> Path:
    places = [f"BUILD_DIR={work}", f"EXPORT_DIR={export}", "PLATFORM=baremetal"]
    command = ["make", "-s", f"-j{os.cpu_count()}", "-C", str(_HERE), *places]
    built = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return Path(built.strip().splitlines()[-1])


def generate(
    elf: Path, directory: Path, config: Config, prompt: list[int], most: int
) -> tuple[list[int], Floats]:
    """The tokens, and the activations of the last step."""
    np.array(prompt, np.int32).tofile(directory / "prompt_input.bin")
    np.array(config.ends, np.int32).tofile(directory / "ends_input.bin")
    config.rotations(len(prompt) + most).tofile(directory / "rotations_input.bin")
    outputs = [directory / f"{name}_output.bin" for name in ("tokens", "activations")]
    for earlier in outputs:
        earlier.unlink(missing_ok=True)
    arguments = (
        f"layers={config.layers} heads={config.heads} ends={len(config.ends)} "
        f"epsilon={np.float32(config.epsilon).view(np.uint32):#x} "
        f"prompt={len(prompt)} tokens={most} pe={_HARTS} checks=off"
    )
    board = (
        f"-cpu rv64,v=true,vext_spec=v1.0,vlen={_VLEN} -M virt -smp {_HARTS} -m {_MEBIBYTES}M "
        "-bios none -display none -serial none -monitor none -nic none -semihosting"
    )
    command = ["qemu-system-riscv64", *board.split(), "-kernel", str(elf), "-append", arguments]
    subprocess.run(command, cwd=directory, check=True, stdin=subprocess.DEVNULL)
    tokens = np.fromfile(outputs[0], np.int32).tolist()
    length = next((at for at, token in enumerate(tokens, 1) if token in config.ends), most)
    return tokens[:length], np.fromfile(outputs[1], np.float32)


def print_cycles(step: list[products.Product]) -> None:
    work_done = sum(each.row.size * each.result.size for each in step)
    print(f"cycles:   modelled for one token's {work_done:,} multiply-adds, on one PE", flush=True)
    try:
        for core, cycles in products.modelled_cycles(step).items():
            print(f"          {cycles:,} on {core}, {cycles / work_done:.2f} each")
    except mxkit.MxkitError as error:
        print(f"          not known: {error}")


def run(given: argparse.Namespace) -> bool:
    work = given.work_dir.resolve()
    model = given.model or fetch(work / "hub")
    config, directory = Config.read(model), work / "run"
    words = Words(model, config.vocabulary)
    if not (given.prompt and (prompt := words.encode(given.prompt))) or given.tokens < 1:
        raise mxkit.MxkitError("--prompt must not be empty, and --tokens must be 1 or more")
    with mxkit.command_line(say):
        export = mxkit.export(model, directory, **_RECIPES[given.format])
    say(export.text())
    elf = build(work, directory)
    say(f"reading {len(prompt)} tokens and writing up to {given.tokens}, on {_HARTS} harts")
    tokens, activations = generate(elf, directory, config, prompt, given.tokens)
    print(f"\n> {given.prompt}\n{words.decode(tokens)}\n", flush=True)

    index = {entry["name"]: entry for entry in export.tensors}
    reference = Llama(config, {name: values_of(export.blob, each) for name, each in index.items()})
    expected = reference.generate(prompt, given.tokens)
    if tokens == expected:
        print(f"tokens:   all {len(tokens)} equal those of NumPy")
    else:
        print(f"tokens:   MISMATCH: {tokens}, while NumPy has {expected}")

    step = list(products.recorded(activations, index, config.layers))
    reports = {each.weights["name"]: products.against_golden(export.blob, each) for each in step}
    wrong = [name for name, report in reports.items() if not report]
    print(f"matmuls:  {len(step) - len(wrong)} of the last step's {len(step)} equal golden")
    for name in wrong[:1]:
        print(f"{name}: {reports[name].text()}")

    print_cycles(step)
    return tokens == expected and not wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, metavar="DIR", help=f"by default {_USUAL_MODEL}")
    parser.add_argument("--work-dir", type=Path, default=Path("build/llm"), metavar="DIR")
    parser.add_argument("--format", choices=_RECIPES, default="nvfp4")
    parser.add_argument("--prompt", default="What is the capital of France?")
    parser.add_argument("--tokens", type=int, default=7, help="the most to generate")
    try:
        passed = run(parser.parse_args())
    except (mxkit.MxkitError, OSError, subprocess.CalledProcessError) as error:
        say(f"llm: {error}")
        return 2
    print("PASSED" if passed else "FAILED")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
