"""The settings of plain-language routing."""

from __future__ import annotations

from datetime import date
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, AliasChoices, Field, model_validator

from reach_proxy.config.fields import FilePath, HttpUrl, Many, Milliseconds, Model, Secret
from reach_proxy.config.problems import Mistake, require_extra

_ADDRESS = AliasChoices("address", "base_url", "url", "endpoint")
_NAME = AliasChoices("name", "model")


def _phrase(value: str) -> str:
    if not any(map(str.isalnum, value)):
        raise ValueError("should hold a word")
    return value


Phrase = Annotated[str, AfterValidator(_phrase)]


class LanguageMatch(Model):
    """The keys of a route's `match` that serve plain-language requests."""

    keywords: Many[Phrase] = ()
    """Words or phrases that choose the route outright; the longest wins."""
    examples: Many[str] = ()
    """Requests as users would put them. `{name}` shows where a param stands."""
    avoid: Many[Phrase] = ()
    """What the route is not for. A request that speaks of it matches no keyword and scores far lower."""
    bias: Annotated[float, Field(ge=-1, le=10)] = 0
    """Raises or lowers the route's similarity: 0.2 is a fifth more."""
    since: date | None = None
    """When the route was added. Its similarity starts a fifth lower and is whole after a week."""


class AskSettings(Model):
    """How plain-language requests are understood."""

    threshold: Annotated[float, Field(ge=0)] = 0.48
    """Similarity chooses a route when its score plus its lead over the next reaches this."""
    session_ttl_ms: Milliseconds = 1_800_000
    """How long a session is remembered after its last turn."""
    timezone: ZoneInfo | None = None
    """The zone in which words such as "today" are read. Default: the machine's."""


class ChatModel(Model):
    """An OpenAI-compatible chat endpoint."""

    address: HttpUrl = Field(validation_alias=_ADDRESS)
    """The base URL, such as `http://127.0.0.1:8000/v1`."""
    name: str = Field("default", validation_alias=_NAME)
    """The model's name at that endpoint."""
    api_key: Secret | None = None
    """Sent as the bearer token."""
    timeout_ms: Milliseconds = 5000
    """The longest wait for an answer. It is also held to half of the call's budget."""


class EncoderSettings(Model):
    """A sentence encoder: ONNX from a hub or a folder, or an endpoint. Text by itself is a hub name or a folder."""

    name: str | None = Field(None, validation_alias=_NAME)
    """Its name on the Hugging Face hub, or at `address`."""
    path: FilePath | None = None
    """A folder with `tokenizer.json`, and `model.onnx` or `onnx/model.onnx`."""
    address: HttpUrl | None = Field(None, validation_alias=_ADDRESS)
    """The base URL of an OpenAI-compatible embeddings endpoint."""
    api_key: Secret | None = None
    """Sent to `address` as the bearer token."""
    timeout_ms: Milliseconds = 1000
    """The longest wait for a request's vector, after which it is ranked without one."""
    language: Literal["english", "multilingual"] | None = None
    """An English encoder scores only Latin script. Default: found by trying it on a few sentences."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        if not isinstance(data, str):
            return data
        is_path = data.startswith((".", "/", "~")) or data.count("/") != 1
        return {"path" if is_path else "name": data}

    @model_validator(mode="after")
    def _is_usable(self) -> EncoderSettings:
        if bool(self.path) == bool(self.name or self.address):
            raise ValueError("takes either a 'path', or a 'name' on the hub or at an 'address'")
        if self.path and not (self.path / "tokenizer.json").is_file():
            raise ValueError(f"there is no tokenizer.json in {self.path}")
        try:
            require_extra("semantic", "numpy" if self.address else "onnxruntime")
        except Mistake as mistake:
            raise ValueError(str(mistake)) from None
        return self


class LanguageKeys(Model):
    """Its keys at the top level."""

    ask: AskSettings = Field(default_factory=AskSettings)
    """Plain-language requests."""
    encoder: EncoderSettings | None = None
    """Adds meaning to the similarity of words. It needs the `semantic` extra."""
    model: ChatModel | None = None
    """Asked when rules and similarity are unsure, or a required param is still missing."""
