"""The table of products: each pairing packed and as stored, beside its target."""

from collections.abc import Sequence
from typing import Any

from mxkit._bench.figures import against_target, cycles_of, legend, pair
from mxkit._bench.llvm import CORES
from mxkit._golden.choices import Kernel
from mxkit._golden.matmul import MatmulRecipe
from mxkit._golden.tensor import Shape, shape_text, specs_of
from mxkit._operators.case import Case
from mxkit._operators.parts import Options
from mxkit._operators.plans.pairings import name_of
from mxkit._operators.plans.product_targets import (
    ON_SEVERAL_PES,
    OTHER_DATA,
    SERIES,
    TARGETS,
)
from mxkit._report import table

_STORAGES = {"packed": "packed", "stored": "as stored"}


def title(options: Options) -> str:
    return name_of(MatmulRecipe.parse(options))


def has_own_target(options: Options) -> bool:
    return (title(options), options.get("shape")) in TARGETS


def runs_on_several_pes(options: Options) -> bool:
    row = title(options), options.get("shape")
    return row == ON_SEVERAL_PES and options.get("pattern") == "normal"


def place_in_table(case: Case[MatmulRecipe], loop: str, is_modelled: bool) -> dict[str, Any]:
    """A result's `product` entry. Only the table's own shapes have a target."""
    recipe, sizes = case.recipe, case.recipe.sizes(specs_of(case.inputs))
    name, shape = name_of(recipe), (sizes.m, sizes.n, sizes.k)
    data = case.origin["pattern"] if case.origin.keys() == {"pattern"} else "yours"
    storage = "packed" if recipe.b_kernel is Kernel.PACKED else "stored"
    place: dict[str, Any] = {"pairing": name, "shape": shape, "data": data, "storage": storage}
    if is_modelled and (targets := TARGETS.get((name, shape))):
        allowed = (
            each * (1 if data == "normal" else OTHER_DATA) for each in getattr(targets, storage)
        )
        place["target"] = dict(zip(CORES, allowed, strict=True))
    return place | {"loop": loop}


def _cells(result: dict[str, Any] | None, of_one_row: dict[str, Any] | None) -> list[str]:
    if result is None:
        return ["-", "-"]
    cycles, target = cycles_of(result, "kernel"), list(result["product"].get("target", {}).values())
    if of_one_row and of_one_row is not result and not target:
        target = cycles_of(of_one_row, "kernel")
    return against_target(cycles, target)


def _rank(row: tuple[str, Shape, str]) -> tuple[bool, int]:
    order = [*TARGETS, *SERIES, row[:2]]
    return row[2] != "normal", order.index(row[:2])


def products_table(results: Sequence[dict[str, Any]]) -> str:
    by_row: dict[tuple[str, Shape, str], dict[str, dict[str, Any]]] = {}
    for result in results:
        place = result["product"]
        row = by_row.setdefault((place["pairing"], tuple(place["shape"]), place["data"]), {})
        row[place["storage"]] = result
    headings = (each for heading in _STORAGES.values() for each in (heading, "target"))
    rows = [["B by A", "MxNxK", "data", *headings, "bare loop"]]
    for key in sorted(by_row, key=_rank):
        (name, shape, data), found = key, by_row[key]
        one_row = by_row.get((name, (1, *shape[1:]), data), {})
        cells = (cell for each in _STORAGES for cell in _cells(found.get(each), one_row.get(each)))
        either = next(iter(found.values()))
        loop = f"{either['product']['loop']} {pair(cycles_of(either, 'floor'))}"
        rows.append([name, shape_text(shape), data, *cells, loop])

    return f"{table(rows, left=3)}\n{legend(results[0], 'a multiply-add')}" if by_row else ""
