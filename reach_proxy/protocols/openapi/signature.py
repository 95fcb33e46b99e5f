"""Lays an operation's parameters and body fields out as one flat object of params."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from reach_proxy.mapping.text import is_json_type
from reach_proxy.protocols.openapi.assembly import assembled
from reach_proxy.protocols.openapi.bodies import FILE_SCHEMA, is_file
from reach_proxy.protocols.openapi.inputs import Body, Parameter
from reach_proxy.protocols.openapi.schemas import Converter, Definition, opened, or_null, types_of, without_null
from reach_proxy.protocols.openapi.styles import Style
from reach_proxy.values import Json, JsonObject, digest, fold

MAX_FORMS = 200

_LONGEST_NAME = 64


def portable(name: str) -> str:
    """A name that every model vendor accepts."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        return name
    plain = re.sub(r"^(?=[0-9])", "_", re.sub(r"[^A-Za-z0-9_]+", "_", name).strip("_"))
    if plain and name.isascii() and len(plain) <= _LONGEST_NAME:
        return plain
    return f"{plain[: _LONGEST_NAME - 7] or 'param'}_{digest(name)[:6]}"


@dataclass(frozen=True, slots=True)
class _Form:
    """One of the shapes that an object body may take."""

    fields: JsonObject
    required: tuple[str, ...]
    others: Json
    """The schema of undeclared fields, or None where the document is silent."""


class Signature:
    """`supplied` holds the `(place, name)` of what the gateway fills in itself, and so keeps from the agent."""

    def __init__(
        self,
        parameters: list[Parameter],
        body: Body | None,
        converter: Converter,
        supplied: frozenset[tuple[str, str]],
        room: int,
    ) -> None:
        self.body = body
        self.body_schema = converter.convert(body.schema) if body else {}
        self._converter = converter
        self.supplied = supplied
        parameters = [each for each in parameters if each.key not in supplied]
        self._forms = _forms_of(self.body_schema, body) if body else []
        self.field_schemas = _united(self._forms)
        """By the names that the target knows."""
        fields = [name for name in self.field_schemas if ("body", name) not in supplied]
        wanted = [(each.place, each.name) for each in parameters] + [("body", name) for name in fields]
        names = _names(wanted + ([("request", "body")] if body and not self._forms else []))
        self.parameters = {names[each.place, each.name]: each for each in parameters}
        self.fields = {names["body", name]: name for name in fields}
        self.whole_body = names.get(("request", "body"))
        """The param that is the body, when that has no fields to spread."""
        self.params = frozenset(names.values())
        self.schema = assembled(self._schema(), room)

    def param_like(self, name: str) -> str | None:
        """The one param that `name` spells in the target's way, or with another case, `_` or `-`."""
        alike = [param for param in self.params if fold(param) == fold(portable(name))]
        return alike[0] if len(alike) == 1 else None

    @property
    def aliases(self) -> dict[str, str]:
        """The params by the target's own names, where those had to change."""
        names = {param: each.name for param, each in self.parameters.items()} | self.fields
        return {name: param for param, name in reversed(names.items()) if name not in self.params}

    @property
    def is_spread(self) -> bool:
        return bool(self._forms)

    def _schema(self) -> JsonObject:
        properties = {
            param: _described(self._parameter_schema(each), param, each.name) for param, each in self.parameters.items()
        }
        schema: JsonObject = {"type": "object", "properties": properties}
        required = [param for param, each in self.parameters.items() if each.required]
        if self.body and self.whole_body:
            properties[self.whole_body] = _whole(self.body_schema, self.body)
            required += [self.whole_body] if self.body.required else []
        elif self.body:
            required += self._add_fields(schema, self.body)
        return schema | {"required": required} if required else schema

    def _parameter_schema(self, parameter: Parameter) -> JsonObject:
        schema = self._converter.convert(parameter.schema)
        return _not_empty(schema, parameter.style) if parameter.required else schema

    def _add_fields(self, schema: JsonObject, body: Body) -> list[str]:
        """Returns those that are always required."""
        params = {name: param for param, name in self.fields.items()}
        always = [name for name in params if all(name in form.required for form in self._forms)]
        for name, param in params.items():
            field = _as_field(self.field_schemas[name], body, is_required=name in always)
            if name in always:
                field = _as_required_field(field, name, body)
            note = "Required with any other field of the body." if name in always and not body.required else ""
            schema["properties"][param] = _described(field, param, name, note)
        if others := [form.others for form in self._forms if form.others not in (None, False)]:
            schema["additionalProperties"] = others[0] if len(self._forms) == 1 else True
            schema["description"] = "Any further params are sent as fields of the body."
        has_body: JsonObject = {"anyOf": [{"required": [param]} for param in params.values()]}
        rule: JsonObject = {} if body.required or not always else {"required": [params[name] for name in always]}
        if len(self._forms) > 1 and all(choices := [self._rule(form, params, always) for form in self._forms]):
            rule["anyOf"] = choices
        elif body.required and params and not (always or others) and opened(self.body_schema).get("minProperties"):
            rule = has_body
        if rule:
            # Model vendors refuse `anyOf` at the top of a schema.
            schema |= {"if": {"type": "object"} if body.required else has_body, "then": rule}
        return [params[name] for name in always] if body.required else []

    def _rule(self, form: _Form, params: dict[str, str], always: list[str]) -> JsonObject:
        """What one form asks beyond what the fields' united schemas do."""
        own = {name: each for name, each in form.fields.items() if each != self.field_schemas[name]}
        is_multipart = self.body is not None and self.body.kind == "multipart"
        narrowed: JsonObject = {} if is_multipart else {params[name]: own[name] for name in own if name in params}
        if form.others is False:
            narrowed |= {param: False for name, param in params.items() if name not in form.fields}
        required = [params[name] for name in form.required if name in params and name not in always]
        return ({"properties": narrowed} if narrowed else {}) | ({"required": required} if required else {})


def _names(wanted: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """Of several that want one name, the first that is already spelled so gets it, and the others their place."""
    names: dict[tuple[str, str], str] = {}
    taken: set[str] = set()
    for place, name in sorted(wanted, key=lambda each: each[0] != "path" and portable(each[1]) != each[1]):
        if (param := portable(name)) not in taken:
            names[place, name] = param
            taken.add(param)
    for place, name in wanted:
        number = 1
        while (place, name) not in names:
            if (param := portable(f"{place}_{portable(name)}{f'_{number}' if number > 1 else ''}")) not in taken:
                names[place, name] = param
                taken.add(param)
            number += 1
    return names


def _forms_of(schema: JsonObject, body: Body) -> list[_Form]:
    """Empty for a body that need not be an object."""
    if body.kind == "raw":
        return []
    is_form = body.kind in ("form", "multipart")
    forms: list[_Form] = []
    for form in _forms(schema, _Form({}, (), None), is_form, ()):
        if form is None or len(forms) == MAX_FORMS:
            forms = []
            break
        forms.append(form)
    return [_Form({}, (), True)] if is_form and not forms else forms


def _forms(schema: JsonObject, outer: _Form, is_object: bool, path: tuple[Definition, ...]) -> Iterator[_Form | None]:
    """Yields None for a shape that is not an object."""
    if "$ref" in schema:
        if schema["$ref"] in path:
            return
        path = (*path, schema["$ref"])
    schema, kinds = opened(schema), types_of(schema)
    if schema.get("type") == "null" or schema.get("enum") == [None]:
        return
    is_object = kinds == {"object"} or (is_object and not kinds)
    fields = outer.fields | schema.get("properties", {})
    for name in outer.fields.keys() & schema.get("properties", {}).keys():
        if not types_of(fields[name]):
            fields[name] = opened(outer.fields[name]) | opened(fields[name])
    required = (*outer.required, *schema.get("required", ()))
    others = True if "patternProperties" in schema else schema.get("additionalProperties", outer.others)
    holders = (schema, *schema.get("allOf", ()))
    groups = [each[key] for each in holders for key in ("anyOf", "oneOf") if key in each]
    if groups and (is_object or not kinds):
        rest = [{"anyOf": group} for group in groups[1:]]
        for choice in groups[0]:
            for form in _forms(choice, _Form(fields, required, others), is_object, path):
                yield from _forms({"allOf": rest}, form, True, path) if form and rest else [form]
    elif is_object:
        fields |= {name: {} for name in required if name not in fields}
        yield _Form(fields, required, True if others is None and not fields else others)
    else:
        yield None


def _united(forms: list[_Form]) -> JsonObject:
    variants: dict[str, list[JsonObject]] = {}
    for form in forms:
        for name, schema in form.fields.items():
            if schema not in variants.setdefault(name, []):
                variants[name].append(schema)
    return {name: each[0] if len(each) == 1 else _any_of(each) for name, each in variants.items()}


def _any_of(schemas: list[JsonObject]) -> JsonObject:
    if {} in schemas:
        return {}
    plain = [opened(schema) for schema in schemas]
    if all("enum" in each and each.get("type") == plain[0].get("type") for each in plain):
        choices = [choice for each in plain for choice in each["enum"]]
        common = {key: plain[0][key] for key in ("type", "description") if key in plain[0]}
        return common | {"enum": [choice for number, choice in enumerate(choices) if choices.index(choice) == number]}
    return {"anyOf": schemas}


def _as_field(schema: JsonObject, body: Body, is_required: bool) -> JsonObject:
    if body.kind == "multipart":
        return _with_files(schema)
    deletes_by_null = body.media_type.startswith("application/merge-patch") and not is_required
    return or_null(schema) if deletes_by_null else schema


def _as_required_field(schema: JsonObject, name: str, body: Body) -> JsonObject:
    if body.kind not in ("form", "multipart"):
        return schema
    default = Style(as_json=is_json_type(body.part_types.get(name, "")) or types_of(schema) == {"object"})
    return _not_empty(schema, body.styles.get(name, default))


def _not_empty(schema: JsonObject, style: Style) -> JsonObject:
    """No style has a spelling for an empty list or object, so the request would lack a name that it requires."""
    plain, kinds = opened(schema), set() if style.as_json else types_of(schema)
    if kinds == {"array"} and not plain.get("minItems"):
        return plain | {"minItems": 1}
    is_nameless = style.name == "form" and style.explode
    if kinds == {"object"} and not (is_nameless or plain.get("minProperties") or plain.get("required")):
        return plain | {"minProperties": 1}
    return schema


def _with_files(schema: JsonObject) -> JsonObject:
    plain = without_null(schema)
    if "items" in plain and is_file(plain["items"]):
        return plain | {"items": FILE_SCHEMA}
    if not is_file(schema):
        return schema
    return FILE_SCHEMA | {"description": f"{plain.get('description', '')} {FILE_SCHEMA['description']}".lstrip()}


def _whole(schema: JsonObject, body: Body) -> JsonObject:
    if body.kind == "json" or (body.kind == "xml" and types_of(schema) == {"array"}):
        return schema
    said = opened(schema).get("description", "")
    if takes_bytes(schema, body):
        description = f"{said} The content ({body.media_type}) in base64.".lstrip()
        return {"type": "string", "contentEncoding": "base64", "description": description}
    if types_of(schema) - {"string"}:
        return schema
    return opened(schema) | {"type": "string", "description": f"{said} Sent as {body.media_type}.".lstrip()}


def takes_bytes(schema: JsonObject, body: Body) -> bool:
    is_text = body.kind != "raw" or body.media_type.startswith("text/")
    is_untyped = not types_of(schema) and "anyOf" not in opened(schema)
    return body.kind != "json" and (
        opened(schema).get("format") == "binary"
        or (not is_text and (is_untyped or is_file(schema) or _only_wraps_a_file(schema)))
    )


def _only_wraps_a_file(schema: JsonObject) -> bool:
    """Authors copy a multipart upload's schema to a body that is the bare file."""
    fields = list(opened(schema).get("properties", {}).values())
    return len(fields) == 1 and is_file(fields[0])


def _described(schema: JsonObject, param: str, name: str, note: str = "") -> JsonObject:
    """Tells a model the target's own name for a param, where that cannot be seen in ours."""
    notes = [note, f"The API calls it {name}." if param != name.replace("-", "_") else ""]
    if not any(notes):
        return schema
    return schema | {"description": " ".join(filter(None, [opened(schema).get("description"), *notes]))}
