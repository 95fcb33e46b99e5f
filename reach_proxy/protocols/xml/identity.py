"""What JSON Schema can say of `xs:key` and `xs:unique`: a key's fields are present, and no whole item repeats."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from reach_proxy.protocols.xml.document import XS, Element, resolve
from reach_proxy.protocols.xml.model import Complex, Field, Identity, Type
from reach_proxy.values import JsonObject

IsListed = Callable[[Type, Field], bool]


def identities_in(element: Element) -> Iterator[Identity]:
    for node in element.iterchildren(XS + "key", XS + "unique"):
        fields = tuple(_steps(each.get("xpath", ""), each) for each in node.iterchildren(XS + "field"))
        for selector in node.iterchildren(XS + "selector"):
            for path in selector.get("xpath", "").split("|"):
                yield Identity(_steps(path, selector), fields, is_key=node.tag == XS + "key")


def _steps(xpath: str, scope: Element) -> tuple[str, ...]:
    """`.//a` is read as `a`, which it includes. In XPath a name with no prefix has no namespace."""
    plain = "".join(xpath.split()).replace("child::", "").replace("attribute::", "@")
    names = ((step, step.removeprefix("@")) for step in plain.split("/") if step not in ("", "."))
    return tuple(step.replace(name, resolve(name, scope)) if ":" in name else step for step, name in names)


def with_identities(schema: JsonObject, field: Field, is_listed: IsListed) -> JsonObject:
    """`schema` is that of one value of `field`."""
    for identity in field.identities:
        schema = _merged(schema, _along(identity.selector, field.type, identity, is_listed))
    return schema


def _along(path: tuple[str, ...], type_: Type, identity: Identity, is_listed: IsListed) -> JsonObject:
    if not path:
        fields = (_field_at(type_, steps) for steps in identity.fields if identity.is_key)
        keys = [each.key for each in fields if each and each.default is None and is_listed(type_, each)]
        return {"required": keys} if keys else {}
    if (field := _field_at(type_, path[:1])) is None or not is_listed(type_, field):
        return {}
    rules = _along(path[1:], field.type, identity, is_listed)
    if field.most > 1:
        rules = {"items": rules} if rules else {}
        rules |= {"uniqueItems": True} if len(path) == 1 and _has_every_field(field, identity) else {}
    return {"properties": {field.key: rules}} if rules else {}


def _field_at(type_: Type, steps: tuple[str, ...]) -> Field | None:
    if len(steps) != 1 or not isinstance(type_, Complex):
        return None
    return type_.attributes.get(steps[0][1:]) if steps[0][0] == "@" else type_.elements.get(steps[0])


def _has_every_field(selected: Field, identity: Identity) -> bool:
    """`xs:unique` passes over an element that lacks one, so such elements may repeat."""
    fields = (_field_at(selected.type, steps) for steps in identity.fields if steps)
    is_whole = not selected.nillable and all(each and each.least and not each.nillable for each in fields)
    return identity.is_key or is_whole


def _merged(schema: JsonObject, rules: JsonObject) -> JsonObject:
    merged = dict(schema)
    for keyword, rule in rules.items():
        if isinstance(rule, dict):
            merged[keyword] = _merged(schema.get(keyword, {}), rule)
        else:
            merged[keyword] = list(dict.fromkeys([*schema.get(keyword, ()), *rule])) if keyword == "required" else rule
    return merged
