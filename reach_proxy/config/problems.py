"""Collects everything that is wrong with a configuration, so that it is all reported at once."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from reach_proxy.config.tree import Key, Place, locate, suggest

ModelT = TypeVar("ModelT", bound=BaseModel)


class Mistake(ValueError):
    """Something wrong at `keys`, counted from the section that is being compiled."""

    def __init__(self, message: str, *keys: Key) -> None:
        super().__init__(message)
        self.keys = keys
        self.invalid: ValidationError | None = None
        """Set when it stands for all that is wrong with the mapping at `keys`."""


class ConfigError(Exception):
    def __init__(self, problems: list[str]) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


def require_extra(extra: str, module: str, *keys: Key) -> None:
    if find_spec(module) is None:
        raise Mistake(f"this needs the {extra!r} extra; install it with: pip install 'reach-proxy[{extra}]'", *keys)


@contextmanager
def under(*keys: Key) -> Iterator[None]:
    """Places the mistakes made inside below `keys`."""
    try:
        yield
    except Mistake as mistake:
        mistake.keys = (*keys, *mistake.keys)
        raise


def validated(model: type[ModelT], written: Any) -> ModelT:
    try:
        return model.model_validate({} if written is None else written)
    except ValidationError as error:
        mistake = Mistake("; ".join(_explain(detail, detail["loc"], None) for detail in error.errors()))
        mistake.invalid = error
        raise mistake from None


class Problems:
    def __init__(self) -> None:
        self._errors: list[tuple[Place, str]] = []
        self.warnings: list[str] = []

    def __len__(self) -> int:
        return len(self._errors)

    def add(self, place: Place, message: str) -> None:
        self._errors.append((place, message))

    def add_at(self, node: Any, keys: tuple[Key, ...], message: str) -> None:
        self.add(locate(node, keys)[0], message)

    def warn(self, node: Any, keys: tuple[Key, ...], message: str) -> None:
        self.warnings.append(f"{locate(node, keys)[0]}: {message}")

    @contextmanager
    def checking(self, node: Any, subject: str, *keys: Key) -> Iterator[None]:
        """Records what fails inside against `node`, and carries on after the block."""
        prefix = f"{subject}: " if subject else ""
        try:
            yield
        except Mistake as mistake:
            if mistake.invalid is None:
                self.add_at(node, (*keys, *mistake.keys), f"{prefix}{mistake}")
                return
            for detail in mistake.invalid.errors():
                cause = detail.get("ctx", {}).get("error")
                path = (*mistake.keys, *detail["loc"], *getattr(cause, "keys", ()))
                place, holder = locate(node, (*keys, *path))
                self.add(place, prefix + _explain(detail, path, holder))

    def raise_if_any(self) -> None:
        if self._errors:
            raise ConfigError([f"{place}: {message}" for place, message in sorted(set(self._errors))])


def _explain(detail: ErrorDetails, path: tuple[Key, ...], holder: Any) -> str:
    """Never repeats a value, which may be a secret."""
    name = ".".join(map(str, path))
    if detail["type"] == "extra_forbidden":
        return f"unknown key {name!r}{suggest(str(path[-1]), getattr(holder, 'known_keys', ()))}"
    if detail["type"] == "missing":
        return f"{name!r} is required"
    if detail["type"] in ("model_type", "dict_type"):
        text = "should be a mapping of keys to values"
    elif detail["type"] == "tuple_type":
        text = "should be a list"
    else:
        text = detail["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{name}: {text}" if name else text
