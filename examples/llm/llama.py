"""A Llama-style model in NumPy, over the values that an export stands for."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import mxkit

Floats = NDArray[np.floating[Any]]
EMBEDDING, CLASSIFIER = "model.embed_tokens.weight", "lm_head.weight"
_PLAIN_LLAMA = {"model_type": "llama", "hidden_act": "silu", "rope_type": "default"}
_ABSENT = ("attention_bias", "mlp_bias", "rope_scaling", "rope_interleaved")


def _ends_in(settings: dict[str, Any]) -> set[int]:
    ends = settings.get("eos_token_id")
    return set() if ends is None else set(map(int, np.ravel(ends)))


def _generation_ends(path: Path) -> set[int]:
    try:
        return _ends_in(json.loads(path.read_bytes())) if path.exists() else set()
    except (ValueError, TypeError, AttributeError) as error:
        raise mxkit.MxkitError(f"{path}: {error}") from None


@dataclass(frozen=True)
class Config:
    layers: int
    heads: int
    head_size: int
    epsilon: float
    rope_theta: float
    vocabulary: int
    ends: list[int]
    """Each of these tokens ends a text."""

    @staticmethod
    def read(directory: Path) -> "Config":
        try:
            said = json.loads((directory / "config.json").read_bytes())
            said |= said.get("rope_parameters") or {}
            others = [key for key, usual in _PLAIN_LLAMA.items() if said.get(key, usual) != usual]
            for key in (*others, *filter(said.get, _ABSENT)):
                raise ValueError(f"this example runs plain Llama, not {key} = {said[key]!r}")
            if said["hidden_size"] % 32:
                raise ValueError("this example needs a hidden_size that is a multiple of 32")
            heads = said["num_attention_heads"]
            return Config(
                layers=said["num_hidden_layers"],
                heads=heads,
                head_size=said.get("head_dim") or said["hidden_size"] // heads,
                epsilon=said.get("rms_norm_eps", 1e-6),
                rope_theta=said.get("rope_theta", 1e4),
                vocabulary=said["vocab_size"],
                ends=sorted(
                    _ends_in(said) | _generation_ends(directory / "generation_config.json")
                ),
            )
        except KeyError as key:
            raise mxkit.MxkitError(f"{directory}/config.json lacks {key}") from None
        except (OSError, ValueError, TypeError) as error:
            raise mxkit.MxkitError(f"{directory}/config.json: {error}") from None

    def rotations(self, positions: int) -> Floats:
        """[positions, 2, half a head]: the cosines, then the sines."""
        speeds = self.rope_theta ** -(np.arange(0, self.head_size, 2) / self.head_size)
        angles = np.outer(np.arange(positions), speeds)
        return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


def values_of(blob: Path, entry: dict[str, Any]) -> Floats:
    """`entry` is one of an export's `tensors`."""
    if entry["scaling"]:
        return mxkit.dequantize(f"{blob}:{entry['name']}")
    stored = np.fromfile(blob, np.uint8, entry["bytes"], offset=entry["offset"])
    if entry["dtype"] == "bf16":
        return (stored.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return stored.view(np.float16 if entry["dtype"] == "fp16" else np.float32).astype(np.float32)


@dataclass(frozen=True)
class Llama:
    """It reads the whole text for each word, and so shares no bookkeeping with the C++."""

    config: Config
    weights: dict[str, Floats]

    def _normalized(self, x: Floats, name: str) -> Floats:
        mean_square = np.square(x).mean(axis=-1, keepdims=True)
        return np.asarray(x / np.sqrt(mean_square + self.config.epsilon) * self.weights[name])

    def _rotated(self, heads: Floats) -> Floats:
        cosines, sines = self.config.rotations(heads.shape[1]).swapaxes(0, 1)
        low, high = np.split(heads, 2, axis=-1)
        return np.concatenate([low * cosines - high * sines, high * cosines + low * sines], axis=-1)

    def _attention(self, x: Floats, layer: str) -> Floats:
        def heads(letter: str) -> Floats:
            flat = x @ self.weights[f"{layer}self_attn.{letter}_proj.weight"].T
            own = flat.reshape(len(x), -1, self.config.head_size).swapaxes(0, 1)
            return own.repeat(self.config.heads // len(own), axis=0)

        scores = self._rotated(heads("q")) @ self._rotated(heads("k")).swapaxes(1, 2)
        scores = np.where(np.tri(len(x), dtype=bool), scores * self.config.head_size**-0.5, -np.inf)
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed = (shares / shares.sum(axis=-1, keepdims=True)) @ heads("v")
        joined = mixed.swapaxes(0, 1).reshape(len(x), -1)
        return np.asarray(joined @ self.weights[f"{layer}self_attn.o_proj.weight"].T)

    def _feed_forward(self, x: Floats, layer: str) -> Floats:
        gate, up, down = (
            self.weights[f"{layer}mlp.{n}_proj.weight"].T for n in ("gate", "up", "down")
        )
        opened = x @ gate
        return np.asarray((opened * (1 + np.tanh(opened / 2)) / 2 * (x @ up)) @ down)

    def logits(self, tokens: list[int]) -> Floats:
        x = self.weights[EMBEDDING][tokens]
        for layer in (f"model.layers.{number}." for number in range(self.config.layers)):
            x = x + self._attention(self._normalized(x, f"{layer}input_layernorm.weight"), layer)
            normalized = self._normalized(x, f"{layer}post_attention_layernorm.weight")
            x = x + self._feed_forward(normalized, layer)
        classifier = self.weights.get(CLASSIFIER, self.weights[EMBEDDING])
        return classifier @ self._normalized(x[-1], "model.norm.weight")

    def generate(self, prompt: list[int], most: int) -> list[int]:
        made: list[int] = []
        while len(made) < most and set(made).isdisjoint(self.config.ends):
            made.append(int(self.logits(prompt + made).argmax()))
        return made
