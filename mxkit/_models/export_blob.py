"""Quantising and packing a model's tensors into the blob of an export."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from mxkit._errors import MxkitError
from mxkit._files.checkpoints import blob
from mxkit._files.checkpoints.blob import Preamble, Record
from mxkit._files.checkpoints.checkpoint import Checkpoint
from mxkit._files.checkpoints.weights import PlainWeight, QuantizedWeight, Weight
from mxkit._golden import scalings
from mxkit._golden.blocks import round_up
from mxkit._golden.chunks import chunks
from mxkit._golden.formats import Array
from mxkit._golden.quantized import Quantized, Scheme, code_tensor, per_tensor, scale_tensor
from mxkit._golden.tensor import PANEL
from mxkit._golden.tiles import WHOLE
from mxkit._models import floats
from mxkit._models.axes import Axes
from mxkit._models.batches import WeightRef, work_through
from mxkit._models.damage import Damage
from mxkit._models.export_recipe import ExportRecipe
from mxkit._models.matrices import STRIPE, Matrix
from mxkit._models.quantizing import Quantizer, grain
from mxkit._wording import printable


def _for_kernels(scheme: Scheme) -> Scheme:
    """One tile of FP8 is a tensor scale."""
    is_one_tile = scheme.scaling.has_tiles and scheme.tile == WHOLE
    is_per_tensor = is_one_tile and scalings.TENSOR.takes(scheme.dtype)
    return Scheme(scalings.TENSOR, scheme.dtype) if is_per_tensor else scheme


def _as_kernels_take_it(stripe: Quantized) -> Quantized:
    if (scheme := _for_kernels(stripe.scheme)) == stripe.scheme:
        return stripe
    scale = float(scale_tensor(stripe).values()[0, 0]) * stripe.tensor_scale
    return per_tensor(code_tensor(stripe), scheme, scale)


class _Written(NamedTuple):
    record: Record
    damage: str | None


_Put: TypeAlias = Callable[[int, Array], None]


class BlobWriter:
    def __init__(
        self, model: Checkpoint, recipe: ExportRecipe, chosen: set[str], axes: Axes
    ) -> None:
        """`chosen` names the floats to quantise."""
        self._recipe, self._chosen, weights = recipe, chosen, model.weights.values()
        self._refs = [
            WeightRef(weight, expert)
            for weight in (axes.k_last(each) if self._scheme(each) else each for each in weights)
            for expert in (weight.experts if self._scheme(weight) else [None])
        ]
        self._places = {record.name: record for record in self._placed()}
        if len(self._places) < len(self._refs):
            raise MxkitError("a tensor has the same name as one of another tensor's experts")

    def _scheme(self, weight: Weight) -> Scheme | None:
        """None for one that is copied."""
        if isinstance(weight, QuantizedWeight):
            return weight.scheme
        assert isinstance(weight, PlainWeight)
        return self._recipe.for_type(weight.dtype).scheme if weight.name in self._chosen else None

    def _placed(self) -> Iterator[Record]:
        """Where each one goes. Their tensor scales are not known yet."""
        end = blob.PREAMBLE_BYTES
        for ref in self._refs:
            weight, offset = ref.weight, round_up(end, blob.ALIGNMENT)
            if (scheme := self._scheme(weight)) is None:
                stored = weight.members[0]
                record = Record(ref.name, stored.dtype, stored.shape, offset, stored.nbytes)
            elif len(weight.expert_shape) != 2:
                raise MxkitError(f"{weight} is neither a matrix nor a stack of them")
            elif scheme.scaling.has_tiles and scheme.dtype.bits != 8:
                raise MxkitError(
                    f"{weight}: an export holds float scales for int8 and FP8 only, not for "
                    f"{scheme.dtype}"
                )
            else:
                record = blob.packed_record(
                    ref.name, _for_kernels(scheme), weight.expert_shape, offset
                )
            end = offset + record.bytes
            yield record

    def _pack(self, ref: WeightRef, scheme: Scheme, put: _Put) -> _Written:
        (weight, expert), record, damage = ref, self._places[ref.name], Damage()
        matrix = Matrix.of(weight, expert).changed(self._recipe.as_input)
        quantizer = Quantizer(matrix)
        for rows in matrix.stripes(math.lcm(PANEL, grain(scheme, matrix.shape))):
            if isinstance(weight, QuantizedWeight):
                damage.add(stripe := weight.stripe(expert, rows), rows.start)
            elif np.isfinite((values := matrix.rows(rows)).values()).all():
                stripe = self._recipe.quantized(quantizer, rows, values.dtype)
                # A producer's arithmetic may make a NaN of finite values.
                damage.add(stripe, rows.start, only_nan=True)
            else:
                return _Written(record, "a value is NaN or infinite")
            stripe = _as_kernels_take_it(stripe)
            for offset, data in blob.packed_parts(record, stripe, rows.start):
                put(offset, data)
        scale, divisor = stripe.tensor_scale, stripe.tensor_divisor
        if not np.isfinite([scale, divisor or 0]).all():
            return _Written(record, "the tensor scale is not finite, or divides by 0")
        record = replace(record, tensor_scale=scale, tensor_divisor=divisor)
        return _Written(record, next(iter(damage.notes), None))

    def _write(self, ref: WeightRef, put: _Put) -> _Written:
        if scheme := self._scheme(weight := ref.weight):
            return self._pack(ref, scheme, put)
        assert isinstance(weight, PlainWeight)
        record = self._places[ref.name]
        for piece in chunks(record.bytes, STRIPE):
            data = weight.members[0].bytes(piece.start, piece.stop - piece.start)
            put(record.offset + piece.start, data)
        fault = floats.nan_in(weight)
        return _Written(record, fault and fault.problem)

    def write(self, path: Path, jobs: int | None) -> tuple[Preamble, list[Record]]:
        """Each worker writes its own tensors, so none passes between processes."""

        def put(offset: int, data: Array | bytes) -> None:
            with path.open("r+b") as stream:
                stream.seek(offset)
                stream.write(data if isinstance(data, bytes) else data.data)

        path.touch(exist_ok=False)
        results = work_through(lambda refs: (self._write(e, put) for e in refs), self._refs, jobs)
        written = [each.record for each in results]
        if damaged := [each for each in results if each.damage]:
            name, damage = printable(damaged[0].record.name), damaged[0].damage
            raise MxkitError(
                f"{len(damaged)} tensor(s) are damaged, so nothing was exported. "
                f"In {name}, {damage}"
            )
        index, index_offset = blob.index_text(written), written[-1].offset + written[-1].bytes
        put(index_offset, index)
        size = index_offset + len(index)
        crc32 = blob.checksum(path)
        preamble = Preamble(blob.MAGIC, blob.FORMAT_VERSION, crc32, size, index_offset)
        put(0, preamble.packed())
        return preamble, written
