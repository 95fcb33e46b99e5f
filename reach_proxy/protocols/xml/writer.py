"""JSON → XML by the tables. Strict: each object is held to its own type, and nothing is left out unsaid."""

from __future__ import annotations

import re
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

from reach_proxy.mapping.params import Cleaned, ParamSchema
from reach_proxy.protocols.xml import dataset, encoded, wildcards
from reach_proxy.protocols.xml.content import allows, arrange
from reach_proxy.protocols.xml.document import XSI_NIL, XSI_TYPE, local_name
from reach_proxy.protocols.xml.json_schema import own_schema, portable_key
from reach_proxy.protocols.xml.markup import Markup, Unfit, escape, weave
from reach_proxy.protocols.xml.model import (
    ANY,
    ATTRIBUTES,
    DATASET,
    MAP,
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
)
from reach_proxy.protocols.xml.simple import spell
from reach_proxy.values import Json, JsonObject, shorten

if TYPE_CHECKING:
    from reach_proxy.protocols.xml.xsd import Schemas

_WORD = re.compile(r"\S+")


class Writer(Markup):
    """Writes one document. `encoding` is the namespace of the SOAP encoding, while that is in use."""

    def __init__(self, schemas: Schemas, encoding: str | None = None) -> None:
        super().__init__()
        self.schemas = schemas
        self.encoding = encoding

    def root(self, field: Field, content: Json, attributes: str = "") -> str:
        """The inverse of `Reader.root`."""
        if isinstance(field.type, Open):
            if isinstance(content, dict) and content.keys() == {VALUE} and not isinstance(content[VALUE], (dict, list)):
                content = content[VALUE]
            return self.element(field.tag, field.type, content, attributes)
        if isinstance(field.type, Complex):
            if content == {NIL: True} and field.nillable:
                return self.element(field.tag, field.type, None, attributes)
            return self._object(field.tag, field.type, content, attributes, is_typed=True)
        holder = Complex(None, elements={field.tag: Field(VALUE, field.tag, field.type, 1, 1, field.nillable)})
        return self.content(holder, self._checked(holder, content if isinstance(content, dict) else {VALUE: content}))

    def parts(self, type_: Complex, value: Json) -> str:
        """The elements of a type with no element round them."""
        return self.content(type_, self._checked(type_, value))

    def element(self, tag: str, type_: Type, value: Json, attributes: str = "") -> str:
        if value is None:
            if isinstance(type_, Complex) and type_.abstract:
                attributes += self.type_attribute(self._stand_in(type_))
            return self._nil(tag, attributes)
        if isinstance(type_, Simple):
            attributes += self.type_attribute(type_.name) if self.encoding else ""
            return self.wrap(tag, escape(self.text(type_, value)), attributes)
        if isinstance(type_, Complex):
            return self._object(tag, type_, value, attributes, is_typed=not self.encoding)
        if isinstance(type_, Array):
            return encoded.write_array(self, tag, type_, value)
        if type_ is DATASET:
            return self.wrap(tag, dataset.write(self, value))
        if self.encoding or type_ is MAP:
            return encoded.write_open(self, tag, type_, value)
        return wildcards.write(self, tag, value, is_typed_by_value=True)

    def typed(self, tag: str, type_: Type, value: Json) -> str:
        """An element that says which type it has."""
        if isinstance(type_, Complex):
            return self._object(tag, type_, value, "", is_typed=False)
        is_unsaid = isinstance(type_, Simple) and not self.encoding
        return self.element(tag, type_, value, self.type_attribute(type_.name) if is_unsaid else "")

    def type_attribute(self, name: str | None) -> str:
        return self.attribute(XSI_TYPE, self.name(name)) if name else ""

    def text(self, type_: Simple, value: Json) -> str:
        try:
            text = spell(type_, value)
        except ValueError as error:
            raise Unfit.because(str(error), value) from None
        return _WORD.sub(lambda word: self.checked_name(word[0]), text) if type_.holds_names else text

    def _object(self, tag: str, declared: Complex, value: Json, attributes: str, *, is_typed: bool) -> str:
        """`is_typed` says that the element's declaration tells the reader its type."""
        type_ = self._actual(declared, value)
        value = self._checked(type_, value)
        if type_ is not declared or not is_typed:
            attributes += self.type_attribute(type_.name)
        key = ""
        try:
            for field in type_.attributes.values():
                if (given := value.get(key := field.key)) is not None and isinstance(field.type, Simple):
                    attributes += self.attribute(field.tag, self.text(field.type, given))
            if others := value.get(key := ATTRIBUTES):
                attributes += wildcards.write_attributes(self, others, type_.attributes)
        except Unfit as unfit:
            raise unfit.under(key) from None
        if value.get(NIL):
            return self._nil(tag, attributes)
        return self.wrap(tag, self.content(type_, value), attributes)

    def _nil(self, tag: str, attributes: str) -> str:
        return self.wrap(tag, "", attributes + self.attribute(XSI_NIL, "true"))

    def _stand_in(self, abstract: Complex) -> str | None:
        """Even a nil element must name a concrete type, and have the attributes that this requires."""
        types = map(self.schemas.type, abstract.derived.values())
        return next((each.name for each in types if isinstance(each, Complex) and not each.required_attributes), None)

    def _actual(self, declared: Complex, value: Json) -> Complex:
        label = value.get(TYPE) if isinstance(value, dict) else None
        if label is None and not (declared.abstract and declared.derived):
            return declared
        if isinstance(label, str) and label in declared.derived:
            actual = self.schemas.type(declared.derived[label])
            return actual if isinstance(actual, Complex) else declared
        if label == local_name(declared.name or ""):
            return declared
        choices = shorten(", ".join(declared.derived) or local_name(declared.name or ""), 600)
        raise Unfit.because(f"must be one of {choices}" if choices else "has no place here", label).under(TYPE)

    def _checked(self, type_: Complex, value: Json) -> JsonObject:
        if not isinstance(value, dict):
            if not type_.text:
                raise Unfit.because("must be an object", value)
            value = {VALUE: value}
        if type_.own_params is None:
            type_.aliases = {alias: each.key for each in type_.fields if (alias := portable_key(each.key)) != each.key}
            type_.own_params = ParamSchema(own_schema(type_), written=False)
        has_siblings = TYPE in value or bool(type_.derived)
        if TYPE in value or type_.aliases:
            value = {type_.aliases.get(key, key): item for key, item in value.items() if key != TYPE}
        cleaned = type_.own_params.clean(value, reject_unknown=True)
        for fault in cleaned.faults:
            if has_siblings and fault["field"] in value and "got" not in fault:
                fault["problem"] = f"is not a field of {local_name(type_.name or '')}; set {TYPE} to one that has it"
        if cleaned.params.get(NIL) is True:
            cleaned.faults = _faults_of_nil(type_, cleaned)
        if cleaned.faults:
            raise Unfit(cleaned.faults)
        return cleaned.params

    def content(self, type_: Complex, value: JsonObject) -> str:
        written: dict[str, list[str]] = {}
        key = VALUE
        try:
            if type_.text:
                return escape(self.text(type_.text, value.get(VALUE, [] if type_.text.item else "")))
            for field in type_.elements.values():
                if (key := field.key) not in value:
                    continue
                given, kind = value[key], field.type
                if field.most > 1:
                    written[key] = self.each(given, partial(self.element, field.tag, kind))
                elif type(kind) is Simple and given is not None and not self.encoding:
                    # Most of a large request is leaves, so they skip what `element` has to ask.
                    written[key] = [self.wrap(field.tag, escape(self.text(kind, given)))]
                else:
                    written[key] = [self.element(field.tag, kind, given)]
            if type_.wildcard is not None and value.get(key := ANY):
                written[ANY] = wildcards.write_elements(self, value[ANY], type_.wildcard.namespace)
        except Unfit as unfit:
            raise unfit.under(key) from None
        elements = _in_order(type_, written, value.get(ORDER))
        if not type_.mixed:
            return "".join(elements)
        is_text = VALUE in value and all(field.key != VALUE for field in type_.fields)
        return weave(elements, value.get(TEXT) or ([value[VALUE]] if is_text else []))


def _faults_of_nil(type_: Complex, cleaned: Cleaned) -> list[JsonObject]:
    """A nil element needs its attributes, and can have nothing else."""
    allowed = {NIL, ATTRIBUTES, *(field.key for field in type_.attributes.values())}
    content = [{"field": key, "problem": f"cannot go with {NIL}"} for key in cleaned.params if key not in allowed]
    return content + [fault for fault in cleaned.faults if fault["field"] not in type_.content.bounds]


def _in_order(type_: Complex, written: dict[str, list[str]], stated: list[str] | None) -> list[str]:
    model = type_.content
    if not model.rules and not type_.interleaves and type_.wildcard is None:
        return [item for items in written.values() for item in items]
    counts = Counter({key: len(items) for key, items in written.items()})
    if stated and not (Counter(stated) == counts and allows(model, stated)):
        raise Unfit.because("must name each element once, in an order that the schema allows; or leave it out").under(
            ORDER
        )
    order = stated or arrange(model, counts)
    if order is None:
        broken = [rule for rule in model.rules if arrange(rule, {key: counts[key] for key in rule.bounds}) is None]
        raise Unfit.because(f"must have {shorten('; and '.join(map(str, broken or [model])), 600)}")
    queues = {key: iter(items) for key, items in written.items()}
    return [next(queues[key]) for key in order]
