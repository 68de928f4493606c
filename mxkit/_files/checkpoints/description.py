"""What a model says of itself: its configuration files, and its safetensors files' metadata."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from mxkit._errors import MxkitError
from mxkit._files.limits import read_json
from mxkit._files.stored import Stored
from mxkit._wording import printable

Json: TypeAlias = dict[str, Any]

_FILES = ("config.json", "hf_quant_config.json")


@contextmanager
def parsing(what: object) -> Iterator[None]:
    """For code that trusts JSON to have the structure that its producer gives it."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise MxkitError(
            f"{what} is not a model's configuration in JSON: {printable(str(error))}"
        ) from None


def object_at(holder: Mapping[str, Any], key: str) -> Json:
    found = holder.get(key) or {}
    if not isinstance(found, dict):
        raise ValueError(f"{key} is not an object")
    return found


@dataclass(frozen=True)
class Description:
    config: Json = field(default_factory=dict)
    """The settings under `text_config` override those at the top level."""
    quantization: Json = field(default_factory=dict)
    """Every section of the configuration that is about quantisation, merged."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    tensors: Mapping[str, Stored] = field(default_factory=dict)
    source: str = "its metadata"
    """Where `quantization` came from."""

    @property
    def model_type(self) -> str:
        return str(self.config.get("model_type", ""))

    @cached_property
    def method(self) -> str:
        return str(self.quantization.get("quant_method") or "").lower()

    def count(self, *keys: str) -> int:
        """The first of these that is a whole number, or 0."""
        return next((n for key in keys if type(n := self.config.get(key)) is int), 0)


def _quantization_of(whole: Json) -> Json:
    found: Json = {}
    for holder in (object_at(whole, "text_config"), whole):
        found |= object_at(holder, "compression_config") | object_at(holder, "quantization_config")
        # Some models have a format's name there.
        if isinstance(holder.get("quantization"), dict):
            found |= holder["quantization"]
    return found


def describe(directory: Path | None, tensors: Mapping[str, Stored]) -> Description:
    """`directory` holds the configuration files, if they belong to these tensors."""
    metadata: Json = {}
    for of_file in {id(each.metadata): each.metadata for each in tensors.values()}.values():
        metadata |= of_file
    config: Json = {}
    with parsing(source := "its metadata"):
        quantization = dict(json.loads(metadata.get("quantization_config", "{}")))
    for path in filter(Path.is_file, (directory / name for name in _FILES) if directory else ()):
        with parsing(path):
            whole = read_json(path)
            config = whole | object_at(whole, "text_config") | config
            if own := _quantization_of(whole):
                quantization, source = quantization | own, str(path)
    return Description(config, quantization, metadata, tensors, source)
