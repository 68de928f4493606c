"""The types of keyword arguments. Each is a command-line option, with `_` for `-`.

They are for type checkers and editors. What is accepted follows from the tables in golden.
"""

import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol, SupportsFloat, SupportsIndex, TypeAlias, TypedDict

from numpy.typing import ArrayLike

from mxkit._api.golden_case import Golden
from mxkit._api.plugins import Plugin
from mxkit._golden.quantized import Quantized


class _HasName(Protocol):
    @property
    def name(self) -> str: ...


class _TorchType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = ArrayLike | bytes | PathLike
"""A NumPy, ml_dtypes or torch array, a list, raw bytes, or a file."""
TypeName: TypeAlias = str | type[Any] | _HasName | _TorchType
"""A type in any library's spelling, or as its object."""
Number: TypeAlias = SupportsFloat
"""A number, or an array that has one element."""


class StorageOptions(TypedDict, total=False):
    stored_dtype: str
    stored_tile: Sequence[SupportsIndex] | str
    stored_nibble_order: str
    stored_scale_layout: str


class ReaderOptions(StorageOptions, total=False):
    tensor: str
    word_bits: int
    file_format: str


class _RecipeOptions(TypedDict, total=False):
    seed: SupportsIndex
    in_dtype: TypeName
    block_size: SupportsIndex
    scaling: str
    nibble_order: str
    tile: Sequence[SupportsIndex] | str
    scale_dtype: TypeName
    nan_code: SupportsIndex | str


class _CommonOptions(ReaderOptions, _RecipeOptions, total=False):
    shape: Sequence[SupportsIndex] | str
    pattern: str
    group_ends: ArrayLike


class _SchemeOptions(TypedDict, total=False):
    dtype: TypeName
    axis: SupportsIndex
    scale_layout: str
    amax: Number | str
    tensor_multiplier: Number
    tensor_divisor: Number
    scale_max: SupportsIndex


class _ConventionOptions(TypedDict, total=False):
    arithmetic: str
    tensor_scale: str
    tiny: str
    zero_sign: str
    overflow: str
    subnormals: str
    nonfinite: str
    amax_round: str
    scale_division: str
    scale_round: str


class _QuantizerOptions(_SchemeOptions, _ConventionOptions, total=False):
    preset: str
    algo: str
    round: str
    nan_fill: str
    amax_floor: Number
    dst_type_max: Number
    pad_byte: SupportsIndex | str
    outputs: str
    rotate: str
    scale_search: str
    search_error: str
    genre: str
    gradient: bool
    history_length: SupportsIndex
    generate_state: bool
    history_peak: Number
    old_scale: Number
    state: Golden | PathLike


class _ProductOptions(TypedDict, total=False):
    a_scales: Data
    b_scales: Data
    c: Data
    bias: Data
    generate_bias: bool
    b_pattern: str
    c_pattern: str
    a_plant: str
    b_plant: str
    scale_sign: str
    poison_padding: bool
    a_scaling: str
    a_dtype: TypeName
    b_dtype: TypeName
    a_scale_layout: str
    b_scale_layout: str
    a_tile: Sequence[SupportsIndex] | str
    a_scale_dtype: TypeName
    a_kernel: str
    b_kernel: str
    out_dtype: TypeName
    alpha: Number
    beta: Number
    scale_a: Number
    scale_b: Number | Sequence[Number] | str
    scale_c: Number
    scale_d: Number
    accumulator: str
    group: SupportsIndex
    align_bits: SupportsIndex
    align_round: str
    sum_bits: SupportsIndex
    sum_round: str
    c_enters: str
    promote_every: SupportsIndex


class _ToolOptions(TypedDict, total=False):
    qemu: PathLike | None
    compiler_dir: PathLike | None
    compiler: PathLike | None
    march: str | None


class _SharedMachineOptions(_ToolOptions, total=False):
    platform: str
    backend: str
    elf: PathLike | None
    launcher: str | None
    timeout: float | None
    memory: int
    no_checks: bool
    undisturbed: bool
    other_vl: bool


class MachineOptions(_SharedMachineOptions, total=False):
    pe: int
    vlen: int


class _ToleranceOptions(TypedDict, total=False):
    accumulation: str
    input_ulps: int
    random_stream: str


class CompareOptions(ReaderOptions, _ToleranceOptions, total=False):
    nan_code: SupportsIndex | str
    pad_byte: SupportsIndex | str


class SchemeOptions(_CommonOptions, _SchemeOptions):
    pass


class QuantizeOptions(_CommonOptions, _QuantizerOptions, total=False):
    scales: Data


class MatmulOptions(_CommonOptions, _ProductOptions):
    pass


class GoldenOptions(_CommonOptions, _QuantizerOptions, _ProductOptions, total=False):
    input: Data
    scales: Data
    a: Data
    b: Data
    from_: Golden | Quantized | PathLike
    a_from: Golden | Quantized | PathLike
    b_from: Golden | Quantized | PathLike | Sequence[Golden | Quantized]
    gguf: bool
    lookup: ArrayLike
    k_padding: SupportsIndex


class CasesOptions(GoldenOptions, total=False):
    whole_blocks: bool
    max_shape: Sequence[SupportsIndex] | str
    serves: Callable[[tuple[int, ...]], object]
    finite: bool


class CheckOptions(CasesOptions, _ToleranceOptions):
    pass


class ExportOptions(_QuantizerOptions, _RecipeOptions, StorageOptions, total=False):
    op: str
    keep: str | Sequence[str]
    name: str
    k_axis: str
    jobs: int


class _SelectionOptions(GoldenOptions, total=False):
    op: str | Plugin
    type: str | Sequence[str]
    suite: str
    jobs: int
    json: PathLike


class RunOptions(_SelectionOptions, _SharedMachineOptions, total=False):
    pe: int | Sequence[int]
    vlen: int | Sequence[int]
    shard: tuple[int, int] | str
    skip_gen: bool
    work_dir: PathLike
    junit: PathLike
    device: PathLike
    whole_blocks: bool
    max_shape: Sequence[SupportsIndex] | str
    input_ulps: int


class BenchOptions(_SelectionOptions, _ToolOptions, total=False):
    elf: PathLike
    launcher: str
    platform: str
    timeout: float
    kernel_only: bool
    profile: str
    baseline: PathLike
    write_baseline: PathLike
