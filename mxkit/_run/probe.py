"""What this machine can build and run, found by trying."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from mxkit._errors import MxkitError
from mxkit._gen.generate import generate
from mxkit._gen.registry import BUILT_IN, all_operators
from mxkit._gen.storage import scratch_directory
from mxkit._operators.common.case import Case
from mxkit._report import UncheckedReport, table
from mxkit._run.build import Builder
from mxkit._run.check import Status, Trial
from mxkit._run.kernel_types import KernelType, kernel_types, types_of
from mxkit._run.machine import Backend, Machine, Platform
from mxkit._run.processes import run_program
from mxkit._run.profile import Profile
from mxkit._run.qemu import SYSTEM_PACKAGES, emulator_for, find_qemu, why_not_running, working_cpu
from mxkit._wording import progress, spell

Answer = dict[str, Any]
"""`ok`, and either a `detail` or a `reason` and a `remedy`."""

_IMPLEMENTATIONS = (*map(str, Backend), "golden")
_SET_E16, _SET_E32 = 0x0C8072D7, 0x0D0072D7  # vsetvli t0, zero, e16 or e32, m1, ta, ma
_EXTENSIONS = {
    "v": ("", (_SET_E32, 0x02001057)),  # vfadd.vv
    "zba": ("", (0x20002033,)),  # sh1add
    "zbb": ("", (0x40007033,)),  # andn
    "zfh": (",Zfh=true", (0x04000053,)),  # fadd.h
    "zvfh": (",zfh=true,zvfh=true", (_SET_E16, 0x02001057)),  # vfadd.vv
    "zvfbfmin": (",zvfbfmin=true", (_SET_E16, 0x4A069157)),  # vfwcvtbf16.f.f.v
    "zvbb": (",zvbb=true", (_SET_E32, 0x4A062057)),  # vclz.v
}
"""The CPU options that may be needed to turn each on, and instructions that only it has."""
_WITHOUT_VECTOR_FLOATS = {
    **dict.fromkeys(("mx-quant", "mx-dual"), "all but rare blocks, and a dividing rule's scale"),
    "nvfp4": "only amax",
    "dequantize": "all but rare blocks, and preparing float scales",
    "matmul": "only sums of 4-bit or int8 codes",
    "pack": "all",
    "unpack": "all",
}
"""What each operator still does in vectors on such a core, as capabilities.hpp says."""


def _vectors(kind: KernelType, profile: Profile) -> str:
    if not kind.operator.in_tree:
        return "-"
    if not profile.has_vectors:
        return "none"
    if profile.has_vector_floats:
        return "all"
    is_per_tensor = kind.row.get("scaling") == "tensor"
    return "none" if is_per_tensor else _WITHOUT_VECTOR_FLOATS.get(kind.operator_name, "none")


def _attempt(remedy: str, action: Callable[..., str], *arguments: object) -> Answer:
    try:
        return {"ok": True, "detail": action(*arguments)}
    except (MxkitError, OSError) as error:
        first, *rest = str(error).splitlines()
        errors = [line for line in rest if "error" in line or "***" in line]
        return {"ok": False, "reason": " ".join([first, *errors[:1]]), "remedy": remedy}


def _version(program: str) -> str:
    finished = run_program([program, "--version"], 20)
    if finished.status != 0:
        raise MxkitError(f"{program} --version {finished.ending()}")
    return f"{program}: {finished.output.partition(chr(10))[0]}"


def _compiler(builder: Builder) -> str:
    builder.build("yardstick")
    return _version(builder.make("mxkit-compiler").output)


def _emulator(machine: Machine) -> str:
    return _version(emulator_for(machine)[0])


def _cpu(machine: Machine) -> str:
    return " ".join(emulator_for(replace(machine, undisturbed=True))[1:])


def _extension(given: str | None, name: str) -> str:
    qemu = find_qemu(Platform.USER, given)
    switch, instructions = _EXTENSIONS[name]
    cpu = working_cpu(qemu, Platform.USER, Profile.parse("rv64gcv"), 128)
    for options in dict.fromkeys(("", switch, switch.lower())):
        if (reason := why_not_running(qemu, cpu + options, 128, instructions)) is None:
            return f"with {options[1:]}" if options else "runs"
    raise MxkitError(reason)


def _sample(kind: KernelType) -> Case[Any]:
    return generate({"op": kind.operator_name} | kind.plan.kernels[0] | kind.plan.scenarios[0])


def _golden(kind: KernelType) -> str:
    return f"made {', '.join(_sample(kind).golden)}"


def _serves(kind: KernelType, machine: Machine, elf: Path | MxkitError | None = None) -> str:
    if isinstance(elf, MxkitError):
        raise elf
    case = _sample(kind)
    with scratch_directory(case) as scratch:
        verdict = Trial(case, scratch, elf).run(machine)
    if verdict.status is not Status.PASS:
        raise MxkitError(verdict.detail)
    return "built, ran and matched golden"


def _serves_on_host(kind: KernelType) -> str:
    return _serves(kind, Machine.parse({"platform": "host", "pe": 2}))


def _implementations(
    kinds: list[KernelType], machine: Machine, blocker: Answer | None
) -> dict[str, Answer]:
    if blocker is not None:
        return {kind.name: blocker for kind in kinds}
    progress(f"building {len(kinds)} TYPE(s) for the {machine.backend} back end")
    built, answers = Builder.of(machine).build_types(kinds), {}
    for number, kind in enumerate(kinds, 1):
        remedy = f"mxkit run --type {kind.name} shows more"
        answers[kind.name] = answer = _attempt(remedy, _serves, kind, machine, built[kind.name])
        word = "yes" if answer["ok"] else "no"
        progress(f"[{number}/{len(kinds)}] {machine.backend} {kind.name}: {word}")
    return answers


def _announced(name: str, answer: Answer) -> Answer:
    progress(f"{name}: {_answer_text(answer)}")
    return answer


def _answer_text(answer: Answer) -> str:
    if answer["ok"]:
        return f"yes  {answer['detail']}"
    return f"no   {answer['reason']}. Remedy: {answer['remedy']}"


class Probe(dict[str, Any], UncheckedReport):
    """The answers under `tools`, `vlens`, `extensions` and `types`. Asking cannot fail."""

    _kind = "probe"
    __str__ = dict.__repr__

    def text(self) -> str:
        answers = [
            [prefix + name, _answer_text(answer)]
            for group, prefix in {"tools": "", "vlens": "VLEN ", "extensions": "ISA "}.items()
            for name, answer in self[group].items()
        ]
        rows = [["TYPE", *_IMPLEMENTATIONS, "in vectors", "serves"]]
        reasons: dict[str, None] = {}
        for name, entry in self["types"].items():
            serves = "; ".join(
                f"{key} {'/'.join(map(str, values))}"
                for key, values in entry["options"].items()
                if "dtype" in key or key == "genre"
            )
            able = [entry[each] for each in _IMPLEMENTATIONS]
            answered = ("yes" if each["ok"] else "no" for each in able)
            rows.append([name, *answered, entry["vectors"], serves])
            reasons |= {_answer_text(each): None for each in able if not each["ok"]}
        return "\n".join([table(answers, left=2), "", table(rows, left=6), *reasons])

    def _body(self) -> dict[str, Any]:
        return dict(self)


def probe(machine: Machine) -> Probe:
    """`machine` gives the compiler, the core and the emulator."""
    if machine.profile.xlen == 32:
        machine = replace(machine, platform=Platform.BAREMETAL)
    no_qemu = f"apt-get install qemu-user (7.2 or later), or give {spell('qemu')}"
    packages = "make clang-19 lld-19 g++-riscv64-linux-gnu"
    no_compiler = f"apt-get install {packages}, or give {spell('compiler')}"
    qemu, kinds = machine.qemu, list(kernel_types().values())
    plugins = (each for each in all_operators().values() if each not in BUILT_IN)
    kinds += [kind for each in plugins for kind in types_of(each)]
    tools = {
        "compiler": _announced("compiler", _attempt(no_compiler, _compiler, Builder.of(machine))),
        "emulator": _announced("emulator", _attempt(no_qemu, _emulator, machine)),
    }
    blocker = next((answer for answer in tools.values() if not answer["ok"]), None)
    board = replace(machine, pe=2, platform=Platform.BAREMETAL, qemu=None)
    on_board = blocker or _attempt(f"apt-get install {SYSTEM_PACKAGES}", _serves, kinds[0], board)
    tools["baremetal"] = _announced("baremetal", on_board)
    no_host = "use x86-64 Linux with AVX2, and apt-get install g++"
    tools["host"] = _announced("host", _attempt(no_host, _serves_on_host, kinds[0]))
    served = {
        str(backend): _implementations(kinds, replace(machine, backend=backend), blocker)
        for backend in Backend
    }
    types = {}
    for kind in kinds:
        kernels = kind.plan.kernels
        types[kind.name] = {
            "operator": kind.operator_name,
            "options": {
                key: list(dict.fromkeys(kernel[key] for kernel in kernels)) for key in kernels[0]
            },
            "vectors": _vectors(kind, machine.profile),
            "golden": _attempt("reinstall mxkit, or mend the plugin", _golden, kind),
        } | {backend: answers[kind.name] for backend, answers in served.items()}
    newer = "a newer QEMU may have it; the kernels do not need it"
    on_linux = qemu if machine.platform is Platform.USER else None
    extensions = {name: _attempt(newer, _extension, on_linux, name) for name in _EXTENSIONS}
    extensions["other-vl"] = _attempt(newer, _cpu, replace(machine, other_vl=True))
    least = machine.profile.least_vlen if machine.chosen_march else 64
    vlens = [vlen for vlen in (64, 128, 256, 512, 1024) if vlen >= least]
    return Probe(
        tools=tools,
        vlens={str(each): _attempt(no_qemu, _cpu, replace(machine, vlen=each)) for each in vlens},
        extensions=extensions,
        types=types,
    )
