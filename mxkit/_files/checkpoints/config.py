"""What a model's configuration says of how it was quantised."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mxkit._errors import MxkitError
from mxkit._files.limits import LONGEST_SAFETENSORS_HEADER
from mxkit._golden.tiles import ROW, WHOLE, Tile
from mxkit._wording import printable

_FILES = ("config.json", "hf_quant_config.json")
_BLOCKS_BY_ALGORITHM = {"nvfp4": (4, 16), "mxfp4": (4, 32), "mxfp8": (8, 32)}


@dataclass
class Config:
    """A model may mix several schemes. Where a list is empty, the shapes alone decide."""

    model_type: str = ""
    method: str = ""
    blocks: list[tuple[int, int]] = field(default_factory=list)
    """The bits of an element, and the elements of a block."""
    tiles: list[Tile] = field(default_factory=list)


def _size(value: object) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"{value!r} is no size")
    return value


def _tile(sizes: Any) -> Tile:
    if isinstance(sizes, str):
        return Tile.parse(sizes)
    if not isinstance(sizes, list) or len(sizes) != 2:
        raise ValueError(f"a tile has two sizes, not {json.dumps(sizes)[:40]}")
    return Tile(*map(_size, sizes))


def _object(holder: dict[str, Any], key: str) -> dict[str, Any]:
    found = holder.get(key) or {}
    if not isinstance(found, dict):
        raise ValueError(f"{key} is not an object")
    return found


def _add_group(config: Config, weights: dict[str, Any]) -> None:
    if weights.get("type") != "float":
        return
    if group := weights.get("group_size"):
        config.blocks.append((_size(weights.get("num_bits")), _size(group)))
        config.tiles.append(Tile(1, group))
    elif structure := weights.get("block_structure"):
        config.tiles.append(_tile(structure))
    elif strategy := weights.get("strategy"):
        config.tiles += {"channel": [ROW], "tensor": [WHOLE]}.get(strategy, [])


def _add(config: Config, section: dict[str, Any]) -> None:
    words = [
        str(section[key]).lower() for key in ("quant_method", "quant_algo") if section.get(key)
    ]
    config.method = " ".join(dict.fromkeys([*config.method.split(), *words]))
    config.blocks += [
        block for name, block in _BLOCKS_BY_ALGORITHM.items() if name in "".join(words)
    ]
    if sizes := section.get("weight_block_size"):
        config.tiles.append(_tile(sizes))
    for group in _object(section, "config_groups").values():
        # A group may be a preset's name for a list of targets.
        if isinstance(group, dict):
            _add_group(config, _object(group, "weights"))


def _sections(whole: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for holder in (whole, _object(whole, "text_config")):
        yield from (_object(holder, key) for key in ("quantization_config", "compression_config"))
        # Some models have a format's name there.
        if isinstance(holder.get("quantization"), dict):
            yield holder["quantization"]


def read_config(directory: Path) -> Config:
    config = Config()
    for path in (directory / name for name in _FILES if (directory / name).is_file()):
        try:
            if path.stat().st_size > LONGEST_SAFETENSORS_HEADER:
                raise ValueError(f"it is above the limit of {LONGEST_SAFETENSORS_HEADER} bytes")
            whole = json.loads(path.read_bytes())
            if not isinstance(whole, dict):
                raise ValueError("it is not an object")
            config.model_type = str(whole.get("model_type", config.model_type))
            for section in _sections(whole):
                _add(config, section)
        except (ValueError, RecursionError, TypeError) as error:
            raise MxkitError(
                f"{path} is not a model's configuration in JSON: {printable(str(error))}"
            ) from None
    return config
