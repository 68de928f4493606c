"""What an ELF and the harness tell each other. drivers/runtime has the other end."""

import struct
from collections.abc import Iterable
from enum import Enum
from typing import Any

from mxkit._golden.tensor import specs_of
from mxkit._operators.common.case import Case
from mxkit._run.machine import Machine

FAULTY_KERNEL = 3
"""The exit status when the outputs were written but the kernel broke its contract."""
UNSUPPORTED = 77
"""A launcher's status for a case that it does not serve, as in Automake and Meson."""


class Tag(Enum):
    """What starts a line of the ELF's output that is meant for the harness."""

    FAULT = "fault: "
    TRAP = "trap: "
    UNSUPPORTED = "unsupported: "
    UNCHECKED = "unchecked: "

    def lines(self, marked: Iterable[str]) -> list[str]:
        tagged = (line for line in marked if line.startswith(self.value))
        return [line.removeprefix(self.value) for line in tagged]


def _argument(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"0x{struct.pack('>f', value).hex()}" if isinstance(value, float) else str(value)


def elf_arguments(case: Case[Any], machine: Machine) -> list[str]:
    values = {
        "op": case.operator.name,
        **case.recipe.settings(),
        **case.operator.arguments(case.recipe, specs_of(case.inputs)),
        "pe": machine.pe,
        "checks": "off" if machine.no_checks else "on",
    }
    return [f"{key}={_argument(value)}" for key, value in values.items() if value is not None]
