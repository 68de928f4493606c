"""Results of a matrix multiply that are the sum of other terms than golden's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mxkit._compare.scaled_sums import SUM_NOISE, addends_of, could_give
from mxkit._compare.symptoms.errors import Errors
from mxkit._compare.symptoms.evidence import Kind, Symptom, background, nearly_all, observed
from mxkit._golden.formats import Array, Format, decode
from mxkit._golden.grouped import Group
from mxkit._golden.operand import Operand

_SAMPLE = 192
_MOST_CUTS = 512


@dataclass(frozen=True)
class _Results:
    """Some elements of D, as float64 terms along k and what is added to their sum."""

    terms: Array
    subnormal: dict[str, Array]
    """Which terms have a subnormal code as a factor: in A, in B, and in either."""
    addends: Array
    actual: Array
    out: Format

    @property
    def noise(self) -> Array:
        return np.asarray(SUM_NOISE * (abs(self.terms).sum(axis=1) + abs(self.addends)))

    def follow(self, weights: Array) -> Array:
        """Which are what their terms give, each taken so many times."""
        total = (self.terms * weights).sum(axis=1) + self.addends
        return could_give(total, self.noise, self.actual, self.out)


def _factors(operand: Operand) -> tuple[Array, Array]:
    subnormal = abs(operand.values) < 2.0**operand.element.emin
    return operand.under_block_scales() * operand.scale, subnormal


def _terms(group: Group, elements: Array) -> tuple[Array, Array, Array, Array]:
    """For those of the elements that are in the group: their terms and addends, and which terms
    have a subnormal code of A, and of B."""
    product, end = group.product, group.product.epilogue
    rows, columns = divmod(elements, len(product.b.codes))
    inside = (group.rows.start <= rows) & (rows < group.rows.stop)
    rows, columns = rows[inside] - group.rows.start, columns[inside]
    a, of_a = _factors(product.a.lines(rows))
    b, of_b = _factors(product.b.lines(columns))
    return end.alpha * a * b * end.result_scale, addends_of(group, rows, columns), of_a, of_b


def _results(errors: Errors, groups: Sequence[Group], elements: Array) -> _Results:
    out, elements = (
        groups[0].product.epilogue.out,
        np.sort(elements[background(len(elements), _SAMPLE)]),
    )
    by_group = (_terms(group, elements) for group in groups)
    terms, addends, of_a, of_b = map(np.concatenate, zip(*by_group, strict=True))
    actual = decode(errors.data.view(out.storage)[elements], out.name)
    kept = np.isfinite(terms.sum(axis=1) + addends + actual)
    subnormal = {"both operands": (of_a | of_b)[kept], "A": of_a[kept], "B": of_b[kept]}
    return _Results(terms[kept], subnormal, addends[kept], actual[kept], out)


def _best_range(wrong: _Results, sign: int) -> tuple[int, int]:
    """The k, from and up to, whose terms times `sign` come closest to the errors."""
    k, out = wrong.terms.shape[1], wrong.out
    excess = wrong.actual - wrong.terms.sum(axis=1) - wrong.addends
    # Against each error's own size, so that neither large lines nor outliers decide.
    sizes = (
        abs(excess) + wrong.noise + 2.0**-out.mantissa_bits * (abs(wrong.actual) + 2.0**out.emin)
    )
    terms, excess = sign * wrong.terms / sizes[:, None], excess / sizes
    # A long K is cut coarsely, except at its end and around the one term that fits best.
    unit = 1 << (-(-k // _MOST_CUTS) - 1).bit_length()
    single = int(np.square(terms - excess[:, None]).sum(axis=0).argmin())
    last = range(max(k - min(unit, _MOST_CUTS), 0), k + 1)
    cuts = np.unique([*range(0, k, unit), *last, single, single + 1])
    sums = np.pad(terms.cumsum(axis=1), ((0, 0), (1, 0)))[:, cuts]
    gram, along = sums.T @ sums, excess @ sums
    # |sums[end] - sums[first] - excess|^2, less a constant.
    misses = np.diag(gram) + np.diag(gram)[:, None] - 2 * gram - 2 * (along - along[:, None])
    misses[np.tril_indices(len(cuts))] = np.inf
    first, end = np.unravel_index(misses.argmin(), misses.shape)
    return int(cuts[first]), int(cuts[end])


def other_terms(errors: Errors) -> Iterator[Symptom]:
    if errors.name != "data" or errors.count < 8 or not (groups := errors.reference.groups()):
        return
    wrong = _results(errors, groups, errors.elements)
    usual = _results(errors, groups, background(errors.golden.spec.size))
    ks = np.arange(wrong.terms.shape[1])
    # Errors within the noise would fit any guess that changes little.
    if 2 * wrong.follow(np.ones(len(ks))).sum() >= len(wrong.actual):
        return
    guesses = []
    for whose, mask in wrong.subnormal.items():
        text = f"subnormal codes of {whose} were read as zero"
        guesses.append((Kind.SUBNORMAL_INPUT, text, ~mask, ~usual.subnormal[whose]))
    for sign, verb in ((-1, "leaves out"), (1, "repeats")):
        first, end = _best_range(wrong, sign)
        weights = 1 + sign * ((first <= ks) & (ks < end))
        text = f"the sum {verb} k from {first} to {end - 1}"
        guesses.append((Kind.MISSING_K, text, weights, weights))
    for kind, text, of_wrong, of_usual in guesses:
        if nearly_all(int(usual.follow(of_usual).sum()), len(usual.actual)):
            for symptom in observed(kind, text, wrong.follow(of_wrong), 1 / 8):
                yield symptom
                return
