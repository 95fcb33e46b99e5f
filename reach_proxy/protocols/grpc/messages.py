"""A protobuf message as a JSON value and as a JSON Schema.

It is protobuf's JSON mapping, except that fields keep their `.proto` names, 64-bit integers are numbers, and a field
that cannot be absent is always shown.
"""

from __future__ import annotations

import re
from base64 import b64encode
from collections import Counter
from typing import Any

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field

from reach_proxy.protocols.floats import from_double, from_single
from reach_proxy.values import Json, JsonObject, as_text, decode, encode

_BASE64 = re.compile(r"[A-Za-z0-9+/_-]*={0,2}")
_WRAPPERS = "google/protobuf/wrappers.proto"
_WELL_KNOWN: dict[str, JsonObject] = {
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Duration": {"type": "string", "description": "Seconds, such as 1.5s"},
    "google.protobuf.FieldMask": {"type": "string", "description": "Field names in lowerCamelCase, joined by commas"},
    "google.protobuf.Struct": {"type": "object"},
    "google.protobuf.ListValue": {"type": "array"},
    "google.protobuf.Value": {},
    "google.protobuf.Any": {"type": "object", "description": "The message's fields, and its type's URL as @type"},
}
_SCALARS: dict[int, JsonObject] = {
    Field.CPPTYPE_INT32: {"type": "integer", "minimum": -(2**31), "maximum": 2**31 - 1},
    Field.CPPTYPE_UINT32: {"type": "integer", "minimum": 0, "maximum": 2**32 - 1},
    Field.CPPTYPE_INT64: {"type": "integer"},
    Field.CPPTYPE_UINT64: {"type": "integer", "minimum": 0},
    Field.CPPTYPE_DOUBLE: {"type": "number"},
    Field.CPPTYPE_FLOAT: {"type": "number"},
    Field.CPPTYPE_BOOL: {"type": "boolean"},
    Field.CPPTYPE_STRING: {"type": "string"},
}


def is_object(descriptor: Any) -> bool:
    """False for the well-known types that JSON spells as text, a number or a list. At the top they go under `value`."""
    return bool(_WELL_KNOWN.get(descriptor.full_name, {"type": "object"}).get("type") == "object")


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def write(content: JsonObject, message: Any) -> bytes:
    """Raises `ValueError`."""
    descriptor, given = message.DESCRIPTOR, content
    if descriptor.file.name == _WRAPPERS or not is_object(descriptor):
        if "value" not in content:
            return b""
        content = content["value"]
    try:
        json_format.Parse(encode(content), message, descriptor_pool=descriptor.file.pool)
    except json_format.ParseError as error:
        raise ValueError(str(error).splitlines()[0].rstrip(".")) from error
    _check_base64(given, descriptor)
    if missing := message.FindInitializationErrors():
        raise ValueError(f"{', '.join(missing)} is required")
    return bytes(message.SerializeToString())


def _check_base64(content: JsonObject, descriptor: Any) -> None:
    """protobuf skips the characters that are not base64, and would send other bytes than were meant."""
    for name, held in content.items():
        field = descriptor.fields_by_name.get(name) or descriptor.fields_by_camelcase_name.get(name)
        if field is None or held is None or descriptor.full_name in _WELL_KNOWN:
            continue
        items = held if field.is_repeated else [held]
        if _is_map(field):
            field, items = field.message_type.fields_by_name["value"], held.values()
        kind = field.message_type
        is_bytes = field.type == Field.TYPE_BYTES or (kind and kind.name == "BytesValue")
        for item in items if is_bytes or kind else ():
            if isinstance(item, dict):
                _check_base64(item, kind)
            elif is_bytes and not _BASE64.fullmatch(item):
                raise ValueError(f"{name} must be in base64")


def read(message: Any) -> JsonObject:
    descriptor = message.DESCRIPTOR
    if descriptor.full_name in _WELL_KNOWN:
        try:
            value = decode(encode(json_format.MessageToDict(message, True, True, descriptor_pool=descriptor.file.pool)))
        except (TypeError, json_format.Error) as error:
            raise ValueError(str(error)) from error
        return value if is_object(descriptor) else {"value": value}
    return {
        field.name: _field(field, getattr(message, field.name))
        for field in descriptor.fields
        if not field.has_presence or message.HasField(field.name)
    }


def _field(field: Any, held: Any) -> Json:
    if not field.is_repeated:
        return _value(field, held)
    if _is_map(field):
        entry = field.message_type.fields_by_name["value"]
        return {as_text(key): _value(entry, held[key]) for key in sorted(held)}
    return [_value(field, item) for item in held]


def _value(field: Any, held: Any) -> Json:
    if kind := field.message_type:
        return read(held) if is_object(kind) and kind.file.name != _WRAPPERS else read(held)["value"]
    if field.enum_type:
        member = field.enum_type.values_by_number.get(held)
        return member.name if member else held
    if isinstance(held, float):
        return from_single(held) if field.type == Field.TYPE_FLOAT else from_double(held)
    return b64encode(held).decode() if isinstance(held, bytes) else held


def schema_of(descriptor: Any) -> JsonObject:
    """A message that is used more than once, or inside itself, goes under `$defs`."""
    uses = Counter[str]()
    kinds, waiting = {}, [descriptor]
    while waiting:
        kind = waiting.pop()
        uses[kind.full_name] += 1
        if uses[kind.full_name] == 1 and kind.full_name not in _WELL_KNOWN:
            kinds[kind.full_name] = kind
            waiting += [field.message_type for field in kind.fields if field.message_type]
    shared = {name for name, kind in kinds.items() if uses[name] > 1 and kind.file.name != _WRAPPERS}
    schema = _message_schema(descriptor, shared)
    if not is_object(descriptor):
        return {"type": "object", "properties": {"value": schema}}
    definitions = {name: _message_schema(kinds[name], shared) for name in sorted(shared)}
    return {**schema, "$defs": definitions} if shared else schema


def _message_schema(descriptor: Any, shared: set[str]) -> JsonObject:
    if descriptor.full_name in _WELL_KNOWN:
        return dict(_WELL_KNOWN[descriptor.full_name])
    properties = {field.name: _field_schema(field, shared) for field in descriptor.fields}
    for choice in descriptor.oneofs:
        names = [field.name for field in choice.fields]
        for name in names if len(names) > 1 else ():
            properties[name] = {**properties[name], "description": f"Give at most one of {', '.join(names)}"}
    required = [field.name for field in descriptor.fields if field.is_required]
    return {"type": "object", "properties": properties, **({"required": required} if required else {})}


def _field_schema(field: Any, shared: set[str]) -> JsonObject:
    if _is_map(field):
        entry = field.message_type.fields_by_name["value"]
        return {"type": "object", "additionalProperties": _value_schema(entry, shared)}
    schema = _value_schema(field, shared)
    return {"type": "array", "items": schema} if field.is_repeated else schema


def _value_schema(field: Any, shared: set[str]) -> JsonObject:
    if kind := field.message_type:
        if kind.file.name == _WRAPPERS:
            return _value_schema(kind.fields[0], shared)
        return {"$ref": f"#/$defs/{kind.full_name}"} if kind.full_name in shared else _message_schema(kind, shared)
    if field.enum_type:
        return {"type": "string", "enum": [member.name for member in field.enum_type.values]}
    if field.type == Field.TYPE_BYTES:
        return {"type": "string", "contentEncoding": "base64"}
    return dict(_SCALARS[field.cpp_type])
