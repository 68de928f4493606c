"""The table of presets. A convention's own entry names the presets that have it."""

from collections.abc import Callable
from dataclasses import dataclass

from mxkit._golden.choices import Entry, Scaling
from mxkit._golden.conventions import CONVENTIONS
from mxkit._golden.options import Given, normalized
from mxkit._golden.rules import DST_TYPE_MAX


@dataclass(frozen=True, kw_only=True)
class Preset(Entry):
    scaling: Scaling
    sets: dict[str, str]
    """Its options other than conventions."""
    version: str = ""
    """The releases that it stands for."""
    has_conventions: Callable[[Given], bool] = lambda given: True
    """Whether it does under the options that are given beside it."""

    def __post_init__(self) -> None:
        words = (f"{name} {value}" for name, value in self.options.items())
        object.__setattr__(
            self, "help", f"{self.version}: " * bool(self.version) + ", ".join(words)
        )

    @property
    def options(self) -> dict[str, str]:
        return self.sets | {
            each.option: each.name
            for each in CONVENTIONS
            if self.name in each.presets and self.scaling in each.scalings
        }

    def under(self, given: Given) -> dict[str, object]:
        """The given options, and its own where they say nothing."""
        return {**(self.options if self.has_conventions(given) else self.sets), **given}


def _ascend_flushes(given: Given) -> bool:
    rule = normalized(given.get("algo", ""))
    return rule != "cublas" and (rule != "dynamic-range" or DST_TYPE_MAX.within(given) in (6, 7))


_ASCEND = {"scale-layout": "interleaved", "nan-fill": "zero"}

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
)


def _check_names() -> None:
    for convention in CONVENTIONS:
        known = {preset.name for preset in PRESETS if preset.scaling in convention.scalings}
        for name in set(convention.presets) - known:
            raise LookupError(f"the convention '{convention}' names an unknown preset, '{name}'")


_check_names()


def presets_of(scaling: Scaling) -> tuple[Preset, ...]:
    return tuple(preset for preset in PRESETS if preset.scaling is scaling)
