"""The tables that a schema compiles into, and the keys that JSON needs beyond the schema's own names."""

from __future__ import annotations

import re
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from reach_proxy.protocols.xml.content import Particle
from reach_proxy.protocols.xml.document import ENC, XS, local_name
from reach_proxy.values import Json, JsonObject

if TYPE_CHECKING:
    from reach_proxy.mapping.params import ParamSchema

VALUE, TYPE, NIL, ORDER, TEXT = "value", "_type", "_nil", "_order", "_text"
ANY, ATTRIBUTES, NAMES = "_any", "_attributes", "_names"
RESERVED = frozenset({TYPE, NIL, ORDER, TEXT, ANY, ATTRIBUTES, NAMES})


@dataclass(eq=False, slots=True)
class Simple:
    name: str | None
    schema: JsonObject
    parse: Callable[[str], Json]
    """Gives the text itself when it is not of this type, so that nothing is lost."""
    spelling: re.Pattern[str] | None = None
    """What its text must look like, where the JSON Schema does not say."""
    example: str = ""
    item: Simple | None = None
    """Set for a list."""
    holds_names: bool = False
    """Its words are QNames, which JSON spells `{namespace}name`."""
    needs_dtd: bool = False
    """Its words name unparsed entities, so no message can hold one."""
    total_digits: int | None = None
    fraction_digits: int | None = None


@dataclass(frozen=True, slots=True)
class Identity:
    """An `xs:key` or `xs:unique`. A path is a tuple of tags, with `@` before an attribute's."""

    selector: tuple[str, ...]
    fields: tuple[tuple[str, ...], ...]
    is_key: bool


@dataclass(frozen=True, slots=True)
class Wildcard:
    """How a type takes elements that it does not declare."""

    namespace: str = ""
    """Theirs, unless their key or `_names` gives another."""
    is_strict: bool = False
    """They must have a global declaration."""
    needs_namespace: bool = False
    """They must have one, and the schema does not say which."""


@dataclass(eq=False, slots=True)
class Field:
    """An element or attribute of a complex type, under its JSON key."""

    key: str
    tag: str
    type: Type
    least: int = 0
    most: float = 1
    nillable: bool = False
    description: str = ""
    default: str | None = None
    is_fixed: bool = False
    identities: tuple[Identity, ...] = ()
    parse: Callable[[str], Json] | None = field(init=False)
    """Set when the text alone gives the value, as for nearly every leaf."""

    def __post_init__(self) -> None:
        self.parse = self.type.parse if isinstance(self.type, Simple) and not self.type.holds_names else None


@dataclass(eq=False)
class Complex:
    name: str | None
    description: str = ""
    abstract: bool = False
    attributes: dict[str, Field] = field(default_factory=dict)
    """By tag, like `elements`."""
    elements: dict[str, Field] = field(default_factory=dict)
    content: Particle = field(default_factory=Particle)
    text: Simple | None = None
    mixed: bool = False
    wildcard: Wildcard | None = None
    any_attribute: bool = False
    interleaves: bool = False
    """The keys alone do not settle the order of the elements."""
    derived: dict[str, str] = field(default_factory=dict)
    """The names of the types that may stand in for it, by the value of `_type`."""
    own_params: ParamSchema | None = None
    """Checks one object of this type, but not the objects inside it. The writer makes it on first use."""
    aliases: dict[str, str] = field(default_factory=dict)
    """The keys that tool schemas show under another name, by that name. Made with `own_params`."""

    @cached_property
    def fields(self) -> list[Field]:
        return [*self.elements.values(), *self.attributes.values()]

    @cached_property
    def required_attributes(self) -> list[str]:
        return [each.key for each in self.attributes.values() if each.least]

    @cached_property
    def is_plain(self) -> bool:
        """Its elements are all declared, and neither their order nor text between them has to be kept."""
        return self.wildcard is None and not self.interleaves and not self.mixed

    @cached_property
    def by_local_name(self) -> dict[str, Field]:
        """Servers often disagree with their own schema on which elements are qualified."""
        return {local_name(tag): each for tag, each in reversed(self.elements.items())}


@dataclass(eq=False, slots=True)
class Array:
    """A SOAP-encoded array. With several `dimensions` it is nested in JSON and flat in XML."""

    name: str | None
    item: Type
    dimensions: int = 1
    item_tag: str = "item"
    is_item_nillable: bool = True


@dataclass(frozen=True, eq=False, slots=True)
class Open:
    """A type whose content the schema leaves open."""

    name: str | None
    schema: JsonObject


Type: TypeAlias = Simple | Complex | Array | Open

ANY_TYPE = Open(XS + "anyType", {})
STRUCT = Open(ENC + "Struct", {"type": "object"})
MAP = Open("{http://xml.apache.org/xml-soap}Map", {"type": "object"})
DATASET = Open(
    None,
    {
        "type": "object",
        "description": "A .NET DataSet: a list of rows under the name of each table.",
        "additionalProperties": {"type": "array", "items": {"type": "object"}},
    },
)


def free_key(wanted: str, taken: Container[str]) -> str:
    key, number = wanted, 1
    while key in taken or key in RESERVED:
        number += 1
        key = f"{wanted}_{number}"
    return key
