"""The table of presets. A convention's own entry names the presets that have it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from mxkit._golden.choices import Entry, Scaling
from mxkit._golden.common_options import DTYPE
from mxkit._golden.conventions import CONVENTIONS
from mxkit._golden.options import Given, normalized
from mxkit._golden.rules import DST_TYPE_MAX


@dataclass(frozen=True, kw_only=True)
class Preset(Entry):
    scaling: Scaling
    sets: dict[str, str]
    """Its options, other than the conventions that name it."""
    by_width: dict[int, dict[str, str]] = field(default_factory=dict, hash=False)
    """Options that it has only for elements of so many bits."""
    version: str = ""
    """The releases that it stands for."""
    has_conventions: Callable[[Given], bool] = lambda given: True
    """Whether it does under the options that are given beside it."""

    def __post_init__(self) -> None:
        groups = {"": self.options} | {f"{n} bits: ": own for n, own in self.by_width.items()}
        text = "; ".join(
            label + ", ".join(f"{name} {value}" for name, value in options.items())
            for label, options in groups.items()
        )
        object.__setattr__(self, "help", f"{self.version}: " * bool(self.version) + text)

    @property
    def options(self) -> dict[str, str]:
        return self.sets | {
            each.option: each.name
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
    return rule != "cublas" and (rule != "dynamic-range" or DST_TYPE_MAX.within(given) in (6, 7))


_ASCEND = {"scale-layout": "interleaved", "nan-fill": "zero"}
_DENSE = {"scale-layout": "dense"}
_NVFP4_WEIGHTS = _DENSE | {"outputs": "rowwise", "zero-sign": "below-zero"}
_QUARK, _MLX, _COMFY = "0.13", "0.32.5", "comfy-kitchen 0.2.44"
_UNSIGNED_ZERO = {"zero-sign": "drop"}
_COMFY_NVFP4 = {"scale-layout": "swizzled", "outputs": "rowwise", "nibble-order": "high-first"}

PRESETS = (
    Preset("ocp", scaling=Scaling.MX, sets={"algo": "ocp"}),
    Preset("ascend", scaling=Scaling.MX, sets=_ASCEND, version="ops-nn e5c3fa9"),
    Preset(
        "ascend-device",
        scaling=Scaling.MX,
        sets=_ASCEND,
        version="ops-nn e5c3fa9",
        has_conventions=_ascend_flushes,
    ),
    Preset("cublas", scaling=Scaling.MX, sets={"algo": "cublas", "scale-layout": "swizzled"}),
    Preset(
        "torchao",
        scaling=Scaling.MX,
        sets={"scale-layout": "dense"},
        version="pytorch/ao 36027d8, which is later than 0.18",
    ),
    Preset("torchao-0.18", scaling=Scaling.MX, sets={"scale-layout": "dense"}, version="0.18.0"),
    Preset(
        "transformer-engine",
        scaling=Scaling.MX,
        sets={"algo": "rceil", "scale-layout": "dense"},
        version="2.13 or later",
    ),
    Preset(
        "transformer-engine",
        scaling=Scaling.NVFP4,
        sets={"scale-layout": "padded"},
        version="d0067d0",
    ),
    Preset("cublas", scaling=Scaling.NVFP4, sets={"scale-layout": "swizzled"}),
    Preset(
        "torchao",
        scaling=Scaling.NVFP4,
        sets={"scale-layout": "dense", "outputs": "rowwise"},
        version="0.18.0",
    ),
    Preset("flax", scaling=Scaling.TENSOR, sets={}, version="0.12.8"),
    Preset(
        "compressed-tensors",
        scaling=Scaling.MX,
        sets=_DENSE | {"algo": "even"},
        by_width={4: {"zero-sign": "below-zero"}, 8: {"algo": "even-1"}},
        version="0.21",
    ),
    Preset("compressed-tensors", scaling=Scaling.NVFP4, sets=_NVFP4_WEIGHTS, version="0.21"),
    Preset(
        "compressed-tensors", scaling=Scaling.TILED, sets={"scale-dtype": "input"}, version="0.21"
    ),
    Preset(
        "modelopt",
        scaling=Scaling.MX,
        sets=_DENSE | {"dtype": "e2m1", "algo": "log2-ceil"},
        by_width={4: {"round": "ties-zero", "zero-sign": "up-to-zero"}},
        version="0.49",
    ),
    Preset("modelopt", scaling=Scaling.NVFP4, sets=_NVFP4_WEIGHTS, version="0.49"),
    Preset(
        "ggml",
        scaling=Scaling.MX,
        sets=_DENSE | {"dtype": "e2m1", "algo": "log2-floor", "round": "ties-zero"},
        version="gguf 0.19",
    ),
    *(
        Preset(name, scaling=scaling, sets=_DENSE | _UNSIGNED_ZERO | own, version=_QUARK)
        for name in ("quark", "quark-f2f")
        for scaling, own in (
            (Scaling.MX, {"dtype": "e2m1", "algo": "even"}),
            (Scaling.NVFP4, {"outputs": "rowwise"}),
        )
    ),
    *(
        Preset(
            name,
            scaling=Scaling.TILED,
            sets={"tile": "1x0", "scale-dtype": dtype},
            by_width=dict.fromkeys((4, 6), _UNSIGNED_ZERO | {"arithmetic": "quark-fp32"}),
            version=_QUARK,
        )
        for name, dtype in (("quark", "input"), ("quark-f2f", "fp32"), ("quark-float32", "fp32"))
    ),
    *(
        Preset(
            name,
            scaling=Scaling.TILED,
            sets={"dtype": "e2m1", "tile": "1x16"} | _UNSIGNED_ZERO,
            version=_QUARK,
        )
        for name in ("quark-amdfp4", "quark-amdfp4-global")
    ),
    Preset(
        "torchao-rceil",
        scaling=Scaling.MX,
        sets={"algo": "rceil", "scale-layout": "swizzled"},
        version="0.18.0",
    ),
    Preset("torchao", scaling=Scaling.TILED, sets={"tile": "1x0"}, version="0.18.0"),
    Preset(
        "mlx",
        scaling=Scaling.MX,
        sets=_DENSE | {"algo": "rceil"},
        by_width={4: {"zero-sign": "below-zero"}},
        version=_MLX,
    ),
    Preset("mlx", scaling=Scaling.NVFP4, sets=_NVFP4_WEIGHTS | {"amax": "none"}, version=_MLX),
    Preset(
        "comfyui",
        scaling=Scaling.MX,
        sets={"algo": "log2-ceil", "scale-layout": "swizzled"},
        version=_COMFY,
    ),
    Preset("comfyui", scaling=Scaling.NVFP4, sets=_COMFY_NVFP4, version=_COMFY),
    Preset("comfyui", scaling=Scaling.TILED, sets={"tile": "0x0"}, version=_COMFY),
    Preset("comfyui-quants", scaling=Scaling.NVFP4, sets=_COMFY_NVFP4, version="55f0a26"),
)


def _check_names() -> None:
    for convention in CONVENTIONS:
        known = {preset.name for preset in PRESETS if preset.scaling in convention.scalings}
        for name in set(convention.presets) - known:
            raise LookupError(f"the convention '{convention}' names an unknown preset, '{name}'")


_check_names()


def presets_of(scaling: Scaling) -> tuple[Preset, ...]:
    return tuple(preset for preset in PRESETS if preset.scaling is scaling)
