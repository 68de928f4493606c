"""The table of matrix multiplies: each pairing of formats, packed and as stored."""

from collections.abc import Sequence
from typing import Any

from mxkit._bench.figures import cycles_of, legend, pair
from mxkit._golden.choices import Kernel
from mxkit._golden.tensor import Shape, shape_text, specs_of
from mxkit._operators.common.case import Case
from mxkit._operators.common.plans import Options
from mxkit._operators.matmul.pairings import name_of
from mxkit._operators.matmul.recipe import MatmulRecipe
from mxkit._operators.matmul.table import HEADLINE, ON_SEVERAL_PES, SERIES
from mxkit._report import table

_STORAGES = {"packed": "packed", "stored": "as stored"}


def title(options: Options) -> str:
    return name_of(MatmulRecipe.parse(options))


def is_headline(options: Options) -> bool:
    return (title(options), options.get("shape")) in HEADLINE


def runs_on_several_pes(options: Options) -> bool:
    row = title(options), options.get("shape")
    return row == ON_SEVERAL_PES and options.get("pattern") == "normal"


def place_in_table(case: Case[MatmulRecipe], loop: str) -> dict[str, Any]:
    """A result's `product` entry."""
    recipe, sizes = case.recipe, case.recipe.sizes(specs_of(case.inputs))
    name, shape = name_of(recipe), (sizes.m, sizes.n, sizes.k)
    data = case.origin["pattern"] if case.origin.keys() == {"pattern"} else "yours"
    storage = "packed" if recipe.b_kernel is Kernel.PACKED else "stored"
    return {"pairing": name, "shape": shape, "data": data, "storage": storage, "loop": loop}


def _rank(row: tuple[str, Shape, str]) -> tuple[bool, int]:
    order = [*HEADLINE, *SERIES, row[:2]]
    return row[2] != "normal", order.index(row[:2])


def products_table(results: Sequence[dict[str, Any]]) -> str:
    by_row: dict[tuple[str, Shape, str], dict[str, dict[str, Any]]] = {}
    for result in results:
        place = result["product"]
        row = by_row.setdefault((place["pairing"], tuple(place["shape"]), place["data"]), {})
        row[place["storage"]] = result
    rows = [["B by A", "MxNxK", "data", *_STORAGES.values(), "bare loop"]]
    for key in sorted(by_row, key=_rank):
        (name, shape, data), found = key, by_row[key]
        cells = (
            pair(cycles_of(found[each], "kernel")) if each in found else "-" for each in _STORAGES
        )
        either = next(iter(found.values()))
        loop = f"{either['product']['loop']} {pair(cycles_of(either, 'floor'))}"
        rows.append([name, shape_text(shape), data, *cells, loop])

    return f"{table(rows, left=3)}\n{legend(results[0], 'a multiply-add')}" if by_row else ""
