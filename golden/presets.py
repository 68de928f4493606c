"""The table of presets. A convention's own entry names the presets that have it."""

from dataclasses import dataclass

from mxkit._golden.choices import Entry, Scaling
from mxkit._golden.conventions import CONVENTIONS


@dataclass(frozen=True, kw_only=True)
class Preset(Entry):
    scaling: Scaling
    sets: dict[str, str]
    """Its options other than conventions."""

    def __post_init__(self) -> None:
        words = (f"{name} {value}" for name, value in self.options.items())
        object.__setattr__(self, "help", ", ".join(words))

    @property
    def options(self) -> dict[str, str]:
        return self.sets | {
            each.option: each.name
            for each in CONVENTIONS
            if self.name in each.presets and self.scaling in each.scalings
        }


_ASCEND = {"scale-layout": "interleaved", "nan-fill": "zero"}

PRESETS = (
    Preset("ocp", scaling=Scaling.MX, sets={"algo": "ocp"}),
    Preset("ascend", scaling=Scaling.MX, sets=_ASCEND),
    Preset("ascend-device", scaling=Scaling.MX, sets=_ASCEND),
    Preset("cublas", scaling=Scaling.MX, sets={"algo": "cublas", "scale-layout": "swizzled"}),
    Preset("torchao", scaling=Scaling.MX, sets={"scale-layout": "dense"}),
    Preset(
        "transformer-engine", scaling=Scaling.MX, sets={"algo": "rceil", "scale-layout": "dense"}
    ),
    Preset("transformer-engine", scaling=Scaling.NVFP4, sets={"scale-layout": "padded"}),
    Preset("cublas", scaling=Scaling.NVFP4, sets={"scale-layout": "swizzled"}),
    Preset("torchao", scaling=Scaling.NVFP4, sets={"scale-layout": "dense", "outputs": "rowwise"}),
)


def _check_names() -> None:
    for convention in CONVENTIONS:
        known = {preset.name for preset in PRESETS if preset.scaling in convention.scalings}
        for name in set(convention.presets) - known:
            raise LookupError(f"the convention '{convention}' names an unknown preset, '{name}'")


_check_names()


def presets_of(scaling: Scaling) -> tuple[Preset, ...]:
    return tuple(preset for preset in PRESETS if preset.scaling is scaling)
