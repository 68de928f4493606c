"""A picture of a comparison: where the mismatches are, and the quantisation error."""

import io
from typing import Any

import numpy as np

from mxkit._compare.reference import Reference
from mxkit._compare.views import BlockView
from mxkit._errors import needing
from mxkit._golden.formats import Array
from mxkit._golden.nibbles import STANDARD
from mxkit._golden.tensor import Dumps, Tensor
from mxkit._wording import spell

MARK = b"mxkit compare"
_MOST_CELLS = 384
_KINDS = {"equal": "#f4f4f0", "scale differs": "#f5c26b", "element differs": "#c0262d"}


def require_matplotlib() -> None:
    with needing("plot", spell("plot")):
        import matplotlib.figure  # noqa: F401


def as_png(figure: Any, mark: bytes) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=100, metadata={"Software": mark.decode()})
    return stream.getvalue()


def _pooled(matrix: Array) -> Array:
    """Small enough to draw. A cell takes its largest value, so one mismatch stays visible."""
    for axis, size in enumerate(matrix.shape):
        matrix = np.fmax.reduceat(matrix, np.arange(0, size, -(-size // _MOST_CELLS)), axis=axis)
    return matrix


def _mismatch_map(golden: Tensor, name: str, view: BlockView | None, dumps: Dumps) -> Array:
    dump = dumps[name]
    if not dump.fits(golden.spec):
        return np.full(golden.shape, 2, np.uint8)
    bits = golden.bytes ^ dump.data
    if dump.unknown is not None:
        bits |= dump.unknown
    packing = view.quantized.scheme.packing if view else STANDARD
    kinds = (Tensor.of(bits, golden.dtype, golden.shape).codes(packing) != 0) * np.uint8(2)
    if view and (scales := view.actual_scales(dumps)) is not None:
        by_element = view.blocking.for_elements(scales != view.dense_scales)
        kinds = np.maximum(kinds, by_element.reshape(golden.shape))
    return np.asarray(kinds)


def _draw_borders(axes: Any, view: BlockView) -> None:
    blocking, columns = view.blocking, view.data.shape[-1]
    along_rows = blocking.post == 1 and blocking.length == columns
    starts = np.flatnonzero(blocking.lane_of(np.arange(blocking.length) * blocking.post) == 0)
    if not along_rows:
        planes = np.arange(blocking.pre)[:, None] * blocking.length
        starts = (planes + starts).reshape(-1) * (blocking.post // columns)
    for start in starts[1:] if len(starts) <= 128 else ():
        (axes.axvline if along_rows else axes.axhline)(start, color="#555555", linewidth=0.5)


@np.errstate(all="ignore")
def draw(reference: Reference, dumps: Dumps) -> bytes:
    """A PNG."""
    require_matplotlib()
    from matplotlib.colors import ListedColormap
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    name, golden = next(iter(reference.tensors.items()))
    view, restored = reference.view_of(name), reference.restored()
    figure = Figure(figsize=(6 if restored is None else 11, 4), layout="constrained")
    panels = figure.subplots(1, 1 if restored is None else 2, squeeze=False)[0]

    def show(axes: Any, array: Array, title: str, **style: Any) -> Any:
        matrix = array.reshape(-1, array.shape[-1])
        axes.set(title=title, xlabel="column", ylabel="row")
        return axes.imshow(
            _pooled(matrix),
            extent=(0, matrix.shape[1], len(matrix), 0),
            aspect="auto",
            interpolation="nearest",
            **style,
        )

    kinds = _mismatch_map(golden, name, view, dumps)
    title = f"{name}, {golden.spec}: {np.count_nonzero(kinds == 2)} differ"
    show(panels[0], kinds, title, cmap=ListedColormap(list(_KINDS.values())), vmin=0, vmax=2)
    legend = [
        Patch(facecolor=colour, edgecolor="#555555", label=label)
        for label, colour in _KINDS.items()
    ]
    figure.legend(handles=legend, loc="outside lower left", ncols=3, frameon=False)
    if view:
        _draw_borders(panels[0], view)
    if restored is not None:
        errors = np.log2(np.abs(restored[1] - restored[0].values()))
        image = show(panels[1], errors, "golden's quantisation error")
        figure.colorbar(image, label="log2 |restored - input|")
    return as_png(figure, MARK)
