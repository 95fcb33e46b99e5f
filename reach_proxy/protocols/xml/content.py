"""Content models: how often each key may occur, and in which orders."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property


@dataclass(eq=False)
class Particle:
    """One key of a type, or else a sequence or choice of particles."""

    least: int = 1
    most: float = 1
    key: str = ""
    members: list[Particle] = field(default_factory=list)
    is_choice: bool = False

    def walk(self) -> Iterator[Particle]:
        yield self
        for member in self.members:
            yield from member.walk()

    @cached_property
    def bounds(self) -> dict[str, tuple[int, float]]:
        """How often each key occurs, at least and at most."""
        if self.key:
            return {self.key: (self.least, self.most)}
        found: dict[str, list[tuple[int, float]]] = {}
        for member in self.members:
            for key, pair in member.bounds.items():
                found.setdefault(key, []).append(pair)
        bounds = {}
        for key, pairs in found.items():
            leasts, mosts = zip(*pairs, strict=True)
            if self.is_choice:
                least, most = min(leasts) if len(pairs) == len(self.members) else 0, max(mosts)
            else:
                least, most = sum(leasts), sum(mosts)
            bounds[key] = (least * self.least, most * self.most)
        return bounds

    @cached_property
    def has_many_orders(self) -> bool:
        particles = list(self.walk())
        has_a_key_twice = sum(bool(each.key) for each in particles) > len(self.bounds)
        return has_a_key_twice or any(each.most > 1 and len(each.bounds) > 1 for each in particles)

    @cached_property
    def rules(self) -> list[Particle]:
        """The groups that tie keys to each other, which a bound on each key cannot express."""
        if len(self.bounds) < 2:
            return []
        is_all_optional = all(member.may_be_empty for member in self.members)
        if self.is_choice and len(self.members) > 1:
            is_free = self.most == float("inf") and self.may_be_empty and all(each.key for each in self.members)
            return [] if is_free else [self]
        if (self.least, self.most) != (1, 1) and not is_all_optional:
            return [self]
        return [rule for member in self.members for rule in member.rules]

    @cached_property
    def may_be_empty(self) -> bool:
        return 0 in _ends(self, (), {0})

    def __str__(self) -> str:
        if self.key:
            return self.key if self.least else f"[{self.key}]"
        inner = [str(each) if each.key else f"({each})" for each in self.members if each.bounds]
        if len(inner) == 1 and (self.least, self.most) == (1, 1):
            return str(next(each for each in self.members if each.bounds))
        if self.is_choice:
            return f"{self._amount} of {', '.join(inner)}"
        times = "" if self.most == 1 else f", {self._amount} times{' in step' if len(self.bounds) > 1 else ''}"
        return f"{' with '.join(inner)}{times}{'' if self.least else ', or none of them'}"

    @property
    def _amount(self) -> str:
        if self.most == 1:
            return "one" if self.least else "at most one"
        if self.most == float("inf"):
            return f"{self.least if self.least > 1 else 'one'} or more"
        return str(self.least) if self.least == self.most else f"{max(self.least, 1)} to {self.most:.0f}"


def allows(model: Particle, order: Sequence[str]) -> bool:
    return len(order) in _ends(model, order, {0})


def _ends(particle: Particle, order: Sequence[str], starts: set[int]) -> set[int]:
    """Every position that `particle` can reach from one of `starts`. Sets of positions need no backtracking."""
    for _ in range(particle.least):
        starts, before = _ends_of_one(particle, order, starts), starts
        if starts == before:
            break
    reached, rounds = set(starts), particle.least
    while starts and rounds < particle.most:
        starts = _ends_of_one(particle, order, starts) - reached
        reached |= starts
        rounds += 1
    return reached


def _ends_of_one(particle: Particle, order: Sequence[str], starts: set[int]) -> set[int]:
    if particle.key:
        return {at + 1 for at in starts if at < len(order) and order[at] == particle.key}
    if particle.is_choice and particle.members:
        return {end for member in particle.members for end in _ends(member, order, starts)}
    for member in particle.members:
        starts = _ends(member, order, starts)
    return starts


def arrange(model: Particle, counts: Mapping[str, int]) -> list[str] | None:
    """An order that the model allows for so many of each key, if one is found."""
    for sparing in (False, True):
        left = {key: count for key, count in counts.items() if count}
        order = _take(model, left, sparing)
        if not left and allows(model, order):
            return order
    return None


def _take(particle: Particle, left: dict[str, int], sparing: bool) -> list[str]:
    """Takes keys out of `left`. `sparing` leaves for later places and rounds what they cannot do without."""
    if particle.key:
        available = left.pop(particle.key, 0)
        count = int(min(available, particle.most, max(particle.least, 1) if sparing else available))
        if available > count:
            left[particle.key] = available - count
        return [particle.key] * count
    order: list[str] = []
    rounds = 0
    while rounds < particle.most:
        members = [member for member in particle.members if not left.keys().isdisjoint(member.bounds.keys())]
        if particle.is_choice and len(members) > 1:
            members = [max(members, key=lambda member: _fit(member, left))]
        taken = [key for member in members for key in _take(member, left, sparing)]
        if not taken:
            break
        order += taken
        rounds += 1
    return order


def _fit(branch: Particle, left: Mapping[str, int]) -> tuple[bool, int]:
    is_complete = all(left.get(key, 0) >= least for key, (least, _) in branch.bounds.items())
    return is_complete, sum(key in left for key in branch.bounds)
