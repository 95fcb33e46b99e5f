"""The tables as a JSON Schema. Small types are inlined; recursive ones, and large ones that recur, go to `$defs`."""

from __future__ import annotations

import math
import re
import unicodedata
from collections import Counter, deque
from hashlib import blake2b
from typing import TYPE_CHECKING

from reach_proxy.protocols.xml.document import local_name
from reach_proxy.protocols.xml.model import (
    ANY,
    ATTRIBUTES,
    NIL,
    ORDER,
    TEXT,
    TYPE,
    VALUE,
    Array,
    Complex,
    Field,
    Open,
    Simple,
    Type,
    free_key,
)
from reach_proxy.protocols.xml.ties import Forms, at_root, ties_of
from reach_proxy.values import JsonObject, shorten

if TYPE_CHECKING:
    from reach_proxy.protocols.xml.xsd import Schemas

MAX_FIELDS = 800
"""Types beyond this many fields, nearest first, are shown as open objects. The writer still checks them."""
_SMALL = 12
_LONGEST_DESCRIPTION = 600

_PORTABLE_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_TEXTS = {"type": "array", "items": {"type": "string"}}
_EXTRAS: dict[str, JsonObject] = {
    ANY: {"type": "object", "description": "Further elements, by name or as {namespace}name."},
    ATTRIBUTES: {"type": "object", "description": "Further attributes, by name."},
    ORDER: {**_TEXTS, "description": "Only if order matters: the key of each element, in turn."},
    TEXT: {**_TEXTS, "description": "The text before, between and after the elements."},
    NIL: {"type": "boolean", "description": "True sends the attributes with no content (nil)."},
}


def portable_key(key: str) -> str:
    """A spelling that the model vendors accept as the name of a property."""
    if _PORTABLE_KEY.fullmatch(key):
        return key
    plain = "".join(each for each in unicodedata.normalize("NFKD", key) if not unicodedata.combining(each))
    kept = re.sub(r"[^A-Za-z0-9_]", "", plain)[:57] or "field"
    return f"{kept}_{blake2b(key.encode(), digest_size=3).hexdigest()}"


def schema_of(root: Field, schemas: Schemas) -> JsonObject:
    """Of an element's content as an object: what is no object itself stands under `value`."""
    builder = _Builder(schemas)
    builder.survey(root.type)
    if isinstance(root.type, Complex):
        if root.nillable and root.type.attributes:
            builder.nillable.add(root.type)
        schema = at_root(builder.object(root.type, is_nillable_root=root.nillable))
    elif isinstance(root.type, Open):
        schema = {"type": "object", "properties": {}, "additionalProperties": True, **root.type.schema}
    else:
        schema = {"type": "object", "properties": {VALUE: builder.field(root)}, "required": [VALUE]}
    return schema | {"$defs": builder.definitions} if builder.definitions else schema


def own_schema(type_: Complex) -> JsonObject:
    """Of one object of exactly this type. The objects inside it may be anything."""
    builder = _Builder(None)
    builder.nillable.add(type_)
    return builder.object(type_)


def _innermost(type_: Type) -> Type:
    arrays = set()
    while isinstance(type_, Array) and type_ not in arrays:
        arrays.add(type_)
        type_ = type_.item
    return type_


class _Builder:
    def __init__(self, schemas: Schemas | None) -> None:
        self.definitions: JsonObject = {}
        self.nillable: set[Type] = set()
        self._schemas = schemas
        self._variants: dict[Complex, list[Complex]] = {}
        """Each type that is described, with those of its derived types that are."""
        self._uses: Counter[Type] = Counter()
        self._sizes: dict[Type, float] = {}
        self._names: dict[Type, str] = {}

    def survey(self, root: Type) -> None:
        room, pending = MAX_FIELDS, deque([_innermost(root)])
        self._uses[pending[0]] += 1
        while pending:
            type_ = pending.popleft()
            if not isinstance(type_, Complex) or (self._variants and len(type_.fields) > room):
                continue
            self._variants[type_] = variants = self._variants_within(type_, room)
            distinct = {(field.key, field.type): field for each in variants for field in each.fields}
            room -= len(distinct)
            meanings = Counter(key for key, _ in distinct)
            for field in distinct.values():
                inner = _innermost(field.type)
                if not self._uses[inner]:
                    pending.append(inner)
                # A key whose type depends on `_type` is stated once among the properties and once in a rule.
                self._uses[inner] += 1 + (meanings[field.key] > 1)
                if field.nillable:
                    self.nillable.add(inner)

    def _variants_within(self, type_: Complex, room: int) -> list[Complex]:
        variants, keys = [type_], set()
        for name in type_.derived.values():
            if self._schemas and isinstance(each := self._schemas.type(name), Complex) and each is not type_:
                variants.append(each)
                keys |= {(field.key, field.type) for field in each.fields}
                if len(keys) > room:
                    return [type_]
        return variants

    def object(self, type_: Complex, *, is_nillable_root: bool = False) -> JsonObject:
        variants = self._variants.get(type_, [type_])
        forms = self._forms(variants)
        properties = self._properties(variants, forms)
        required = self._required(type_)
        if type_.content.bounds.get(ANY, (0, 0))[0]:
            properties[ANY] = properties[ANY] | {"minProperties": 1}
        schema: JsonObject = {"type": "object"}
        notes = [shorten(type_.description, _LONGEST_DESCRIPTION), *(f"Give {rule}." for rule in type_.content.rules)]
        if self._schemas and type_.derived:
            properties = {TYPE: {"type": "string", "enum": list(type_.derived)}} | properties
            required += [TYPE] if type_.abstract else []
            if len(variants) == 1:
                schema["additionalProperties"] = True
                notes.append(f"Each {TYPE} has further fields of its own.")
        if is_nillable_root and not required:
            properties[NIL] = _EXTRAS[NIL]
        if description := " ".join(filter(None, notes)):
            schema["description"] = description
        schema |= {"properties": properties, "required": required} if required else {"properties": properties}
        if not self._schemas:
            return schema
        if all(map(_PORTABLE_KEY.fullmatch, properties)):
            return schema | ties_of(type_, variants, forms, schema)
        return _with_portable_keys(schema)

    def _required(self, type_: Complex) -> list[str]:
        attributes = [field.key for field in type_.attributes.values() if field.least]
        if self._schemas and type_ in self.nillable and (type_.attributes or type_.any_attribute):
            # With `_nil` it has its attributes and no content.
            return attributes
        content = [key for key, (least, _) in type_.content.bounds.items() if least]
        if type_.text and not _may_be_empty(type_.text) and type_ not in self.nillable:
            content.append(VALUE)
        return content + attributes

    def _forms(self, variants: list[Complex]) -> Forms:
        found: dict[str, dict[object, tuple[JsonObject, list[Complex]]]] = {}
        for each in variants:
            for field in each.fields:
                known, form = found.setdefault(field.key, {}), (field.type, field.most > 1, field.nillable)
                if form not in known:
                    known[form] = self.field(field), []
                known[form][1].append(each)
        return {key: list(known.values()) for key, known in found.items()}

    def _properties(self, variants: list[Complex], forms: Forms) -> JsonObject:
        schemas = {key: [schema for schema, _ in known] for key, known in forms.items()}
        for each in variants:
            for key, schema in self._extras(each, variants[0] in self.nillable).items():
                if schema not in schemas.setdefault(key, []):
                    schemas[key].append(schema)
        properties = {key: _any_of(known) for key, known in schemas.items()}
        for key in forms.keys() - {field.key for field in variants[0].fields}:
            owners = ", ".join(local_name(each.name or "") for _, kinds in forms[key] for each in kinds)
            words = f"For {TYPE} {shorten(owners, 100)}. {properties[key].get('description', '')}"
            properties[key] = properties[key] | {"description": words.rstrip()}
        return properties

    def _extras(self, type_: Complex, nillable: bool) -> JsonObject:
        needed = {
            ANY: type_.wildcard is not None,
            ATTRIBUTES: type_.any_attribute,
            ORDER: type_.interleaves,
            TEXT: type_.mixed,
            NIL: nillable and (type_.attributes or type_.any_attribute or type_.derived or not self._schemas),
        }
        extras = {key: _EXTRAS[key] for key, is_needed in needed.items() if is_needed}
        if type_.text:
            return {VALUE: self._type(type_.text)} | extras
        return {VALUE: {"type": "string"}} | extras if type_.mixed and VALUE not in type_.content.bounds else extras

    def field(self, field: Field) -> JsonObject:
        schema = self._type(field.type)
        if field.default is not None and field.parse:
            value = field.parse(field.default)
            schema = schema | ({"enum": [value]} if field.is_fixed else {"default": value})
        if field.nillable:
            schema = _or_null(schema)
        if field.most > 1:
            schema = {"type": "array", "items": schema}
            schema |= {"minItems": field.least} if field.least else {}
            schema |= {"maxItems": int(field.most)} if field.most < math.inf else {}
        words = dict.fromkeys(filter(None, (field.description, schema.get("description"))))
        return schema | {"description": shorten(" ".join(words), _LONGEST_DESCRIPTION)} if words else schema

    def _type(self, type_: Type, depth: int = 0) -> JsonObject:
        if isinstance(type_, Array):
            schema = _or_null(self._type(type_.item, depth + 1)) if depth < _SMALL else {}
            for _ in range(type_.dimensions):
                schema = {"type": "array", "items": schema}
            return schema
        if isinstance(type_, Complex) and type_ not in self._variants:
            return self._outline(type_) if self._schemas else {"type": "object"}
        if isinstance(type_, Open) or self._uses[type_] <= 1 or self._size(type_) <= _SMALL:
            return self._inline(type_)
        if type_ not in self._names:
            self._names[type_] = name = free_key(portable_key(local_name(type_.name or "Type")), self.definitions)
            self.definitions[name] = {}
            self.definitions[name] = self._inline(type_)
        return {"$ref": f"#/$defs/{self._names[type_]}"}

    def _outline(self, type_: Complex) -> JsonObject:
        """Of a type for which there is no room: open, with just the simple fields that it cannot do without."""
        schema = {"type": "object", "description": f"A {local_name(type_.name or 'structure')}; too large to list."}
        required = set(filter(_PORTABLE_KEY.fullmatch, self._required(type_)))
        needed = [each for each in type_.fields if each.key in required and each.most == 1][:_SMALL]
        simple = {each.key: self.field(each) for each in needed if isinstance(each.type, Simple)}
        listed = {"properties": simple, "required": list(simple), "additionalProperties": True}
        return schema | listed if simple else schema

    def _inline(self, type_: Simple | Complex | Open) -> JsonObject:
        return self.object(type_) if isinstance(type_, Complex) else type_.schema

    def _size(self, type_: Type) -> float:
        """Roughly the number of fields with everything inlined, which is infinite for a recursive type."""
        if isinstance(type_, Simple):
            return len(type_.schema.get("enum", ())) / 2
        if not isinstance(type_, Complex) or type_ not in self._variants:
            return 0
        if type_ not in self._sizes:
            self._sizes[type_] = math.inf
            inner = [_innermost(field.type) for each in self._variants[type_] for field in each.fields]
            self._sizes[type_] = len(inner) if len(inner) > _SMALL else len(inner) + sum(map(self._size, inner))
        return self._sizes[type_]


def _may_be_empty(type_: Simple) -> bool:
    is_text = type_.schema.get("type") == "string" and "enum" not in type_.schema
    return bool(type_.item) or (is_text and not type_.spelling and not {"minLength", "pattern"} & type_.schema.keys())


def _any_of(schemas: list[JsonObject]) -> JsonObject:
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}


def _or_null(schema: JsonObject) -> JsonObject:
    if "$ref" in schema:
        return {"anyOf": [schema, {"type": "null"}]}
    schema = dict(schema)
    if "type" in schema:
        schema["type"] = [schema["type"], "null"]
    elif "anyOf" in schema:
        schema["anyOf"] = [*schema["anyOf"], {"type": "null"}]
    if "enum" in schema:
        schema["enum"] = [*schema["enum"], None]
    return schema


def _with_portable_keys(schema: JsonObject) -> JsonObject:
    """Lists a name that vendors refuse under another. Either is taken, so only the writer can require it."""
    properties = schema["properties"]
    for key in [key for key in properties if not _PORTABLE_KEY.fullmatch(key)]:
        own, is_required = properties.pop(key), key in schema.get("required", ())
        if is_required:
            schema["required"].remove(key)
        words = f"{key}{' (required)' if is_required else ''}. {own.get('description', '')}"
        properties[portable_key(key)] = own | {"description": words.rstrip()}
        schema.setdefault("patternProperties", {})[f"^{key.replace('.', '[.]')}$"] = {}
    return schema
