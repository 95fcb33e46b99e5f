"""The tables that a schema compiles into."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from reach_proxy.values import Json, JsonObject

VALUE, TYPE, ANY, ORDER = "value", "_type", "_any", "_order"


@dataclass(eq=False, slots=True)
class Simple:
    name: str | None
    schema: JsonObject
    parse: Callable[[str], Json]
    """Gives the text itself when it is not of this type, so that nothing is lost."""


@dataclass(eq=False, slots=True)
class Field:
    """An element or attribute of a complex type, under its JSON key."""

    key: str
    tag: str
    type: Type
    required: bool = False
    repeats: bool = False
    nillable: bool = False
    description: str = ""


@dataclass(eq=False, slots=True)
class Particle:
    """The content model: a key of the type, or a group of particles."""

    kind: Literal["key", "sequence", "choice"]
    least: int
    most: float
    key: str = ""
    members: list[Particle] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Complex:
    name: str | None
    description: str = ""
    abstract: bool = False
    attributes: dict[str, Field] = field(default_factory=dict)
    """By tag, like `elements`."""
    elements: dict[str, Field] = field(default_factory=dict)
    content: Particle = field(default_factory=lambda: Particle("sequence", 1, 1))
    text: Simple | None = None
    has_wildcard: bool = False
    interleaves: bool = False
    """The keys alone do not settle the order of the elements."""
    derived: dict[str, Complex] = field(default_factory=dict)
    """By the value of `_type`."""


Type: TypeAlias = Simple | Complex


def arrange(particle: Particle, left: dict[str, int]) -> list[str]:
    """The keys in an order that the content model allows. What does not fit stays in `left`."""
    if particle.kind == "key":
        count = int(min(left.get(particle.key, 0), particle.most))
        left[particle.key] = left.get(particle.key, 0) - count
        return [particle.key] * count
    order: list[str] = []
    rounds = 0
    while rounds < particle.most:
        members = particle.members
        if particle.kind == "choice" and members:
            members = [max(members, key=lambda member: len(arrange(member, dict(left))))]
        taken = [key for member in members for key in arrange(member, left)]
        if not taken:
            break
        order += taken
        rounds += 1
    return order
