"""Which options each verb has, for building a command line or a form."""

from collections.abc import Sequence
from typing import Any

from mxkit._api.running import BENCH_MACHINE, JUNIT, MAX_RUNS, TOOLS
from mxkit._bench.bench import BenchSettings
from mxkit._compare.criterion import INPUT_ULPS, Criterion
from mxkit._errors import MxkitError
from mxkit._files.checkpoints.storage import Storage
from mxkit._files.reader import Reader
from mxkit._golden.options import Option, choice
from mxkit._models.audit import AuditSettings
from mxkit._models.export import ExportSettings
from mxkit._models.export_recipe import OP, recipe_options
from mxkit._models.quantizing import QUANTIZERS
from mxkit._models.survey import SurveySettings
from mxkit._operators.generate import own_options
from mxkit._operators.parts import Operator
from mxkit._operators.registry import all_operators
from mxkit._operators.request import COMMON_OPTIONS
from mxkit._run.debugging import GDB
from mxkit._run.device import DEVICE, WHOLE_BLOCKS, Limits
from mxkit._run.machine import PE, VLEN, Machine
from mxkit._run.suite import RunSettings
from mxkit._wording import listed, spell

Groups = dict[str, Sequence[Option[Any]]]


def _beyond_storage(settings: type[Storage]) -> list[Option[Any]]:
    return [each for each in settings.options() if each not in Storage.options()]


_STORAGE: Groups = {"what a checkpoint leaves open": Storage.options()}
_READING: Groups = {"reading files": _beyond_storage(Reader)} | _STORAGE
_MACHINE: Groups = {"machine": Machine.options()}
VERB_OPTIONS: dict[str, Groups] = {
    "exec": _MACHINE | {"debugging": (GDB,)},
    "compare": {"tolerances": Criterion.options()} | _READING,
    "run": {
        "runs": (*RunSettings.options(), INPUT_ULPS, JUNIT),
        "what a device serves": (DEVICE, *Limits.options()),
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
    return f"{spell('op', operator.name)} ({operator.help})"


def list_options(verb: str) -> Groups:
    """A verb's options under headings. `run` and `bench` also take those of `gen`."""
    if verb == "export":
        recipes = {_heading(each): recipe_options(each) for each in QUANTIZERS.values()}
        return {**VERB_OPTIONS[verb], **recipes}
    if verb in VERB_OPTIONS:
        return dict(VERB_OPTIONS[verb])
    if verb != "gen":
        raise MxkitError(f"there is no verb '{verb}'; choose {listed(['gen', *VERB_OPTIONS])}")
    operators = all_operators()
    groups: Groups = {"every operator": (choice("op", operators, "the operator"), *COMMON_OPTIONS)}
    return groups | {_heading(each): own_options(each) for each in operators.values()}
