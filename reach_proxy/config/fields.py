"""The base of all settings, and the field types that they share."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from yarl import URL

from reach_proxy.config.tree import Scalar, Section, as_json

T = TypeVar("T")


class Model(BaseModel):
    """A docstring under a field becomes its description in `reach schema` and in the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, data: Any) -> Any:
        if isinstance(data, Section):
            data.known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None or key not in cls.model_fields}


class Listener(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Rate(NamedTuple):
    calls: int
    seconds: float


def parse_listener(value: Any) -> Listener:
    host, colon, port = str(value).rpartition(":")
    if not (port.isascii() and port.isdigit()) or int(port) > 65535:
        raise ValueError("should be HOST:PORT, such as 127.0.0.1:8080")
    return Listener(host.strip("[]") or ("0.0.0.0" if colon else "127.0.0.1"), int(port))


def _parse_rate(value: Any) -> Rate:
    if isinstance(value, Rate):
        return value
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    pattern = r"([1-9][0-9]*)(?: */ *([1-9][0-9]*)? *(s|sec|second|m|min|minute|h|hour|d|day)s?)?"
    if not (match := re.fullmatch(pattern, str(value))):
        raise ValueError("should be calls per period, such as 10/s, 100/min, 50/10min or 1000/h")
    return Rate(int(match[1]), int(match[2] or 1) * units[(match[3] or "s")[0]])


def _beside_its_file(value: Any) -> Any:
    return value.folder / Path(value).expanduser() if isinstance(value, Scalar) else value


def is_url(location: str) -> bool:
    return location.startswith(("http://", "https://"))


def _location(value: Any) -> Any:
    return str(_beside_its_file(value)) if isinstance(value, (str, Path)) and not is_url(str(value)) else value


def _http_url(value: str) -> str:
    if not is_url(value) or not URL(value).host:
        raise ValueError("should be a URL that starts with http:// or https://")
    return value


def _one_line(value: str) -> str:
    if not value or re.search(r"[\x00-\x1f\x7f]", value):
        raise ValueError("should be one line of text, and not empty")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, (str, int, dict)) else value


Many = Annotated[tuple[T, ...], BeforeValidator(_listed)]
"""A list, or one item by itself."""
Milliseconds = Annotated[int, Field(gt=0, le=10**12)]
Count = Annotated[int, Field(gt=0)]
Secret = Annotated[str, AfterValidator(_one_line)]
FilePath = Annotated[Path, BeforeValidator(_beside_its_file)]
Location = Annotated[str, BeforeValidator(_location)]
"""A URL, or the path of a file."""
HttpUrl = Annotated[str, AfterValidator(_http_url)]
JsonValue = Annotated[Any, BeforeValidator(as_json)]
ListenOn = Annotated[Listener, PlainValidator(parse_listener), WithJsonSchema({"type": ["string", "integer"]})]
RateLimit = Annotated[Rate, PlainValidator(_parse_rate), WithJsonSchema({"type": ["string", "integer"]})]
