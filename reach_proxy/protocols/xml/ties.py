"""The JSON Schema keywords that tie an object's keys to each other, as far as model vendors take them.

Each is a necessary condition, so none refuses what the XML Schema allows. The writer has the last word.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import combinations, combinations_with_replacement, product

from reach_proxy.mapping.params import with_plain_root
from reach_proxy.protocols.xml.content import Particle
from reach_proxy.protocols.xml.model import ANY, NIL, TYPE, Complex
from reach_proxy.values import JsonObject

_MOST_FORMS = 40
_MOST_RIVALRIES = 300

Forms = dict[str, list[tuple[JsonObject, list[Complex]]]]
"""Each key's schemas, with the derived types in which it has each."""
Enough = tuple[tuple[str, int], ...]
"""Keys that are enough together, with how many elements of each."""


def ties_of(type_: Complex, variants: list[Complex], forms: Forms, schema: JsonObject) -> JsonObject:
    """`schema` has the properties of all the `variants`, and the keys that every one of them requires."""
    required = schema.get("required", ())
    choices = _choices(type_, variants, schema)
    ties: JsonObject = {
        "anyOf": choices[0] if choices else None,
        "dependentRequired": _partners(type_.content, required),
        "allOf": [{"anyOf": each} for each in (*choices[1:], *_ceilings(type_, variants))],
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
    left_out = (_alternatives_in(rule, type_) for rule in type_.content.rules if named.isdisjoint(rule.bounds))
    may_be_nil = NIL in schema["properties"] and type_.content.bounds.keys().isdisjoint(required)
    return [[*each, {"required": [NIL]}] if may_be_nil else each for each in (combined, *left_out) if each]


def _ceilings(type_: Complex, variants: list[Complex]) -> Iterator[list[JsonObject]]:
    """JSON Schema cannot add up lengths, so a choice with few rounds lists the ways to share them among its keys."""
    for rule in type_.content.rules:
        keys = list(rule.bounds)
        if not (rule.is_choice and 1 < rule.most < _MOST_FORMS and _most_elements(rule) == rule.most):
            continue
        recurs = any(each.content.bounds.get(key, (0, 0))[1] > rule.most for each in variants for key in keys)
        if not recurs and math.comb(len(keys) + (rounds := int(rule.most)) - 1, rounds) <= _MOST_FORMS:
            shares = combinations_with_replacement(keys, rounds)
            yield [{"properties": {key: {"maxItems": share.count(key)} for key in keys}} for share in shares]


def is_kind(type_: Complex, kinds: Collection[Complex]) -> JsonObject:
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
        yield {"if": bool(owners) and is_kind(type_, owners), "else": {"propertyNames": {"not": {"enum": keys}}}}


def _forms_by_kind(type_: Complex, concrete: frozenset[Complex], forms: Forms) -> Iterator[JsonObject]:
    """Keeps a key whose schema differs among the derived types to the one that it has in each."""
    properties_of: dict[frozenset[Complex], JsonObject] = {}
    for key, known in forms.items():
        if any(schema != known[0][0] for schema, _ in known):
            for schema, kinds in known:
                properties_of.setdefault(concrete.intersection(kinds), {})[key] = schema
    for owners, properties in properties_of.items():
        yield {"if": bool(owners) and is_kind(type_, owners), "then": {"properties": properties}}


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
        attributes = tuple((key, 1) for key in each.required_attributes)
        for form in enough_for(each.content):
            counted = _counted(form + attributes, each)
            unsaid = tuple((key, count) for key, count in counted if key not in required or count > _least(key, each))
            owners.setdefault(unsaid, []).append(each)
    if len(owners.get((), ())) == len(concrete) or len(owners) > max(_MOST_FORMS, len(concrete)):
        return []
    return [
        _having(form, is_kind(type_, types) if len(types) < len(concrete) else {}) for form, types in owners.items()
    ]


def _alternatives_in(rule: Particle, type_: Complex) -> list[JsonObject]:
    """For a choice that has too many combinations with the others to be listed with them."""
    found = enough_for(rule)
    fits = 1 < len(found) <= max(_MOST_FORMS, len(rule.bounds))
    return [_having(_counted(form, type_), {}) for form in found] if fits else []


def _least(key: str, type_: Complex) -> int:
    return type_.content.bounds.get(key, (1, 1))[0]


def _counted(form: Enough, type_: Complex) -> Enough:
    """With 0 for each key that is no list, and so has no items to count."""
    bounds = type_.content.bounds
    return tuple((key, count if key != ANY and bounds.get(key, (1, 1))[1] > 1 else 0) for key, count in form)


def _having(form: Enough, kind: JsonObject) -> JsonObject:
    properties = kind.get("properties", {}) | {key: {"minItems": count} for key, count in form if count}
    required = [*dict(form), *kind.get("required", ())]
    return {"required": required, "properties": properties} if properties else {"required": required}


def enough_for(particle: Particle) -> list[Enough]:
    """The least that will do. A member or a round that gives too many forms is left out."""
    if particle.may_be_empty:
        return [()]
    if particle.key:
        return [((particle.key, particle.least),)]
    members = [enough_for(member) for member in particle.members]
    once = _distinct(form for forms in members for form in forms) if particle.is_choice else _together(members)
    if len(once) == 1:
        return [tuple((key, count * particle.least) for key, count in once[0])]
    return once if len(once) > _MOST_FORMS else _together([once] * min(particle.least, _MOST_FORMS))


def _together(members: list[list[Enough]]) -> list[Enough]:
    forms: list[Enough] = [()]
    for own in members:
        if len(forms) * len(own) <= _MOST_FORMS:
            sums = (Counter(dict(before)) + Counter(dict(after)) for before in forms for after in own)
            forms = _distinct(tuple(each.items()) for each in sums)
    return forms


def _distinct(forms: Iterable[Enough]) -> list[Enough]:
    return list({frozenset(form): form for form in forms}.values())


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
