"""Which options each verb has, for building a command line or a form."""

from collections.abc import Sequence
from typing import Any

from mxkit._api.running import BENCH_MACHINE, JUNIT, TOOLS
from mxkit._bench.bench import BenchSettings
from mxkit._compare.criterion import INPUT_ULPS, Criterion
from mxkit._errors import MxkitError
from mxkit._files.checkpoints.storage import Storage
from mxkit._files.reader import Reader
from mxkit._gen.generate import own_options
from mxkit._gen.registry import all_operators, find_operator
from mxkit._models.audit import AuditSettings
from mxkit._models.export import ExportSettings
from mxkit._models.export_recipe import OP, recipe_options
from mxkit._models.quantizing import QUANTIZERS
from mxkit._models.survey import SurveySettings
from mxkit._operators.common.operator import Operator
from mxkit._operators.common.request import PATTERN, SHAPE
from mxkit._options.common import PAD_BYTE, SEED
from mxkit._options.nan_code import NAN_CODE
from mxkit._options.option import Option, choice
from mxkit._run.debugging import GDB
from mxkit._run.device import DEVICE, WHOLE_BLOCKS, Limits
from mxkit._run.machine import PE, VLEN, Machine
from mxkit._run.shrinker import MAX_RUNS
from mxkit._run.suite import RunSettings
from mxkit._wording import listed, spell

Groups = dict[str, Sequence[Option[Any]]]


def _beyond_storage(settings: type[Storage]) -> list[Option[Any]]:
    return [each for each in settings.options() if each not in Storage.options()]


_STORAGE: Groups = {"for a checkpoint that does not say how it is stored": Storage.options()}
_READING: Groups = {"reading files": _beyond_storage(Reader)} | _STORAGE
_MACHINE: Groups = {"machine": Machine.options()}
VERB_OPTIONS: dict[str, Groups] = {
    "exec": _MACHINE | {"debugging": (GDB,)},
    "compare": {"tolerances": Criterion.options(), "your device": (NAN_CODE, PAD_BYTE)} | _READING,
    "run": {
        "runs": (*RunSettings.options(), INPUT_ULPS, JUNIT),
        "what your device supports": (DEVICE, *Limits.options()),
        "machine": [option for option in Machine.options() if option not in (PE, VLEN)],
    },
    "identify": _READING,
    "explain": _READING,
    "shrink": {"shrinking": (MAX_RUNS, INPUT_ULPS, WHOLE_BLOCKS)} | _MACHINE,
    "bench": {"measurements": BenchSettings.options(), "machine": BENCH_MACHINE},
    "probe": {"tools": TOOLS},
    "audit": {"checking": _beyond_storage(AuditSettings)} | _STORAGE,
    "survey": {"measuring": SurveySettings.options()},
    "export": {"writing": (*_beyond_storage(ExportSettings), OP)} | _STORAGE,
}


def _heading(operator: Operator[Any]) -> str:
    return f"{spell('op', operator.name)} ({operator.description})"


def list_options(verb: str, op: str | None = None) -> Groups:
    """A verb's options under headings. `run` and `bench` also take those of `gen`.

    `op` leaves out the options of all other operators.
    """
    if verb not in ("gen", *VERB_OPTIONS):
        raise MxkitError(f"there is no verb '{verb}'; choose {listed(['gen', *VERB_OPTIONS])}")
    if verb not in ("gen", "export"):
        return dict(VERB_OPTIONS[verb])
    operators = list(QUANTIZERS.values() if verb == "export" else all_operators().values())
    every = choice("op", operators, "the operator")
    if op is not None:
        operators = [every.parse(find_operator(op))]
    if verb == "export":
        return VERB_OPTIONS[verb] | {_heading(each): recipe_options(each) for each in operators}
    groups: Groups = {"every operator": (SHAPE, SEED) if op else (every, SHAPE, SEED)}
    groups |= {_heading(each): own_options(each) for each in operators}
    return groups | {"generated inputs": (PATTERN,)} | _READING
