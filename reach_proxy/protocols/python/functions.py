"""The `tool` decorator, and what a function's signature and docstring say about it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Annotated, Any, Literal, TypeVar, overload

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from reach_proxy.call import Failure
from reach_proxy.config.problems import Mistake
from reach_proxy.protocols.python.objects import encode_object
from reach_proxy.values import JsonObject, decode

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
Effect = Literal["read", "write"]

_MARK = "_reach_proxy_tool"


@dataclass(frozen=True, slots=True)
class _Mark:
    name: str | None = None
    description: str | None = None
    effect: Effect = "write"


@overload
def tool(function: FunctionT, /) -> FunctionT: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, effect: Effect = "write"
) -> Callable[[FunctionT], FunctionT]: ...
def tool(
    function: Any = None, /, *, name: str | None = None, description: str | None = None, effect: Effect = "write"
) -> Any:
    """Marks a function as a tool, and leaves it callable as it was.

    The name and description default to the function's own. Only a `read` is ever retried or cached.
    """
    if effect not in ("read", "write"):
        raise ValueError(f"effect is 'read' or 'write', not {effect!r}")

    def marked(function: FunctionT) -> FunctionT:
        if not callable(function):
            raise TypeError('tool takes a function; give a name as @tool(name="...")')
        # A bound method or a builtin takes no attribute, and marking its class's function would mark all instances.
        holder: Any = function if inspect.isfunction(function) else partial(function)
        setattr(holder, _MARK, _Mark(name, description, effect))
        return holder  # type: ignore[no-any-return]

    return marked if function is None else marked(function)


def is_tool(value: object) -> bool:
    """Runs none of the value's code: a module may hold proxies that raise or connect when they are touched."""
    holder = value.__func__ if type(value) is MethodType else value
    return callable(value) and isinstance(inspect.getattr_static(holder, _MARK, None), _Mark)


def _unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    return _unwrapped(function.func) if isinstance(function, partial) else function


def name_of(function: Callable[..., Any]) -> str:
    inner = _unwrapped(function)
    return getattr(function, _MARK, _Mark()).name or str(getattr(inner, "__name__", type(inner).__name__))


class _WithoutTitles(GenerateJsonSchema):
    ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def bytes_schema(self, schema: Any) -> JsonObject:
        return {"type": "string", "contentEncoding": "base64"}


class Function:
    """Raises `Mistake` for a function that cannot be called with JSON."""

    def __init__(self, function: Callable[..., Any]) -> None:
        mark, inner = getattr(function, _MARK, _Mark()), _unwrapped(function)
        docstring = docstring_parser.parse(inspect.getdoc(inner) or "")
        self.run = function
        self.name = name_of(function)
        self.description = mark.description or (docstring.description or "").strip()
        self.reads = mark.effect == "read"
        self.is_async = inspect.iscoroutinefunction(inner)
        if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
            raise Mistake(f"{self.name} is a generator; return a list instead")
        try:
            signature = inspect.signature(function, eval_str=True)
            self._read_params(signature, {each.arg_name: each.description for each in docstring.params})
        except (NameError, TypeError, ValueError, PydanticUserError) as error:
            raise Mistake(f"the params of {self.name} cannot be given as JSON: {str(error).split('. ')[0]}") from error
        self._returns = signature.return_annotation

    def _read_params(self, signature: inspect.Signature, descriptions: dict[str, str | None]) -> None:
        # What a `partial` fixed by keyword is not for a caller to change.
        fixed = self.run.keywords if isinstance(self.run, partial) else {}
        given = [each for each in signature.parameters.values() if each.name not in fixed]
        self._params = [each for each in given if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        self._fixed = fixed
        fields: dict[str, Any] = {}
        for number, param in enumerate(self._params):
            # Fields are numbered, because a model keeps names such as `json` and `_x` for itself.
            described = {"description": descriptions[param.name]} if descriptions.get(param.name) else {}
            kind = Any if param.annotation is param.empty else param.annotation
            field = Field(alias=param.name, **described)  # type: ignore[call-overload]
            fields[f"p{number}"] = Annotated[kind, field], ... if param.default is param.empty else param.default
        takes_any = any(each.kind is each.VAR_KEYWORD for each in given)
        config = ConfigDict(extra="allow" if takes_any else "forbid", val_json_bytes="base64")
        self._model = create_model("Params", __config__=config, **fields)
        self.input_schema = _as_json(self._model.model_json_schema(schema_generator=_WithoutTitles))

    def output_schema(self) -> JsonObject | None:
        try:
            adapter = TypeAdapter[Any](self._returns)
            return _as_json(adapter.json_schema(mode="serialization", schema_generator=_WithoutTitles)) or None
        except (PydanticUserError, TypeError, ValueError):
            return None

    def bound(self, params: JsonObject) -> Callable[[], Any]:
        """The call, with each param turned into the type that the signature asks for."""
        try:
            model = self._model.model_validate(params, strict=False)
        except ValidationError as error:
            raise Failure.invalid([_fault(each) for each in error.errors()]) from None
        values = [(param, getattr(model, f"p{number}")) for number, param in enumerate(self._params)]
        positional = [value for param, value in values if param.kind is param.POSITIONAL_ONLY]
        named = {param.name: value for param, value in values if param.kind is not param.POSITIONAL_ONLY}
        return partial(self.run, *positional, **{**(model.model_extra or {}), **named, **self._fixed})


def _as_json(schema: JsonObject) -> JsonObject:
    return {key: value for key, value in decode(encode_object(schema)).items() if key != "title"}


def _fault(error: Any) -> JsonObject:
    return {"field": ".".join(map(str, error["loc"])), "problem": f"is not valid: {error['msg']}"}
