"""The tables as a JSON Schema. Small types are inlined; recursive ones, and large ones that recur, go to `$defs`."""

from __future__ import annotations

import math
import re
import unicodedata
from hashlib import blake2b
from typing import TYPE_CHECKING

from reach_proxy.protocols.xml.document import local_name
from reach_proxy.protocols.xml.identity import with_identities
from reach_proxy.protocols.xml.model import (
    ANY,
    ATTRIBUTES,
    NAMES,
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
    Wildcard,
    free_key,
)
from reach_proxy.protocols.xml.survey import PORTABLE_KEY, SMALL, Survey
from reach_proxy.protocols.xml.ties import Forms, at_root, is_kind, ties_of
from reach_proxy.values import JsonObject, fold, shorten

if TYPE_CHECKING:
    from reach_proxy.protocols.xml.xsd import Schemas

_LONGEST_DESCRIPTION = 600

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
    if PORTABLE_KEY.fullmatch(key):
        return key
    plain = "".join(each for each in unicodedata.normalize("NFKD", key) if not unicodedata.combining(each))
    kept = re.sub(r"[^A-Za-z0-9_]", "", plain)[:57] or "field"
    return f"{kept}_{blake2b(key.encode(), digest_size=3).hexdigest()}"


def schema_of(root: Field, schemas: Schemas) -> JsonObject:
    """Of an element's content as an object: what is no object itself stands under `value`."""
    survey = Survey()
    survey.explore(root.type, schemas)
    builder = _Builder(survey, is_for_tool=True)
    if isinstance(root.type, Complex):
        if root.nillable and root.type.attributes:
            survey.nillable.add(root.type)
        content = builder.object(root.type, is_nillable_root=root.nillable)
        schema = at_root(with_identities(content, root, survey.is_listed))
    elif isinstance(root.type, Open):
        schema = {"type": "object", "properties": {}, "additionalProperties": True, **root.type.schema}
    else:
        schema = {"type": "object", "properties": {VALUE: builder.field(root)}, "required": [VALUE]}
    return schema | {"$defs": builder.definitions} if builder.definitions else schema


def own_schema(type_: Complex) -> JsonObject:
    """Of one object of exactly this type. The objects inside it may be anything."""
    survey = Survey()
    survey.nillable.add(type_)
    return _Builder(survey, is_for_tool=False).object(type_)


class _Builder:
    def __init__(self, survey: Survey, *, is_for_tool: bool) -> None:
        self.definitions: JsonObject = {}
        self._survey = survey
        self._is_for_tool = is_for_tool
        self._names: dict[Type, str] = {}

    def object(self, type_: Complex, *, is_nillable_root: bool = False) -> JsonObject:
        variants = self._survey.variants.get(type_, [type_])
        forms = self._forms(variants)
        properties = self._properties(variants, forms)
        required = self._required(type_)
        schema: JsonObject = {"type": "object"}
        notes = [shorten(type_.description, _LONGEST_DESCRIPTION), *(f"Give {rule}." for rule in type_.content.rules)]
        if self._is_for_tool and type_.derived:
            properties = _kinds(type_) | properties
            required += [TYPE] if type_.abstract else []
            if len(variants) == 1:
                schema["additionalProperties"] = True
                notes.append(f"Each {TYPE} has further fields of its own.")
        if is_nillable_root and not required:
            properties[NIL] = _EXTRAS[NIL]
        if description := " ".join(filter(None, notes)):
            schema["description"] = description
        schema |= {"properties": properties, "required": required} if required else {"properties": properties}
        if not self._is_for_tool:
            return schema
        is_portable = all(map(PORTABLE_KEY.fullmatch, properties))
        schema = schema | ties_of(type_, variants, forms, schema) if is_portable else _with_portable_keys(schema)
        return _with_rules(schema, self._needs_by_kind(type_))

    def _required(self, type_: Complex) -> list[str]:
        attributes = list(type_.required_attributes)
        if self._is_for_tool and type_ in self._survey.nillable and (type_.attributes or type_.any_attribute):
            # With `_nil` it has its attributes and no content.
            return attributes
        content = [key for key, (least, _) in type_.content.bounds.items() if least]
        if type_.text and not _may_be_empty(type_.text) and type_ not in self._survey.nillable:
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
            for key, schema in self._extras(each, variants[0] in self._survey.nillable).items():
                if schema not in schemas.setdefault(key, []):
                    schemas[key].append(schema)
        properties = {key: _any_of(known) for key, known in schemas.items()}
        for key in forms.keys() - {field.key for field in variants[0].fields}:
            owners = ", ".join(local_name(each.name or "") for _, kinds in forms[key] for each in kinds)
            words = f"For {TYPE} {shorten(owners, 100)}. {properties[key].get('description', '')}"
            properties[key] = properties[key] | {"description": words.rstrip()}
        return properties

    def _reserved(self, type_: Complex, nillable: bool) -> JsonObject:
        needed = {
            ANY: type_.wildcard,
            ATTRIBUTES: type_.any_attribute,
            ORDER: type_.interleaves,
            TEXT: type_.mixed,
            NIL: nillable and (type_.attributes or type_.any_attribute or type_.derived or not self._is_for_tool),
        }
        return {key: _EXTRAS[key] for key, is_needed in needed.items() if is_needed}

    def _extras(self, type_: Complex, nillable: bool) -> JsonObject:
        extras = self._reserved(type_, nillable)
        if type_.wildcard:
            extras[ANY] = self._wildcard(type_, type_.wildcard)
        if type_.text:
            return {VALUE: self._type(type_.text)} | extras
        return {VALUE: {"type": "string"}} | extras if type_.mixed and VALUE not in type_.content.bounds else extras

    def _wildcard(self, type_: Complex, wildcard: Wildcard) -> JsonObject:
        """It stays open even if it is strict: the target may know of declarations that its schema does not import."""
        least, most = type_.content.bounds.get(ANY, (0, math.inf))
        schema = _EXTRAS[ANY] | ({"minProperties": 1} if least else {})
        if not self._is_for_tool:
            return schema
        if offered := {field.key: self.field(field) for field in self._survey.offered.get(type_, ())}:
            if most > 1:
                offered = {key: {"anyOf": [one, {"type": "array", "items": one}]} for key, one in offered.items()}
            words = "Further elements that the schema declares globally, such as these; by name or as {namespace}name."
            properties = _with_namesakes(offered, {ORDER: _EXTRAS[ORDER], NAMES: {"type": "object"}})
            schema |= {"description": words, "properties": properties, "additionalProperties": True}
            if most < len(offered):
                schema |= {"if": _keys_match("^[^_]"), "then": {"maxProperties": int(most)}}
        elif wildcard.needs_namespace:
            words = "Further elements, as {namespace}name."
            schema |= {"description": words, "if": _keys_match("^[{_]"), "else": {"required": [NAMES]}}
        return schema

    def field(self, field: Field) -> JsonObject:
        schema = with_identities(self._type(field.type), field, self._survey.is_listed)
        if field.default is not None and field.parse:
            value = field.parse(field.default)
            schema = schema | ({"enum": [value]} if field.is_fixed else {"default": value})
        if field.nillable and not (isinstance(field.type, Complex) and field.type.required_attributes):
            schema = _or_null(schema)
        if field.most > 1:
            schema = {"type": "array", "items": schema}
            schema |= {"minItems": field.least} if field.least else {}
            schema |= {"maxItems": int(field.most)} if field.most < math.inf else {}
        words = dict.fromkeys(filter(None, (field.description, schema.get("description"))))
        return schema | {"description": shorten(" ".join(words), _LONGEST_DESCRIPTION)} if words else schema

    def _type(self, type_: Type, depth: int = 0) -> JsonObject:
        if isinstance(type_, Array):
            schema = self._type(type_.item, depth + 1) if depth < SMALL else {}
            schema = _or_null(schema) if type_.is_item_nillable else schema
            for _ in range(type_.dimensions):
                schema = {"type": "array", "items": schema}
            return schema
        if isinstance(type_, Complex) and not self._is_for_tool:
            return {"type": "object"}
        if isinstance(type_, Open) or self._survey.is_inlined(type_):
            return self._inline(type_)
        if type_ not in self._names:
            self._names[type_] = name = free_key(portable_key(local_name(type_.name or "Type")), self.definitions)
            self.definitions[name] = {}
            self.definitions[name] = self._inline(type_)
        return {"$ref": f"#/$defs/{self._names[type_]}"}

    def _outline(self, type_: Complex) -> JsonObject:
        """Of a type for which there is no room: open, with just the fields of one way to satisfy it."""
        rules = " ".join(f"Give {rule}." for rule in type_.content.rules if not rule.may_be_empty)
        words = f"A {local_name(type_.name or 'structure')}; too large to list. {shorten(rules, _LONGEST_DESCRIPTION)}"
        schema: JsonObject = {"type": "object", "description": words.rstrip()}
        listed = (each for each in type_.fields if self._survey.is_listed(type_, each))
        properties = {each.key: self._outlined(each, type_) for each in listed}
        if type_.text and not _may_be_empty(type_.text):
            properties[VALUE] = self._type(type_.text)
        required = [key for key in self._required(type_) if key in properties]
        is_nillable = type_ in self._survey.nillable
        reserved = self._reserved(type_, is_nillable) | _kinds(type_)
        if type_.abstract and type_.derived:
            properties |= _kinds(type_)
            required.append(TYPE)
        if not properties:
            return schema
        if len(properties) > len(required):
            schema["minProperties"] = len(required) + 1 if is_nillable else len(properties)
        schema |= {"properties": _with_namesakes(properties, reserved), "required": required}
        return _with_rules(schema | {"additionalProperties": True}, self._needs_by_kind(type_))

    def _outlined(self, field: Field, owner: Complex) -> JsonObject:
        """A derived type may restrict a list to one element, and no variant is there to say so."""
        schema = self.field(field)
        return {"anyOf": [schema, schema["items"]]} if field.most > 1 and owner.derived else schema

    def _needs_by_kind(self, type_: Complex) -> list[JsonObject]:
        """What each derived type requires, where there is no room for all its fields."""
        rules, inherited, is_nillable = [], self._required(type_), type_ in self._survey.nillable
        for kind, fields in self._survey.needs.get(type_, {}).items():
            required = [key for key in self._required(kind) if key not in inherited and PORTABLE_KEY.fullmatch(key)]
            if not required and not fields:
                continue
            reserved = self._reserved(kind, is_nillable)
            properties = _with_namesakes({each.key: self.field(each) for each in fields}, reserved)
            needs: JsonObject = {"properties": properties, "required": required}
            if is_nillable:
                needs = {"if": {"required": [NIL]}, "else": needs}
            rules.append({"if": is_kind(type_, [kind]), "then": needs})
        return rules

    def _inline(self, type_: Simple | Complex | Open) -> JsonObject:
        if not isinstance(type_, Complex):
            return type_.schema
        return self.object(type_) if type_ in self._survey.variants else self._outline(type_)


def _may_be_empty(type_: Simple) -> bool:
    is_text = type_.schema.get("type") == "string" and "enum" not in type_.schema
    return bool(type_.item) or (is_text and not type_.spelling and not {"minLength", "pattern"} & type_.schema.keys())


def _kinds(type_: Complex) -> JsonObject:
    return {TYPE: {"type": "string", "enum": list(type_.derived)}} if type_.derived else {}


def _keys_match(pattern: str) -> JsonObject:
    return {"propertyNames": {"pattern": pattern}}


def _with_namesakes(properties: JsonObject, reserved: JsonObject) -> JsonObject:
    """In an open object that lists `order` alone, `_order` would be taken for a misspelling of it."""
    folded = set(map(fold, properties))
    return properties | {key: schema for key, schema in reserved.items() if fold(key) in folded}


def _with_rules(schema: JsonObject, rules: list[JsonObject]) -> JsonObject:
    return schema | {"allOf": [*schema.get("allOf", ()), *rules]} if rules else schema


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
    """Lists a name that vendors refuse under another. Either is taken."""
    properties = schema["properties"]
    for key in [key for key in properties if not PORTABLE_KEY.fullmatch(key)]:
        own, is_required = properties.pop(key), key in schema.get("required", ())
        if is_required:
            schema["required"].remove(key)
            schema = _with_rules(schema, [{"if": {"required": [key]}, "else": {"required": [portable_key(key)]}}])
        words = f"{key}{' (required)' if is_required else ''}. {own.get('description', '')}"
        properties[portable_key(key)] = own | {"description": words.rstrip()}
        schema.setdefault("patternProperties", {})[f"^{key.replace('.', '[.]')}$"] = {}
    return schema
