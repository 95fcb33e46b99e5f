"""Decides how much of each type a tool's schema shows: all its fields, those that it needs, or none."""

from __future__ import annotations

import math
import re
from collections import Counter, deque
from itertools import islice
from typing import TYPE_CHECKING

from reach_proxy.protocols.xml.document import local_name
from reach_proxy.protocols.xml.model import Array, Complex, Field, Open, Simple, Type
from reach_proxy.protocols.xml.ties import enough_for
from reach_proxy.values import fold

if TYPE_CHECKING:
    from reach_proxy.protocols.xml.xsd import Schemas

MAX_FIELDS = 800
"""Types are described, nearest first, up to this many fields. As many again go to what the further types need."""
MAX_OFFERED = 12
"""Of the global elements that a strict wildcard admits."""
SMALL = 12
PORTABLE_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")


class Survey:
    def __init__(self) -> None:
        self.variants: dict[Complex, list[Complex]] = {}
        """Each type that is described, with those of its derived types that are."""
        self.listed: dict[Type, list[Field]] = {}
        """The fields that are shown for each type, whether it is described or outlined."""
        self.needs: dict[Complex, dict[Complex, list[Field]]] = {}
        """For a type whose derived types are not described, their fields under the keys that any of them needs."""
        self.offered: dict[Complex, list[Field]] = {}
        self.nillable: set[Type] = set()
        self._uses: Counter[Type] = Counter()
        self._sizes: dict[Type, float] = {}
        self._pending: deque[Type] = deque()
        self._room = self._spare = MAX_FIELDS

    def explore(self, root: Type, schemas: Schemas) -> None:
        self._use(root)
        while self._pending:
            if not isinstance(type_ := self._pending.popleft(), Complex):
                continue
            if not self.variants or len(type_.fields) <= self._room:
                self._describe(type_, schemas)
            else:
                self._outline(type_)
            if len(self.variants.get(type_, ())) < 2 and (type_.abstract or type_ in self.variants):
                self._outline_derived(type_, _derived_from(type_, schemas))

    def _describe(self, type_: Complex, schemas: Schemas) -> None:
        derived = _derived_from(type_, schemas)
        fits = len({(field.key, field.type) for each in derived for field in each.fields}) <= self._room
        self.variants[type_] = variants = [type_, *derived] if fits else [type_]
        self.offered |= {each: _offered(each, schemas) for each in variants}
        self._room -= self._list(type_, [field for each in variants for field in each.fields + self.offered[each]])

    def _outline(self, type_: Complex) -> None:
        if len(needed := _needed(type_)) <= self._spare:
            self._spare -= self._list(type_, needed)

    def _outline_derived(self, type_: Complex, derived: list[Complex]) -> None:
        """Params are coerced before `_type` is looked at, so a key is listed with all its meanings or with none."""
        keys = {field.key for each in derived for field in _needed(each)} - {field.key for field in type_.fields}
        keys -= {field.key for each in derived for field in each.fields if isinstance(field.type, Open)}
        needs = {each: [field for field in each.fields if field.key in keys] for each in derived}
        if sum(map(len, needs.values())) <= self._spare:
            self.needs[type_] = needs
            self._spare -= sum(self._list(type_, fields) for fields in needs.values())

    def _list(self, type_: Complex, fields: list[Field]) -> int:
        """Gives the number of distinct fields."""
        self.listed.setdefault(type_, []).extend(fields)
        distinct = {(field.key, field.type): field for field in fields}
        meanings = Counter(key for key, _ in distinct)
        for field in distinct.values():
            # A key whose type depends on `_type` is stated once among the properties and once in a rule.
            self._use(field.type, times=1 + (meanings[field.key] > 1))
            if field.nillable:
                self.nillable.add(_innermost(field.type))
        return len(distinct)

    def _use(self, type_: Type, times: int = 1) -> None:
        if not self._uses[inner := _innermost(type_)]:
            self._pending.append(inner)
        self._uses[inner] += times

    def is_listed(self, type_: Type, field: Field) -> bool:
        return field in self.listed.get(type_, ()) and bool(PORTABLE_KEY.fullmatch(field.key))

    def is_inlined(self, type_: Type) -> bool:
        return self._uses[type_] <= 1 or self._size(type_) <= SMALL

    def _size(self, type_: Type) -> float:
        """Roughly the number of fields with everything inlined, which is infinite for a recursive type."""
        if isinstance(type_, Simple):
            return len(type_.schema.get("enum", ())) / 2
        if type_ not in self._sizes:
            self._sizes[type_] = math.inf
            inner = [_innermost(field.type) for field in self.listed.get(type_, ())]
            self._sizes[type_] = len(inner) if len(inner) > SMALL else len(inner) + sum(map(self._size, inner))
        return self._sizes[type_]


def _innermost(type_: Type) -> Type:
    arrays = set()
    while isinstance(type_, Array) and type_ not in arrays:
        arrays.add(type_)
        type_ = type_.item
    return type_


def _derived_from(type_: Complex, schemas: Schemas) -> list[Complex]:
    types = (schemas.type(name) for name in type_.derived.values() if name != type_.name)
    return [each for each in types if isinstance(each, Complex)]


def _needed(type_: Complex) -> list[Field]:
    """The fewest fields that make a valid element, and of those the simplest."""
    fields = {each.key: each for each in type_.fields if PORTABLE_KEY.fullmatch(each.key)}
    forms = ([*dict(form), *type_.required_attributes] for form in enough_for(type_.content))
    ways = ([fields[key] for key in keys if key in fields] for keys in forms)
    return min(ways, key=lambda way: (len(way), sum(isinstance(each.type, Complex) for each in way)))


def _offered(type_: Complex, schemas: Schemas) -> list[Field]:
    """Global elements for a strict wildcard, with keys that can mean no other element."""
    if not (type_.wildcard and type_.wildcard.is_strict):
        return []
    declared = schemas.index.elements
    meanings = Counter(fold(local_name(name)) for names in declared.values() for name in names)
    names = (name for name in declared.get(type_.wildcard.namespace, ()) if meanings[fold(local_name(name))] == 1)
    fields = (field for field in map(schemas.element, names) if field and _can_be_offered(field))
    return list(islice(fields, MAX_OFFERED))


def _can_be_offered(field: Field) -> bool:
    """Under a wildcard a list means that an element repeats, so it cannot also be one element's value."""
    is_list = isinstance(field.type, Array) or (isinstance(field.type, Simple) and field.type.item is not None)
    return not is_list and bool(PORTABLE_KEY.fullmatch(field.key))
