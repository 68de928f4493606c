"""Between a prompt and a model's tokens."""

import json
import time
from pathlib import Path
from typing import Any, NoReturn

import mxkit


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def as_chat(model: Path, prompt: str) -> str | None:
    """The prompt as a user's turn in the model's own chat template. None if it has no template."""
    from jinja2 import TemplateError
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    settings, own_file = model / "tokenizer_config.json", model / "chat_template.jinja"
    try:
        said: dict[str, Any] = json.loads(settings.read_bytes()) if settings.exists() else {}
        template = own_file.read_text("utf-8") if own_file.exists() else said.get("chat_template")
        if isinstance(template, list):
            template = {each["name"]: each["template"] for each in template}["default"]
        if template is None:
            return None
        special = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in said.items()
            if name.endswith("_token") and token
        }
        engine = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        return engine.from_string(template).render(
            special,
            messages=[{"role": "user", "content": prompt}],
            add_generation_prompt=True,
            raise_exception=_refuse,
            strftime_now=time.strftime,
        )
    except (TemplateError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise mxkit.MxkitError(f"the chat template of {model} cannot be used: {error}") from None


class Words:
    """Without a tokenizer, each byte of the prompt is a token."""

    def __init__(self, model: Path, vocabulary: int) -> None:
        self._model, self._vocabulary, self._tokenizer = model, vocabulary, None
        if (path := model / "tokenizer.json").exists():
            from tokenizers import Tokenizer

            self._tokenizer = Tokenizer.from_file(str(path))
        elif as_chat(model, "") is not None:
            raise mxkit.MxkitError(f"{model} has a chat template, which needs its tokenizer.json")

    def encode(self, prompt: str) -> list[int]:
        if self._tokenizer is None:
            return [byte % self._vocabulary for byte in prompt.encode()]
        # A template writes its own special tokens.
        chat = as_chat(self._model, prompt)
        return list(self._tokenizer.encode(chat or prompt, add_special_tokens=chat is None).ids)

    def decode(self, tokens: list[int]) -> str:
        text = self._tokenizer.decode(tokens) if self._tokenizer else " ".join(map(str, tokens))
        return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
