"""Makes arguments from a tool's schema as a model might, and has openapi-core judge the request that they give."""

import json
import math
from base64 import b64encode

import jsonschema_rs
from openapi_core import Config, OpenAPI
from openapi_core.contrib.werkzeug import WerkzeugOpenAPIRequest, WerkzeugOpenAPIResponse
from werkzeug.test import EnvironBuilder
from werkzeug.wrappers import Response

from tests.openapi.patterns import text_matching

DEEPEST_OPTIONAL = 5
TEXTS = ("a", "two words", "é&=?#%+订单")
FORMATS = {
    "date": "2026-03-04",
    "date-time": "2026-03-04T05:06:07Z",
    "time": "05:06:07",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "email": "someone@example.com",
    "uri": "https://example.com/a",
    "uri-reference": "https://example.com/a",
    "byte": "aGVsbG8=",
}


class Generator:
    """`every` asks for all optional fields, and `edges` also draws null, empty collections and the bounds."""

    def __init__(self, schema, random, texts=TEXTS, every=False, edges=False):
        self.schema, self.random, self.texts, self.every, self.edges = schema, random, texts, every, edges
        self.validator = jsonschema_rs.Draft202012Validator(schema)

    def arguments(self, tries=100):
        for _ in range(tries):
            self.share = 1 if self.every else self.random.random()
            if self.validator.is_valid(value := self.value(self.schema, 0)):
                return value
        return None

    def settled(self, schema):
        """With its references followed and one of each group of alternatives chosen."""
        while key := next((key for key in ("$ref", "allOf", "then", "anyOf", "oneOf") if key in schema), None):
            inner, schema = schema[key], {name: value for name, value in schema.items() if name != key}
            if key == "$ref":
                inner = self.schema["$defs"][inner.rpartition("/")[2]]
            elif key in ("anyOf", "oneOf"):
                wanted = [each for each in inner if self.edges or each.get("type") != "null"]
                wanted = [each for each in wanted if _common_choices(schema, each) != []]
                chosen = self.random.choice(wanted or inner)
                inner = _without_rivals(chosen, inner) if key == "oneOf" else chosen
            for each in inner if key == "allOf" else [inner]:
                schema = _both(schema, self.settled(each))
        return schema

    def value(self, schema, depth):
        schema = self.settled(schema)
        if "enum" in schema:
            return self.choice(schema["enum"], None)
        kinds = schema.get("type", "string")
        match self.choice(kinds, "null") if isinstance(kinds, list) else kinds:
            case "object":
                return self.fields(schema, depth)
            case "array":
                return self.items(schema, depth)
            case "integer" | "number":
                return self.number(schema)
            case "string":
                return self.text(schema)
            case "boolean":
                return self.random.random() < 0.5
        return None

    def choice(self, choices, null):
        return self.random.choice([each for each in choices if self.edges or each != null] or [null])

    def fields(self, schema, depth):
        properties, others = schema.get("properties", {}), schema.get("additionalProperties")
        if isinstance(others, dict) and "propertyNames" not in schema:
            properties = properties | {"1": others}
        offered = [name for name in properties if properties[name] is not False]
        names = [name for name in offered if depth < DEEPEST_OPTIONAL and self.random.random() < self.share]
        names = list(dict.fromkeys(schema.get("required", []) + names))
        spare = [name for name in (*offered, "2") if name not in names]
        names += spare[: max(0, schema.get("minProperties", 0) - len(names))]
        return {
            name: self.value(properties.get(name) or {}, depth + 1) for name in names[: schema.get("maxProperties")]
        }

    def items(self, schema, depth):
        count = min(self.random.randint(0 if self.edges else 1, 2), schema.get("maxItems", 2), 8 - depth)
        schemas = schema.get("prefixItems") or [schema.get("items", {})] * max(count, schema.get("minItems", 0))
        items = [self.value(each, depth + 1) for each in schemas]
        return list({json.dumps(each): each for each in items}.values()) if schema.get("uniqueItems") else items

    def number(self, schema):
        low, high = -math.inf, math.inf
        if "minimum" in schema or "exclusiveMinimum" in schema:
            low = math.ceil(schema["minimum"]) if "minimum" in schema else math.floor(schema["exclusiveMinimum"]) + 1
        if "maximum" in schema or "exclusiveMaximum" in schema:
            high = math.floor(schema["maximum"]) if "maximum" in schema else math.ceil(schema["exclusiveMaximum"]) - 1
        usual = min(max(low, 0) + self.random.randint(1, 9) * schema.get("multipleOf", 1), high)
        return self.random.choice([usual, *filter(math.isfinite, (low, high))]) if self.edges else usual

    def text(self, schema):
        if schema.get("contentEncoding") == "base64":
            return b64encode(b"some bytes").decode()
        shortest, longest, pattern = schema.get("minLength", 0), schema.get("maxLength"), schema.get("pattern", "")
        text = (FORMATS.get(schema.get("format")) or self.random.choice(self.texts)).ljust(shortest, "a")[:longest]
        if pattern:
            fits = jsonschema_rs.Draft202012Validator(schema).is_valid
            drawn = (text_matching(pattern, self.random, shortest + 6) for _ in range(200))
            return text if fits(text) else next(filter(fits, filter(None, drawn)), text)
        return text


def _both(outer, inner):
    ours, theirs = outer.get("properties", {}), inner.get("properties", {})
    fields = ours | theirs
    for name in ours.keys() & theirs.keys():
        pair = [ours[name], theirs[name]]
        fields[name] = False if False in pair else {"allOf": pair}
    both = outer | inner | {"properties": fields, "required": outer.get("required", []) + inner.get("required", [])}
    return both | {"enum": common} if (common := _common_choices(outer, inner)) else both


def _common_choices(one, other):
    return [each for each in one["enum"] if each in other["enum"]] if "enum" in one and "enum" in other else None


def _without_rivals(chosen, alternatives):
    """A tool keeps `oneOf` only where the alternatives do nothing but name required fields."""
    rivals = {name for each in alternatives for name in each.get("required", ())} - set(chosen.get("required", ()))
    return chosen | {"properties": dict.fromkeys(sorted(rivals), False)}


class Judge:
    def __init__(self, document):
        self.api = OpenAPI.from_dict(json.loads(json.dumps(document)), Config(spec_validator_cls=None))

    def read(self, *request):
        """What openapi-core makes of a method, target, headers and body, with its `errors`."""
        return self.api.unmarshal_request(_request(*request))

    def check_reply(self, request, reply):
        response = Response(reply.body, reply.status, content_type=reply.headers["Content-Type"])
        self.api.validate_response(_request(*request), WerkzeugOpenAPIResponse(response))


def _request(method, target, headers, body):
    path, _, query = target.partition("?")
    request = EnvironBuilder(path, query_string=query, method=method, headers=list(headers.items()), data=body)
    return WerkzeugOpenAPIRequest(request.get_request())
