"""Makes arguments from a tool's schema as a model might, and has openapi-core judge the request that they give."""

import json
from base64 import b64encode

import jsonschema_rs
from openapi_core import Config, OpenAPI
from openapi_core.contrib.werkzeug import WerkzeugOpenAPIRequest, WerkzeugOpenAPIResponse
from werkzeug.test import EnvironBuilder
from werkzeug.wrappers import Response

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
    def __init__(self, schema, random, texts=("a", "two words", "é&=?#%+订单"), matching=None):
        self.schema, self.random, self.texts, self.matching = schema, random, texts, matching
        self.validator = jsonschema_rs.Draft202012Validator(schema)

    def arguments(self, tries=100):
        for number in range(tries):
            self.share = self.random.random() if number < tries // 2 else 0
            if self.validator.is_valid(value := self.value(self.schema, 0)):
                return value
        return None

    def settled(self, schema):
        """With its reference followed and one of its alternatives chosen."""
        while key := next((key for key in ("$ref", "then", "anyOf", "oneOf") if key in schema), None):
            inner = schema[key]
            if key == "$ref":
                inner = self.schema["$defs"][inner.rpartition("/")[2]]
            elif key != "then":
                inner = self.random.choice(inner)
            both = {
                "properties": schema.get("properties", {}) | inner.get("properties", {}),
                "required": schema.get("required", []) + inner.get("required", []),
            }
            schema = {name: value for name, value in schema.items() if name != key} | inner | both
        return schema

    def value(self, schema, depth):
        schema, random = self.settled(schema), self.random
        if "enum" in schema:
            return random.choice([each for each in schema["enum"] if each is not None] or [None])
        kind = schema.get("type", "string")
        kind = kind if isinstance(kind, str) else kind[0]
        if kind == "object":
            properties = schema.get("properties", {})
            names = [name for name in properties if properties[name] is not False and depth < 5]
            names = [name for name in names if random.random() < self.share] + schema.get("required", [])
            return {name: self.value(properties.get(name) or {}, depth + 1) for name in names}
        if kind == "array":
            count = max(schema.get("minItems", 0), min(random.randint(1, 2), schema.get("maxItems", 2), 8 - depth))
            return [self.value(each, depth + 1) for each in schema.get("prefixItems") or [schema["items"]] * count]
        if kind in ("integer", "number"):
            low = int(schema.get("minimum", schema.get("exclusiveMinimum", 0)))
            return min(max(low, 0) + random.randint(1, 9), int(schema.get("maximum", 2**31)))
        return self.text(schema) if kind == "string" else random.random() < 0.5 if kind == "boolean" else None

    def text(self, schema):
        if schema.get("contentEncoding") == "base64":
            return b64encode(b"some bytes").decode()
        if "pattern" in schema and self.matching:
            return self.matching(schema["pattern"])
        text = FORMATS.get(schema.get("format")) or self.random.choice(self.texts)
        return text.ljust(schema.get("minLength", 0), "a")[: schema.get("maxLength")]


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
