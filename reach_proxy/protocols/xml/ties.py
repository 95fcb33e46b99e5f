"""The JSON Schema keywords that tie an object's keys to each other, as far as model vendors take them.

Each is a necessary condition, so none refuses what the XML Schema allows. The writer has the last word.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import combinations, product

from reach_proxy.mapping.params import with_plain_root
from reach_proxy.protocols.xml.content import Particle
from reach_proxy.protocols.xml.model import NIL, TYPE, Complex
from reach_proxy.values import JsonObject

_MOST_FORMS = 40
_MOST_RIVALRIES = 300

Forms = dict[str, list[tuple[JsonObject, list[Complex]]]]
"""Each key's schemas, with the derived types in which it has each."""
Enough = tuple[str, ...]
"""Keys that are enough together."""


def ties_of(type_: Complex, variants: list[Complex], forms: Forms, schema: JsonObject) -> JsonObject:
    """`schema` has the properties of all the `variants`, and the keys that every one of them requires."""
    required = schema.get("required", ())
    choices = _choices(type_, variants, schema)
    ties: JsonObject = {
        "anyOf": choices[0] if choices else None,
        "dependentRequired": _partners(type_.content, required),
        "allOf": [{"anyOf": each} for each in choices[1:]],
    }
    if not type_.derived and _is_one_choice(type_, schema["properties"].keys() - required):
        ties["maxProperties"] = len(required) + 1
    else:
        ties["dependentSchemas"] = _rivals(variants)
    if len(variants) > 1:
        concrete = frozenset(each for each in variants if not each.abstract)
        ties["allOf"] += [*_keys_by_kind(type_, concrete, forms), *_forms_by_kind(type_, concrete, forms)]
    return {keyword: value for keyword, value in ties.items() if value}


def at_root(schema: JsonObject) -> JsonObject:
    """The choices go one level down, so `minProperties` says what it can of them to a reader that stops here."""
    required = schema.get("required", ())
    least = min((len({*required, *form["required"]}) for form in schema.get("anyOf", ())), default=0)
    return with_plain_root(schema | {"minProperties": least} if least > len(required) else schema)


def _choices(type_: Complex, variants: list[Complex], schema: JsonObject) -> list[list[JsonObject]]:
    """Lists of alternatives, of each of which one must hold."""
    required = schema.get("required", ())
    combined = _alternatives(type_, variants, required)
    named = {key for each in combined for key in each["required"]}
    left_out = (_alternatives_in(rule) for rule in type_.content.rules if named.isdisjoint(rule.bounds))
    may_be_nil = NIL in schema["properties"] and type_.content.bounds.keys().isdisjoint(required)
    return [[*each, {"required": [NIL]}] if may_be_nil else each for each in (combined, *left_out) if each]


def _is_kind(type_: Complex, kinds: Collection[Complex]) -> JsonObject:
    """Holds for a value of one of `kinds`, where `type_` is declared."""
    names = {kind.name for kind in kinds}
    labels = [label for label, name in type_.derived.items() if name in names]
    return {"required": [] if type_ in kinds else [TYPE], "properties": {TYPE: {"enum": labels}}}


def _keys_by_kind(type_: Complex, concrete: frozenset[Complex], forms: Forms) -> Iterator[JsonObject]:
    """Keeps each key to the derived types that have it."""
    keys_of: dict[frozenset[Complex], list[str]] = {}
    for key, known in forms.items():
        if (owners := concrete & {each for _, kinds in known for each in kinds}) != concrete:
            keys_of.setdefault(owners, []).append(key)
    for owners, keys in keys_of.items():
        yield {"if": bool(owners) and _is_kind(type_, owners), "else": {"propertyNames": {"not": {"enum": keys}}}}


def _forms_by_kind(type_: Complex, concrete: frozenset[Complex], forms: Forms) -> Iterator[JsonObject]:
    """Keeps a key whose schema differs among the derived types to the one that it has in each."""
    properties_of: dict[frozenset[Complex], JsonObject] = {}
    for key, known in forms.items():
        if any(schema != known[0][0] for schema, _ in known):
            for schema, kinds in known:
                properties_of.setdefault(concrete.intersection(kinds), {})[key] = schema
    for owners, properties in properties_of.items():
        yield {"if": bool(owners) and _is_kind(type_, owners), "then": {"properties": properties}}


def _rivals(variants: list[Complex]) -> JsonObject:
    """For each key in a choice, the later keys that it rules out. An empty list sends nothing, so it is no rival."""
    found = {each: dict.fromkeys(_exclusive_pairs(each.content)) for each in variants if each.content.rules}
    pairs = dict.fromkeys(pair for own in found.values() for pair in own)
    if len(pairs) > _MOST_RIVALRIES:
        return {}
    repeated = {field.key for each in variants for field in each.fields if field.most > 1}
    ruled_out: dict[str, JsonObject] = {}
    for key, rival in pairs:
        holders = (each for each in variants if {key, rival} <= each.content.bounds.keys())
        if all((key, rival) in found.get(each, ()) for each in holders):
            ruled_out.setdefault(key, {})[rival] = {"maxItems": 0} if rival in repeated else False
    return {
        key: {"if": {"properties": {key: {"maxItems": 0}}}, "else": {"properties": others}}
        if key in repeated
        else {"properties": others}
        for key, others in ruled_out.items()
    }


def _exclusive_pairs(model: Particle) -> Iterator[tuple[str, str]]:
    """Of the keys that have one place in the model, those in different branches of a choice that is made once."""
    places = Counter(each.key for each in model.walk())
    pending = [model]
    for particle in pending:
        if particle.most == 1:
            pending += particle.members
            branches = [[key for key in member.bounds if places[key] == 1] for member in particle.members]
            for one, other in combinations(branches, 2) if particle.is_choice else ():
                yield from product(one, other)


def _alternatives(type_: Complex, variants: list[Complex], required: list[str]) -> list[JsonObject]:
    owners: dict[Enough, list[Complex]] = {}
    concrete = [each for each in variants if not each.abstract] or [type_]
    for each in concrete:
        attributes = tuple(field.key for field in each.attributes.values() if field.least)
        for form in _enough_for(each.content):
            owners.setdefault(tuple(key for key in form + attributes if key not in required), []).append(each)
    if len(owners.get((), ())) == len(concrete) or len(owners) > _MOST_FORMS:
        return []
    alternatives = []
    for form, types in owners.items():
        kind = _is_kind(type_, types) if len(types) < len(concrete) else {"required": []}
        alternatives.append(kind | {"required": [*form, *kind["required"]]})
    return alternatives


def _alternatives_in(rule: Particle) -> list[JsonObject]:
    """For a choice that has too many combinations with the others to be listed with them."""
    found = _enough_for(rule)
    return [{"required": list(keys)} for keys in found] if 1 < len(found) <= _MOST_FORMS else []


def _enough_for(particle: Particle) -> list[Enough]:
    """The least that will do. A member with too many forms is left out."""
    if particle.may_be_empty:
        return [()]
    if particle.key:
        return [(particle.key,)]
    if particle.is_choice:
        return _distinct(form for member in particle.members for form in _enough_for(member))
    forms: list[Enough] = [()]
    for member in particle.members:
        if len(forms) * len(own := _enough_for(member)) <= _MOST_FORMS:
            forms = _distinct(before + after for before in forms for after in own)
    return forms


def _distinct(forms: Iterable[Enough]) -> list[Enough]:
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
