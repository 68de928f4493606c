"""Mechanical changes to one line of C++ or of its inline assembly."""

import re
from collections.abc import Callable, Iterator
from enum import StrEnum


class Kind(StrEnum):
    OPERATOR = "operator"
    CONSTANT = "constant"
    BOUND = "bound"
    ROUNDING = "rounding mode"
    FLOAT_ORDER = "order of float operations"
    BARRIER = "barrier"


RARE = (Kind.ROUNDING, Kind.FLOAT_ORDER, Kind.BARRIER)
"""A sample would miss these, so all of them are taken."""

_OPERATORS = {
    "+": "-", "-": "+", "*": "+", "/": "*", "%": "/", "+=": "-=", "-=": "+=", "<<": ">>",
    ">>": "<<", "==": "!=", "!=": "==", "&&": "||", "||": "&&", "&": "|", "|": "&",
}  # fmt: skip
_FUNCTIONS = {
    "add": "sub", "sub": "add", "add_saturating": "add", "sub_saturating": "sub", "min": "max",
    "max": "min", "lesser": "greater", "greater": "lesser", "bit_and": "bit_or",
    "bit_or": "bit_xor", "bit_xor": "bit_or", "above": "below", "below": "above", "fadd": "fmul",
    "fmul": "fadd", "shift_left": "shift_right", "shift_right": "shift_left",
}  # fmt: skip
_INSTRUCTIONS = {
    "vand": "vor", "vsrl": "vsra", "vsll": "vsrl", "vnsrl": "vnclipu", "vmax": "vmin",
    "vmin": "vmax", "vmaxu": "vminu", "vwadd": "vwaddu", "vwmul": "vwmulu", "vwmacc": "vwmaccu",
    "vwmulsu": "vwmulu", "vsext": "vzext", "vfadd": "vfsub", "vfmul": "vfadd", "vfmacc": "vfmadd",
    "vfmadd": "vfmacc",
}  # fmt: skip
_BOUNDS = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}
_ROUNDINGS = {
    "ties_even": "ties_up",
    "ties_up": "ties_even",
    "truncate": "ties_even",
    "to_odd": "truncate",
}
_FACTOR = r"[\w.:<>]+(?:\([\w.]*\))?"
_REWRITES = (
    (Kind.BARRIER, r"\bsync\(\);", ";"),
    (Kind.ROUNDING, r"\bwith_nearest_even\(\[", "[](auto body) { body(); }(["),
    (Kind.FLOAT_ORDER, rf"\(({_FACTOR}) \* ({_FACTOR})\) \* ({_FACTOR})", r"\1 * (\2 * \3)"),
    (Kind.FLOAT_ORDER, rf"\* \(1 / ({_FACTOR})\)", r"/ \1"),
    (Kind.CONSTANT, r"\btrue(?=\b|_type)", "false"),
    (Kind.CONSTANT, r"\bfalse(?=\b|_type)", "true"),
    (Kind.CONSTANT, r"\b(\d+\.\d+F|0x1p-?\d+F)", r"(2 * \1)"),
    (Kind.CONSTANT, r"(?<![\w.'-])(0x[0-9A-F']+|\d+)(U?)(?![\w.'])", r"(\1\2 + 1)"),
    (Kind.CONSTANT, r"(?<![\w.'-])(0x[0-9A-F']+|[1-9]\d*)(U?)(?![\w.'])", r"(\1\2 - 1)"),
)


def _swaps(code: str, table: dict[str, str], before: str, after: str) -> Iterator[str]:
    for old, new in table.items():
        for found in re.finditer(f"{before}{re.escape(old)}{after}", code):
            yield code[: found.start()] + new + code[found.end() :]


def _calls(code: str, name: str) -> Iterator[tuple[slice, list[str]]]:
    """Where each call that ends on this line is, and its arguments."""
    for found in re.finditer(rf"\b{name}\(", code):
        depth, arguments, start = 0, [], found.end()
        for at in range(start, len(code)):
            if code[at] in ",)" and depth == 0:
                arguments.append(code[start:at].strip())
                start = at + 1
            depth += (code[at] == "(") - (code[at] == ")")
            if depth < 0:
                yield slice(found.start(), at + 1), arguments
                break


def _around_a_product(code: str, name: str, rewrite: Callable[..., str]) -> Iterator[str]:
    for place, (first, second, *_) in (each for each in _calls(code, name) if len(each[1]) == 3):
        for inner, (left, right, _) in _calls(second, "fmul"):
            if inner.start == 0:
                yield code[: place.start] + rewrite(first, left, right) + code[place.stop :]


def _vector_orders(code: str) -> Iterator[str]:
    yield from _around_a_product(code, "fadd", "fmul_add({0}, {2}, {1}, vl)".format)
    yield from _around_a_product(code, "fmul", "fmul(fmul({0}, {1}, vl), {2}, vl)".format)
    for place, (first, second, _) in _calls(code, "fdiv"):
        yield f"{code[: place.start]}fmul({first}, 1 / {second}, vl){code[place.stop :]}"


def mutations(line: str) -> Iterator[tuple[Kind, str]]:
    """Each changed line, without its comment."""
    code = line.partition("//")[0].rstrip()
    tables = (
        (Kind.OPERATOR, _OPERATORS, "(?<= )", "(?= |$)"),
        (Kind.OPERATOR, _FUNCTIONS, r"\b", r"(?=\()"),
        (Kind.OPERATOR, _INSTRUCTIONS, r"\b", r"(?=\.)"),
        (Kind.BOUND, _BOUNDS, "(?<= )", "(?= |$)"),
        (Kind.ROUNDING, _ROUNDINGS, r"\b", r"\b(?! =)"),
    )
    for kind, table, before, after in tables:
        yield from ((kind, changed) for changed in _swaps(code, table, before, after))
    for kind, pattern, replacement in _REWRITES:
        for found in re.finditer(pattern, code):
            yield kind, code[: found.start()] + found.expand(replacement) + code[found.end() :]
    yield from ((Kind.FLOAT_ORDER, changed) for changed in _vector_orders(code))
