"""LLVM's tools: an ELF's instructions and source lines, and the cycle model."""

import hashlib
import json
import re
import subprocess
import tempfile
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mxkit._errors import MxkitError
from mxkit._run.llvm_tools import programs_named
from mxkit._wording import listed

CORES = {"spacemit-x60": 256, "sifive-p670": 128, "sifive-x280": 512}
"""Each modelled core's VLEN."""

_JUMP = re.compile(r"(j|jr|jal|jalr|ret|call|tail)\b")
_TARGET = re.compile(r"0x[0-9a-f]+ <.*$")
_SETTINGS_IN_WINDOW, _LONGEST_WINDOW, _LEAD_IN = 200, 200_000, 400
_SETTINGS_IN_BATCH = 700
_TRIAL = "vsetvli zero, a0, e8, m1, ta, ma\nvadd.vv v1, v2, v3\n"
_THIN_LAYERS = ("/vectors.hpp", "/include/c++/")


def _output(program: str, arguments: Sequence[str], text: str = "") -> str:
    # Python would feed a pipe 512 bytes at a time.
    with tempfile.TemporaryFile("w+") as given:
        given.write(text)
        given.seek(0)
        finished = subprocess.run(
            [program, *arguments], stdin=given, capture_output=True, text=True, check=False
        )
    if finished.returncode != 0 or "error:" in finished.stderr:
        raise MxkitError(f"{program} failed: {finished.stderr[:500]}")
    return finished.stdout


@cache
def cycle_model() -> str:
    """The newest llvm-mca that has a model of each core, which an older one knows only by name."""
    for program in programs_named("llvm-mca"):
        with suppress(MxkitError):
            for core in CORES:
                _output(program, ["-mtriple=riscv64", f"-mcpu={core}"], _TRIAL)
            return program
    raise MxkitError(f"no llvm-mca on PATH has a model of {listed(CORES)}: apt-get install llvm-22")


def model_version() -> str:
    found = re.search(r"LLVM version ([0-9.]+)", _output(cycle_model(), ["--version"]))
    return f"llvm-mca {found[1]}" if found else "llvm-mca"


@cache
def _program(name: str) -> str:
    """Any recent version of the other tools reads an ELF."""
    if not (found := programs_named(f"llvm-{name}")):
        raise MxkitError(f"cannot find llvm-{name}: apt-get install llvm")
    return found[0]


def _tool(name: str, *arguments: str, text: str = "") -> str:
    return _output(_program(name), arguments, text)


@cache
def markers(elf: Path) -> tuple[set[int], set[int]]:
    """The addresses at which measuring starts, and those at which it stops."""
    symbols = re.findall(r"^([0-9a-f]+) [TtWw] mxkit_(\w+)$", _tool("nm", str(elf)), re.MULTILINE)
    starts, stops = (
        {int(address, 16) for address, name in symbols if name in names}
        for names in (("kernel_begin", "wait_end"), ("kernel_end", "wait_begin"))
    )
    if not starts or not stops or starts & stops:
        raise MxkitError(
            f"{elf} needs two distinct functions, mxkit_kernel_begin and mxkit_kernel_end, in its "
            "symbol table"
        )
    return starts, stops


@lru_cache(maxsize=4)
def _listing(elf: Path, _changed: int, first: int, last: int) -> dict[str, str]:
    """By address in hex."""
    bounds = [f"--start-address={first}", f"--stop-address={last + 4}"]
    listing = _tool("objdump", "-d", "--no-show-raw-insn", "--mattr=+v", *bounds, str(elf))
    return dict(re.findall(r"\n *([0-9a-f]+):\s+(.*)", listing))


def _assembly(elf: Path, addresses: NDArray[np.int64]) -> dict[int, str]:
    """The executed instructions, for straight-line code: calls and jumps become `nop`."""
    executed = np.unique(addresses).tolist()
    listing = _listing(elf, elf.stat().st_mtime_ns, executed[0], executed[-1])
    lines = {address: listing.get(f"{address:x}", "") for address in executed}
    if not all(lines.values()):
        raise MxkitError(
            f"{elf} ran code that is not in it; it must be static and not position-independent"
        )
    return {
        address: "nop\n" if _JUMP.match(text) else _TARGET.sub("start", text) + "\n"
        for address, text in lines.items()
    }


def _iterations(addresses: NDArray[np.int64]) -> list[int]:
    """Where the outermost loop's iterations start, or else the middle."""
    order = np.argsort(addresses, kind="stable")
    firsts = np.flatnonzero(np.diff(addresses[order], prepend=-1))
    counts, gaps = np.diff(firsts, append=len(order)), np.diff(order, prepend=0)
    gaps[firsts] = order[firsts]
    widest = np.maximum(np.maximum.reduceat(gaps, firsts), len(order) - order[firsts + counts - 1])
    # The rarest instruction that recurs all along the stream.
    spread = np.flatnonzero((counts > 1) & (3 * widest <= 2 * len(order)))
    if not len(spread):
        return [len(order) // 2]
    best = min(spread, key=lambda at: (counts[at], order[firsts[at]]))
    return [int(at) for at in order[firsts[best] :][: counts[best]] if at]


def _cuts(addresses: NDArray[np.int64], settings: list[int], first: int, end: int) -> Iterator[int]:
    """The ends of windows. They follow the loops, so that most windows repeat an earlier one."""

    def fits(start: int, stop: int) -> bool:
        count = bisect_left(settings, stop) - bisect_left(settings, start)
        return count <= _SETTINGS_IN_WINDOW and stop - start <= _LONGEST_WINDOW

    if fits(first, end):
        yield end
        return
    opened = first
    inner = (first + at for at in _iterations(addresses[first:end]))
    for start, stop in pairwise([first, *inner, end]):
        if fits(opened, stop):
            continue
        if opened != start:
            yield (opened := start)
        if not fits(start, stop):
            yield from _cuts(addresses, settings, start, stop)
            opened = stop
    if opened != end:
        yield end


def _windows(elf: Path, trace: Sequence[int]) -> Iterator[tuple[str, str]]:
    """Each window of the stream, after a lead-in that fills the pipeline as the stream had.

    llvm-mca's time grows with the square of a stream's `vsetvli` count, hence the windows.
    """
    addresses = np.array(trace)
    lines = _assembly(elf, addresses)
    setters = [address for address, line in lines.items() if line.startswith("vset")]
    settings = np.flatnonzero(np.isin(addresses, setters)).tolist()

    @cache
    def text(part: bytes) -> str:
        return "".join(map(lines.__getitem__, np.frombuffer(part, addresses.dtype).tolist()))

    for first, end in pairwise([0, *_cuts(addresses, settings, 0, len(addresses))]):
        start = max(0, first - _LEAD_IN)
        earlier = bisect_left(settings, start)
        in_force = addresses[settings[earlier - 1 : earlier] if earlier else []]
        lead_in = in_force.tobytes() + addresses[start:first].tobytes()
        yield text(lead_in), text(addresses[first:end].tobytes())


def _model(assembly: str, core: str, *views: str) -> str:
    quiet = "-instruction-info=0", "-resource-pressure=0"
    options = ["-mtriple=riscv64", f"-mcpu={core}", "-iterations=1", *quiet, *views]
    return _output(cycle_model(), options, f"start:\n{assembly}")


def _batches(regions: Iterable[str]) -> Iterator[list[str]]:
    """As many regions for each start of llvm-mca as keep it quick."""
    batch: list[str] = []
    settings = 0
    for region in regions:
        if batch and settings + region.count("vset") > _SETTINGS_IN_BATCH:
            yield batch
            batch, settings = [], 0
        batch.append(region)
        settings += region.count("vset")
    if batch:
        yield batch


_modelled: dict[bytes, int] = {}
"""Cycles by a digest of the core and the region. Runs on several PEs share most of theirs."""


def _region_cycles(regions: Iterable[str], core: str) -> dict[str, int]:
    keys = {region: hashlib.sha256(f"{core}\n{region}".encode()).digest() for region in regions}
    for batch in _batches(region for region, key in keys.items() if key not in _modelled):
        marked = "".join(f"# LLVM-MCA-BEGIN\n{region}# LLVM-MCA-END\n" for region in batch)
        found = re.findall(r"^Total Cycles: +(\d+)", _model(marked, core), re.MULTILINE)
        _modelled.update(zip((keys[region] for region in batch), map(int, found), strict=True))
    return {region: _modelled[key] for region, key in keys.items()}


def cycles(elf: Path, trace: Sequence[int], core: str) -> int:
    """Each window costs what it adds to its lead-in. One that repeats is modelled once."""
    weights: Counter[str] = Counter()
    for (lead_in, window), count in Counter(_windows(elf, trace)).items():
        weights[lead_in + window] += count
        weights[lead_in] -= count
    del weights[""]
    return sum(weights[region] * spent for region, spent in _region_cycles(weights, core).items())


@lru_cache(maxsize=16)
def _window_timeline(lead_in: str, window: str, core: str) -> list[int]:
    report = _model(lead_in + window, core, "-json", "-timeline", "-timeline-max-cycles=0")
    timeline = json.loads(report)["CodeRegions"][0]["TimelineView"]["TimelineInfo"]
    finished = [entry["CycleExecuted"] for entry in timeline]
    spent = np.diff(np.maximum.accumulate(finished), prepend=0)
    return list(map(int, spent[lead_in.count("\n") :]))


def cycles_by_instruction(elf: Path, trace: Sequence[int], core: str) -> list[int]:
    """How much later each instruction finishes than all before it."""
    return [spent for each in _windows(elf, trace) for spent in _window_timeline(*each, core)]


def source_places(elf: Path, addresses: Sequence[int]) -> dict[int, tuple[str, str]]:
    """Each address's `file:line` and function, looking through the wrappers of intrinsics."""
    asked = "".join(f"{address:#x}\n" for address in addresses)
    answers = _tool("symbolizer", f"--obj={elf}", "--output-style=JSON", text=asked)
    places = {}
    for address, line in zip(addresses, answers.splitlines(), strict=True):
        frames = json.loads(line)["Symbol"]
        own = (e for e in frames if not any(layer in e["FileName"] for layer in _THIN_LAYERS))
        frame = next(own, frames[-1])
        function = frame["FunctionName"].replace("operator()", "lambda")
        name = re.split(r"[<(]", function)[0].rpartition(":")[2]
        places[address] = (f"{Path(frame['FileName']).name or '?'}:{frame['Line']}", name or "?")
    return places
