"""The table of presets: the options that reproduce another library's bytes.

A convention's own entry names the presets that have it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from mxkit._golden.conventions import CONVENTIONS
from mxkit._golden.rules import DST_TYPE_MAX
from mxkit._golden.scalings import MX, NVFP4, TENSOR, TILED, Scaling
from mxkit._options.common import DTYPE, parameter_option
from mxkit._options.option import Given, normalized


@dataclass(frozen=True)
class Preset:
    name: str
    scaling: Scaling
    sets: dict[str, str] = field(hash=False)
    """Its options, other than the conventions that name it."""
    version: str = ""
    """The releases that it stands for."""
    by_width: dict[int, dict[str, str]] = field(default_factory=dict, hash=False)
    """Options that it has only for elements of so many bits."""
    has_conventions: Callable[[Given], bool] = lambda given: True
    """Whether its conventions apply, given the other options."""

    def __str__(self) -> str:
        return self.name

    @property
    def description(self) -> str:
        groups = {"": self.options} | {f"{n} bits: ": own for n, own in self.by_width.items()}
        text = "; ".join(
            label + ", ".join(f"{name} {value}" for name, value in options.items())
            for label, options in groups.items()
        )
        return f"{self.version}: " * bool(self.version) + text

    @property
    def options(self) -> dict[str, str]:
        return self.sets | {
            each.aspect: each.name
            for each in CONVENTIONS
            if self.name in each.presets and self.scaling in each.scalings
        }

    def under(self, given: Given) -> dict[str, object]:
        """The given options, and its own where they say nothing."""
        own = self.options if self.has_conventions(given) else self.sets
        if self.by_width:
            own = own | self.by_width.get(DTYPE.within({**own, **given}).bits, {})
        return {**own, **given}


def _ascend_flushes(given: Given) -> bool:
    rule = normalized(given.get("algo", ""))
    return rule != "cublas" and (
        rule != "dynamic-range" or parameter_option(DST_TYPE_MAX).within(given) in (6, 7)
    )


_ASCEND = {"scale-layout": "interleaved", "nan-fill": "zero"}
_DENSE = {"scale-layout": "dense"}
_NVFP4_WEIGHTS = _DENSE | {"outputs": "rowwise", "zero-sign": "below-zero"}
_QUARK, _MLX, _COMFY = "0.13", "0.32.5", "comfy-kitchen 0.2.44"
_UNSIGNED_ZERO = {"zero-sign": "drop"}
_COMFY_NVFP4 = {"scale-layout": "swizzled", "outputs": "rowwise", "nibble-order": "high-first"}

PRESETS = (
    Preset("ocp", MX, {"algo": "ocp"}),
    Preset("ascend", MX, _ASCEND, "ops-nn e5c3fa9"),
    Preset("ascend-device", MX, _ASCEND, "ops-nn e5c3fa9", has_conventions=_ascend_flushes),
    Preset("cublas", MX, {"algo": "cublas", "scale-layout": "swizzled"}),
    Preset(
        "torchao", MX, {"scale-layout": "dense"}, "pytorch/ao 36027d8, which is later than 0.18"
    ),
    Preset("torchao-0.18", MX, {"scale-layout": "dense"}, "0.18.0"),
    Preset("transformer-engine", MX, {"algo": "rceil", "scale-layout": "dense"}, "2.13 or later"),
    Preset("transformer-engine", NVFP4, {"scale-layout": "padded"}, "d0067d0"),
    Preset("cublas", NVFP4, {"scale-layout": "swizzled"}),
    Preset("torchao", NVFP4, {"scale-layout": "dense", "outputs": "rowwise"}, "0.18.0"),
    Preset("flax", TENSOR, {}, "0.12.8"),
    Preset(
        "compressed-tensors",
        MX,
        _DENSE | {"algo": "even"},
        "0.21",
        by_width={4: {"zero-sign": "below-zero"}, 8: {"algo": "even-1"}},
    ),
    Preset("compressed-tensors", NVFP4, _NVFP4_WEIGHTS, "0.21"),
    Preset("compressed-tensors", TILED, {"scale-dtype": "input"}, "0.21"),
    Preset(
        "modelopt",
        MX,
        _DENSE | {"dtype": "e2m1", "algo": "log2-ceil"},
        "0.49",
        by_width={4: {"round": "ties-zero", "zero-sign": "up-to-zero"}},
    ),
    Preset("modelopt", NVFP4, _NVFP4_WEIGHTS, "0.49"),
    Preset(
        "ggml",
        MX,
        _DENSE | {"dtype": "e2m1", "algo": "log2-floor", "round": "ties-zero"},
        "gguf 0.19",
    ),
    *(
        Preset(name, scaling, _DENSE | _UNSIGNED_ZERO | own, _QUARK)
        for name in ("quark", "quark-f2f")
        for scaling, own in (
            (MX, {"dtype": "e2m1", "algo": "even"}),
            (NVFP4, {"outputs": "rowwise"}),
        )
    ),
    *(
        Preset(
            name,
            TILED,
            {"tile": "1x0", "scale-dtype": dtype},
            _QUARK,
            by_width=dict.fromkeys((4, 6), _UNSIGNED_ZERO | {"arithmetic": "quark-fp32"}),
        )
        for name, dtype in (("quark", "input"), ("quark-f2f", "fp32"), ("quark-float32", "fp32"))
    ),
    *(
        Preset(name, TILED, {"dtype": "e2m1", "tile": "1x16"} | _UNSIGNED_ZERO, _QUARK)
        for name in ("quark-amdfp4", "quark-amdfp4-global")
    ),
    Preset("torchao-rceil", MX, {"algo": "rceil", "scale-layout": "swizzled"}, "0.18.0"),
    Preset("torchao", TILED, {"tile": "1x0"}, "0.18.0"),
    Preset("mlx", MX, _DENSE | {"algo": "rceil"}, _MLX, by_width={4: {"zero-sign": "below-zero"}}),
    Preset("mlx", NVFP4, _NVFP4_WEIGHTS | {"amax": "none"}, _MLX),
    Preset("comfyui", MX, {"algo": "log2-ceil", "scale-layout": "swizzled"}, _COMFY),
    Preset("comfyui", NVFP4, _COMFY_NVFP4, _COMFY),
    Preset("comfyui", TILED, {"tile": "0x0"}, _COMFY),
    Preset("comfyui-quants", NVFP4, _COMFY_NVFP4, "55f0a26"),
    Preset("flashinfer", NVFP4, {"scale-layout": "swizzled", "outputs": "rowwise"}, "fb28d72"),
    Preset(
        "transformer-engine-4-over-6",
        NVFP4,
        {"scale-search": "4-over-6", "scale-max": "256"},
        "2.20.2",
    ),
    Preset("transformer-engine", TILED, {"tile": "1x128"}, "d0067d0"),
    Preset("deepgemm", TILED, {"tile": "1x128"}, "54e2261"),
)


def _check_names() -> None:
    for convention in CONVENTIONS:
        known = {preset.name for preset in PRESETS if preset.scaling in convention.scalings}
        for name in set(convention.presets) - known:
            raise LookupError(f"the convention '{convention}' names an unknown preset, '{name}'")


_check_names()


def presets_of(scaling: Scaling) -> tuple[Preset, ...]:
    return tuple(preset for preset in PRESETS if preset.scaling is scaling)
