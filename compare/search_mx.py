"""Searches MX conventions. Scales are settled first; the elements under each surviving set of
scales then shrink to their distinct (scaled value, code) pairs, on which every rounding is tried.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from mxkit._compare.dumps import Dumps
from mxkit._compare.search import (
    Findings,
    ScaleReading,
    best,
    choices_of,
    combinations,
    read_codes,
    read_scales,
)
from mxkit._golden import mx
from mxkit._golden.blocks import MX_LAYOUTS, Blocking, Piece
from mxkit._golden.cast import cast_table
from mxkit._golden.formats import E8M0_VALUES, FLT_MAX, FORMATS, NAN_SCALE, Array, formats_of_width
from mxkit._golden.patterns import DST_TYPE_MAXES
from mxkit._golden.tensor import NIBBLE_ORDERS, Spec, Tensor
from mxkit._operators.case import Case, Recipe
from mxkit._operators.mx_quant import MxQuant, golden_recipe

_ELEMENT_OPTIONS = ("round", "nan-fill", "tiny", "zero-sign", "overflow", "subnormals")
_KIND_SCALES = np.array([127, 0, NAN_SCALE], np.uint8)
"""A scale byte to stand for each kind of block: ordinary, tiny, not finite."""


def _maxima(source: Tensor, blocking: Blocking, skip_nan: bool) -> Array:
    maxima = np.empty(blocking.dense_shape, np.uint32)
    for piece in blocking.pieces():
        maxima[piece.scales] = mx.block_amax(
            piece.take(source.bits.reshape(blocking.shape)), source.dtype, skip_nan
        )
    return maxima


def _rules(base: Recipe) -> Iterator[Recipe]:
    plain = {"amax-floor": 0.0, "dst-type-max": 6.0}
    for algo in mx.RULES:
        if base["dtype"] in mx.RULE_FORMATS.get(algo, FORMATS):
            yield plain | {"algo": algo}
    if base["dtype"] == "e2m1":
        yield from (
            plain | {"algo": "dynamic-range", "dst-type-max": limit} for limit in DST_TYPE_MAXES[1:]
        )
    if base["amax-floor"] != 0 or base["dst-type-max"] not in DST_TYPE_MAXES:
        yield {name: base[name] for name in ("algo", *plain)}


def _fitted_rules(base: Recipe, maxima: Array, readings: list[ScaleReading]) -> Iterator[Recipe]:
    """Values of the two continuous options that the dump's scales point to."""
    plain = {"amax-floor": 0.0, "dst-type-max": 6.0}
    for reading in readings:
        usable = (maxima != 0) & (maxima < 0x7F800000) & (reading.dense[0] != NAN_SCALE)
        if not usable.any():
            continue
        factors = E8M0_VALUES[reading.dense[0][usable]].astype(np.float64)
        floor = FORMATS[base["dtype"]].largest * factors.min()
        if base["dtype"] in mx.RULE_FORMATS["cublas"] and floor <= float(FLT_MAX):
            yield plain | {"algo": "cublas", "amax-floor": float(floor)}
        ratios = (maxima[usable].view(np.float32) / factors)[factors > 2.0**-126]
        limit = np.float32(min(ratios.max(initial=0), 13))
        for near in (
            np.nextafter(limit, np.float32(0)),
            limit,
            np.nextafter(limit, np.float32(13)),
        ):
            if base["dtype"] == "e2m1" and 6 < near <= 12:
                yield plain | {"algo": "dynamic-range", "dst-type-max": float(near)}


def _keys(source: Tensor, blocking: Blocking, piece: Piece, scales: Array, codes: Array) -> Array:
    blocks, of_blocks = piece.take(source.bits.reshape(blocking.shape)), scales[piece.scales]
    indices = mx.scaled_indices(blocks, source.dtype, of_blocks, sticky=True).astype(np.uint32)
    kinds = ((of_blocks == 0) + 2 * (of_blocks == NAN_SCALE)).astype(np.uint32)[:, :, None]
    keys = (kinds << 24 | indices << 8).reshape(len(blocks), -1, blocks.shape[-1])
    actual = codes.reshape(blocking.shape)[piece.elements]
    return np.asarray(keys[:, : actual.shape[1]] | actual).reshape(-1)


def _pairs(source: Tensor, blocking: Blocking, scales: Array, codes: Array) -> tuple[Array, Array]:
    """The distinct (kind of block, scaled value, actual code) keys, and how often each occurs."""
    found: list[tuple[Array, Array]] = []
    pieces = blocking.pieces()
    while batch := list(itertools.islice(pieces, 64)):
        keys = np.concatenate([_keys(source, blocking, piece, scales, codes) for piece in batch])
        found.append(np.unique(keys, return_counts=True))
    keys, places = np.unique(np.concatenate([keys for keys, _ in found]), return_inverse=True)
    return keys, np.bincount(places, np.concatenate([counts for _, counts in found]))


def _score_elements(
    case: Case, base: Recipe, scales: Array, data: Array
) -> list[tuple[int, Recipe]]:
    source = case.inputs["data"]
    spec, blocking = Spec(base["dtype"], source.shape), golden_recipe(base).blocking(source.shape)
    scored = []
    for order in NIBBLE_ORDERS if spec.packed else NIBBLE_ORDERS[:1]:
        codes, filler_errors = read_codes(data, spec, order, blocking.block)
        keys, counts = _pairs(source, blocking, scales, codes)
        indices, actual, kinds = (
            (keys >> 8).astype(np.uint16),
            keys.astype(np.uint8),
            _KIND_SCALES[keys >> 24],
        )
        for options in combinations(choices_of(MxQuant(), *_ELEMENT_OPTIONS)):
            if options["round"] == "floor" and not spec.packed:
                continue
            recipe = golden_recipe(base | options)
            expected = mx.override_codes(
                cast_table(recipe.format, recipe.casting)[indices], indices >= 0x8000, kinds, recipe
            )
            scored.append(
                (
                    filler_errors + int(counts[expected != actual].sum()),
                    options | {"nibble-order": order},
                )
            )
    return scored


def _search(case: Case, base: Recipe, dumps: Dumps, want_nearest: bool) -> Findings:
    source = case.inputs["data"]
    blocking = golden_recipe(base).blocking(source.shape)
    readings = list(read_scales([(blocking, dumps["scale"].data)], MX_LAYOUTS))
    if not readings:
        return Findings()
    maxima = {
        name: _maxima(source, blocking, name == "skip-nan") for name in ("propagate", "skip-nan")
    }
    distinct = {name: np.unique(each, return_inverse=True) for name, each in maxima.items()}

    def scales_of(recipe: Recipe) -> Array:
        values, places = distinct[recipe["nonfinite"]]
        return np.asarray(mx.scale_bytes(values, golden_recipe(recipe))[places]).reshape(
            blocking.dense_shape
        )

    def score_scales(rules: Iterator[Recipe]) -> Iterator[tuple[int, Recipe]]:
        for rule in rules:
            for options in combinations(choices_of(MxQuant(), "nonfinite", "amax-round")):
                expected = [scales_of(base | rule | options)]
                yield from (
                    (reading.errors(expected), base | rule | options | reading.options)
                    for reading in readings
                )

    scored = list(score_scales(_rules(base)))
    if all(errors for errors, _ in scored):
        scored += [
            each
            for each in score_scales(_fitted_rules(base, maxima["propagate"], readings))
            if not each[0]
        ]
    exact = [recipe for errors, recipe in scored if not errors]
    by_scales: dict[bytes, list[tuple[int, Recipe]]] = {}

    def score_elements(recipe: Recipe) -> Iterator[tuple[int, Recipe]]:
        scales = scales_of(recipe)
        if (key := scales.tobytes()) not in by_scales:
            by_scales[key] = _score_elements(case, base, scales, dumps["data"].data)
        return ((errors, recipe | options) for errors, options in by_scales[key])

    matches = [whole for recipe in exact for errors, whole in score_elements(recipe) if not errors]
    return Findings(
        matches,
        best(score_elements(best(scored, base)), base) if want_nearest and not matches else None,
    )


def _other_problems(case: Case) -> Iterator[Recipe]:
    """The case with another format of the same width, another axis or another block size."""
    base, rank = case.recipe, len(case.inputs["data"].shape)
    for dtype in formats_of_width(FORMATS[base["dtype"]].bits):
        if dtype != base["dtype"]:
            yield base | {"dtype": dtype, "amax-floor": 0.0, "dst-type-max": 6.0}
    yield from (base | {"axis": axis} for axis in range(rank) if axis != base["axis"] % rank)
    yield from (
        base | {"block-size": size} for size in (32, 64, 128, 256) if size != base["block-size"]
    )


def search_mx(case: Case, dumps: Dumps) -> Findings:
    findings = _search(case, case.recipe, dumps, want_nearest=True)
    if not findings.matches:
        findings.matches = [
            match
            for base in _other_problems(case)
            for match in _search(case, base, dumps, want_nearest=False).matches
        ]
    return findings
