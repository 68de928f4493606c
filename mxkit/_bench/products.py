"""The table of matrix multiplies: each pairing of formats, packed and as stored."""

from collections.abc import Sequence
from typing import Any

from mxkit._bench.figures import cycles_of, legend, pair
from mxkit._golden.choices import Kernel
from mxkit._golden.grouped import filled_groups
from mxkit._golden.tensor import Shape, shape_text, specs_of
from mxkit._operators.common.case import Case
from mxkit._operators.common.plans import Options
from mxkit._operators.matmul.pairings import name_of
from mxkit._operators.matmul.recipe import MatmulRecipe
from mxkit._operators.matmul.table import GROUPED, HEADLINE, ON_SEVERAL_PES, SERIES
from mxkit._report import table

_STORAGES = {"packed": "packed", "stored": "as stored"}


def title(options: Options) -> str:
    return name_of(MatmulRecipe.parse(options))


def is_headline(options: Options) -> bool:
    return (title(options), options.get("shape")) in HEADLINE and "group-ends" not in options


def runs_on_several_pes(options: Options) -> bool:
    row = title(options), options.get("shape")
    if "group-ends" in options:
        return (*row, options["group-ends"]) in GROUPED[:1]
    return row == ON_SEVERAL_PES and options.get("pattern") == "normal"


def place_in_table(case: Case[MatmulRecipe], loop: str) -> dict[str, Any]:
    """A result's `product` entry."""
    recipe, sizes = case.recipe, case.recipe.sizes(specs_of(case.inputs))
    name, shape = name_of(recipe), (sizes.m, sizes.n, sizes.k)
    data = case.origin["pattern"] if case.origin.keys() == {"pattern"} else "yours"
    storage = "packed" if recipe.b_kernel is Kernel.PACKED else "stored"
    place = {"pairing": name, "shape": shape, "data": data, "storage": storage, "loop": loop}
    return place | ({"group_ends": recipe.ends} if recipe.ends else {})


def _rank(row: tuple[str, Shape, str]) -> tuple[bool, int]:
    order = [*HEADLINE, *SERIES, row[:2]]
    return row[2] != "normal", order.index(row[:2])


def products_table(results: Sequence[dict[str, Any]]) -> str:
    by_row: dict[tuple[str, Shape, str], dict[str, dict[str, Any]]] = {}
    for result in (each for each in results if "group_ends" not in each["product"]):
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


def _one_by_one(place: dict[str, Any], results: Sequence[dict[str, Any]]) -> list[float] | None:
    """A grouped product's cost as plain products, if the results have them all."""
    m, n, k = place["shape"]
    alike = {
        tuple(own["shape"]): cycles_of(each, "kernel")
        for each in results
        if "group_ends" not in (own := each["product"])
        and all(own[key] == place[key] for key in ("pairing", "data", "storage"))
    }
    heights = [len(rows) for _, rows in filled_groups(place["group_ends"])]
    if any((height, n, k) not in alike for height in heights):
        return None
    shares = ([cost * height / m for cost in alike[height, n, k]] for height in heights)
    return [sum(of_core) for of_core in zip(*shares, strict=True)]


def groups_table(results: Sequence[dict[str, Any]]) -> str:
    rows = [["B by A", "MxNxK", "group ends", "B", "grouped", "one by one", "ratio"]]
    for result in (each for each in results if "group_ends" in each["product"]):
        place, together = result["product"], cycles_of(result, "kernel")
        beside = ["-", "-"]
        if apart := _one_by_one(place, results):
            beside = [pair(apart), pair([a / b for a, b in zip(together, apart, strict=True)])]
        ends = ",".join(map(str, place["group_ends"]))
        names = place["pairing"], shape_text(place["shape"]), ends, _STORAGES[place["storage"]]
        rows.append([*names, pair(together), *beside])
    return f"{table(rows, left=4)}\n{legend(results[0], 'a multiply-add')}" if rows[1:] else ""
