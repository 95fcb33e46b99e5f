"""The JSON Schema of a configuration file, made from the settings' models and the docstrings under their fields."""

from __future__ import annotations

import ast
import inspect
import textwrap
from contextlib import suppress
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from reach_proxy.config.fields import Listener
from reach_proxy.config.problems import Mistake
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.settings import Settings
from reach_proxy.protocols import BUILT_IN, Protocol, protocol_named
from reach_proxy.values import JsonObject

_WITH_SHORT_FORM = ("Fallback", "Basic")
_REFERENCE = {"type": "string", "pattern": r"\$\{"}


def installed_protocols() -> dict[str, type[Protocol[Any, Any]]]:
    found = {}
    for name in BUILT_IN:
        with suppress(Mistake):
            found[name] = protocol_named(name)
    return found


def configuration_schema() -> JsonObject:
    protocols = installed_protocols().values()
    targets, requests = (
        list(dict.fromkeys(getattr(each, key) for each in protocols)) for key in ("Settings", "Request")
    )
    models = [(model, "validation") for model in (Settings, RouteSettings, *targets, *requests)]
    references, schema = models_json_schema(models, schema_generator=_Generator)  # type: ignore[arg-type]
    definitions = schema["$defs"]

    def any_of(some: list[Any]) -> JsonObject:
        return {"anyOf": [references[model, "validation"] for model in some]}

    for name in ("RouteSettings", "Fallback", "Login", "Poll"):
        request = definitions[name]["properties"]["request"]
        definitions[name]["properties"]["request"] = {"description": request["description"], **any_of(requests)}
    for name in _WITH_SHORT_FORM:
        definitions[name]["type"] = ["object", "string"]
    root = definitions.pop("Settings")
    root["properties"]["targets"]["additionalProperties"] = any_of(targets)
    root["properties"]["routes"]["items"] = references[RouteSettings, "validation"]
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        **root,
        "title": "Reach Proxy configuration",
        "$defs": definitions,
    }


class _Generator(GenerateJsonSchema):
    """Also allows what the loader allows: one item in place of a list, a number as text, `${...}` for any value."""

    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def encode_default(self, dft: Any) -> Any:
        return str(dft) if isinstance(dft, Listener) else super().encode_default(dft)

    def model_schema(self, schema: Any) -> JsonObject:
        made = super().model_schema(schema)
        for name, text in _field_docs(schema["cls"]).items():
            if name in made.get("properties", ()):
                made["properties"][name]["description"] = text
        return made

    def tuple_schema(self, schema: Any) -> JsonObject:
        made = super().tuple_schema(schema)
        return {"anyOf": [made, made["items"]]} if made.get("items") else made

    def str_schema(self, schema: Any) -> JsonObject:
        return {**super().str_schema(schema), "type": ["string", "number", "boolean"]}

    def int_schema(self, schema: Any) -> JsonObject:
        return {"anyOf": [super().int_schema(schema), _REFERENCE]}

    def bool_schema(self, schema: Any) -> JsonObject:
        return {"anyOf": [super().bool_schema(schema), _REFERENCE]}


def _field_docs(model: type[BaseModel]) -> dict[str, str]:
    """Read here rather than by pydantic, which would parse the source at every start."""
    docs = {}
    for cls in reversed(model.__mro__[: model.__mro__.index(BaseModel)]):
        definition = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
        for field, below in pairwise(getattr(definition, "body", ())):
            if (
                isinstance(field, ast.AnnAssign)
                and isinstance(below, ast.Expr)
                and isinstance(below.value, ast.Constant)
            ):
                docs[ast.unparse(field.target)] = " ".join(str(below.value.value).split())
    return docs
