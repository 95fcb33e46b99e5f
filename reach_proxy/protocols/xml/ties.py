"""The JSON Schema keywords that tie an object's keys to each other, as far as model vendors take them.

Each is a necessary condition, so none refuses what the XML Schema allows. The writer has the last word.
"""

from __future__ import annotations

from collections.abc import Iterable

from reach_proxy.protocols.xml.content import Particle
from reach_proxy.protocols.xml.model import NIL, TYPE, Complex
from reach_proxy.values import JsonObject

_MOST_FORMS = 40

Form = tuple[str, ...]
"""Keys that are enough together."""


def ties_of(type_: Complex, variants: list[Complex], schema: JsonObject) -> JsonObject:
    """`schema` has the properties of all the `variants`, and the keys that every one of them requires."""
    required = schema.get("required", ())
    ties: JsonObject = {}
    if forms := _alternatives(type_, variants, schema):
        ties["anyOf"] = forms
    if partners := _partners(type_.content, required):
        ties["dependentRequired"] = partners
    if not type_.derived and _is_one_choice(type_, schema["properties"].keys() - required):
        ties["maxProperties"] = len(required) + 1
    return ties


def _alternatives(type_: Complex, variants: list[Complex], schema: JsonObject) -> list[JsonObject]:
    required = schema.get("required", ())
    labels = {name: label for label, name in type_.derived.items()}
    owners: dict[Form, list[Complex]] = {}
    concrete = [each for each in variants if not each.abstract] or [type_]
    for each in concrete:
        attributes = tuple(field.key for field in each.attributes.values() if field.least)
        for form in _forms(each.content):
            owners.setdefault(tuple(key for key in form + attributes if key not in required), []).append(each)
    if len(owners.get((), ())) == len(concrete) or len(owners) > _MOST_FORMS:
        return []
    alternatives = []
    for form, types in owners.items():
        alternative: JsonObject = {"required": list(form)}
        if len(types) < len(concrete):
            alternative["properties"] = {TYPE: {"enum": [labels[str(each.name)] for each in types]}}
            alternative["required"] += [] if type_ in types else [TYPE]
        alternatives.append(alternative)
    may_be_nil = NIL in schema["properties"] and type_.content.bounds.keys().isdisjoint(required)
    return [*alternatives, {"required": [NIL]}] if may_be_nil else alternatives


def _forms(particle: Particle) -> list[Form]:
    """The least that will do. A member with too many forms is left out."""
    if particle.may_be_empty:
        return [()]
    if particle.key:
        return [(particle.key,)]
    if particle.is_choice:
        return _distinct(form for member in particle.members for form in _forms(member))
    forms: list[Form] = [()]
    for member in particle.members:
        if len(forms) * len(own := _forms(member)) <= _MOST_FORMS:
            forms = _distinct(before + after for before in forms for after in own)
    return forms


def _distinct(forms: Iterable[Form]) -> list[Form]:
    return list(dict.fromkeys(tuple(dict.fromkeys(form)) for form in forms))


def _partners(model: Particle, required: list[str]) -> JsonObject:
    """For each key that has one place in the model, the keys that the sequences round it cannot do without."""
    places: dict[str, list[list[str]]] = {}

    def visit(particle: Particle, needed: list[str]) -> None:
        if particle.key:
            places.setdefault(particle.key, []).append([key for key in needed if key != particle.key])
        elif not particle.is_choice:
            own = (key for member in particle.members for key, (least, _) in member.bounds.items() if least)
            needed = list(dict.fromkeys([*needed, *(key for key in own if key not in required)]))
        for member in particle.members:
            visit(member, needed)

    for rule in model.rules:
        visit(rule, [])
    # An empty list sends no element, so a key that may repeat obliges to nothing.
    return {key: found[0] for key, found in places.items() if found[0] and model.bounds[key][1] == len(found) == 1}


def _is_one_choice(type_: Complex, optional: set[str]) -> bool:
    """Whether the optional keys are just those of one choice between single elements."""
    model = type_.content
    return len(optional) > 1 and any(
        rule.bounds.keys() == optional and _most_elements(rule) == 1 and not model.has_many_orders
        for rule in model.rules
    )


def _most_elements(particle: Particle) -> float:
    inner = [_most_elements(member) for member in particle.members if member.bounds]
    return particle.most * (1 if particle.key else max(inner) if particle.is_choice else sum(inner))
