"""Python objects as JSON, with every digit of a `Decimal` kept."""

from __future__ import annotations

import json
from collections.abc import KeysView, Mapping, Sequence, ValuesView
from decimal import Decimal
from typing import Any

import msgspec
from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, to_jsonable_python

from reach_proxy.values import TooDeep


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, (Sequence, KeysView, ValuesView)):
        return list(value)
    try:
        # The many types that models hold, such as URLs, paths and addresses.
        return to_jsonable_python(value)
    except PydanticSerializationError:
        raise TypeError(f"a {type(value).__name__} has no form in JSON") from None


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode


def encode_object(value: Any) -> bytes:
    """Raises `ValueError` for what JSON cannot hold."""
    try:
        return _encode(value)
    except RecursionError:
        raise TooDeep from None
    except (TypeError, msgspec.MsgspecError) as error:
        raise ValueError(str(error)) from None


def check_finite(value: Any) -> None:
    """Raises `ValueError` for a NaN or an infinity anywhere in what `encode_object` has accepted."""
    plain = msgspec.to_builtins(value, enc_hook=_plain, builtin_types=(Decimal,), str_keys=True)
    json.dumps(plain, allow_nan=False, default=str)
