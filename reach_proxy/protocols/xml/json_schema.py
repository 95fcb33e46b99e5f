"""The tables as a JSON Schema. A type that is used more than once goes to `$defs`, so that no schema explodes."""

from __future__ import annotations

from collections import Counter

from reach_proxy.protocols.xml.document import local_name
from reach_proxy.protocols.xml.model import ANY, ORDER, TYPE, VALUE, Complex, Field, Simple, Type
from reach_proxy.values import JsonObject

_STRINGS = {"type": "array", "items": {"type": "string"}}


def schema_of(root: Complex) -> JsonObject:
    builder = _Builder(root)
    schema = builder.object(root)
    return schema | {"$defs": builder.definitions} if builder.definitions else schema


def _fields(type_: Complex) -> list[Field]:
    return [*type_.elements.values(), *type_.attributes.values()]


class _Builder:
    def __init__(self, root: Complex) -> None:
        self.definitions: JsonObject = {}
        self._names: dict[Complex, str] = {}
        self._uses: Counter[Complex] = Counter([root])
        pending = [root]
        while pending:
            type_ = pending.pop()
            for field in (field for each in (type_, *type_.derived.values()) for field in _fields(each)):
                if isinstance(field.type, Complex):
                    self._uses[field.type] += 1
                    pending += [field.type] if self._uses[field.type] == 1 else []

    def object(self, type_: Complex) -> JsonObject:
        properties: JsonObject = {}
        for each in (type_, *type_.derived.values()):
            properties |= {field.key: self._field(field) for field in _fields(each) if field.key not in properties}
            properties |= {VALUE: each.text.schema} if each.text else {}
            properties |= {
                key: _STRINGS for key, needed in ((ANY, each.has_wildcard), (ORDER, each.interleaves)) if needed
            }
        if type_.derived:
            properties[TYPE] = {"type": "string", "enum": list(type_.derived)}
        required = [field.key for field in _fields(type_) if field.required] + [TYPE] * (
            type_.abstract and TYPE in properties
        )
        return {"type": "object", "properties": properties} | ({"required": required} if required else {})

    def _field(self, field: Field) -> JsonObject:
        schema = self._type(field.type)
        if field.nillable:
            schema = {"anyOf": [schema, {"type": "null"}]}
        if field.repeats:
            schema = {"type": "array", "items": schema}
        return schema | {"description": field.description} if field.description else schema

    def _type(self, type_: Type) -> JsonObject:
        if isinstance(type_, Simple):
            return type_.schema
        if self._uses[type_] == 1:
            return self.object(type_)
        if type_ not in self._names:
            self._names[type_] = name = f"{local_name(type_.name or 'Type')}_{len(self._names)}"
            self.definitions[name] = self.object(type_)
        return {"$ref": f"#/$defs/{self._names[type_]}"}
