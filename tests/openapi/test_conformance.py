"""Arguments made from a tool's schema give a request that openapi-core accepts, and reads as those arguments.

openapi-core cannot read the label, matrix and spaceDelimited styles, so test_parameters.py alone covers those.
"""

import json
from random import Random

import pytest

from tests.openapi.generation import Generator, Judge
from tests.openapi.support import NUMBER, TEXT, body, document, param, record, ref

NUMBERS = {"type": "array", "items": NUMBER, "minItems": 1}
SCHEMAS = {
    "Named": record("name", name=TEXT | {"maxLength": 5}, born={"type": "string", "format": "date"}),
    "Cat": {"allOf": [ref("Named"), record("kind", "lives", kind=TEXT, lives=NUMBER | {"minimum": 1, "maximum": 9})]},
    "Dog": {"allOf": [ref("Named"), record("kind", "tricks", kind=TEXT, tricks={"type": "array", "items": TEXT})]},
    "Pet": {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": {"propertyName": "kind"}},
    "Home": record("pets", pets={"type": "array", "items": ref("Pet")}, annex=ref("Home"), open={"type": "boolean"}),
}
IN_QUERY = [
    param("q", required=True),
    param("code", schema=TEXT | {"pattern": r"^(SO|PO)-\d{4}/[^a-z]+$"}),
    param("needed", schema={"type": "array", "items": NUMBER}, required=True),
    param("each", schema=NUMBERS),
    param("joined", schema=NUMBERS, explode=False),
    param("piped", schema=NUMBERS, style="pipeDelimited", explode=False),
    param("filter", schema=record("eq", eq=TEXT), style="deepObject", explode=True),
]
ELSEWHERE = [
    param("id", "path", required=True),
    param("Ids", "header", NUMBERS),
    param("size", "cookie", NUMBER),
]
FORM = record("a", a=TEXT, n=NUMBER, on={"type": "boolean"})
DOCUMENTS = {
    "query": document(method="get", parameters=IN_QUERY),
    "elsewhere": document("/a/{id}", parameters=ELSEWHERE),
    "recursive": document(schemas=SCHEMAS, requestBody=body(ref("Home"))),
    "alternatives": document(schemas=SCHEMAS, requestBody=body(ref("Pet"))),
    "form": document(requestBody=body(FORM, "application/x-www-form-urlencoded")),
    "multipart": document(requestBody=body(record("a", a=TEXT), "multipart/form-data")),
}


@pytest.mark.parametrize("manner", [{}, {"every": True}, {"edges": True}], ids=["some", "every", "edges"])
@pytest.mark.parametrize("name", DOCUMENTS)
async def test_generated_arguments(api, name, manner):
    written = DOCUMENTS[name] | {"servers": [{"url": "/"}]}
    served, judge = await api(written), Judge(written)
    generator = Generator(await served.schema(), Random(1), texts=("a", "two words", "é&=+订单"), **manner)
    for _ in range(15):
        seen = await served.sent(arguments := generator.arguments())
        read = judge.read(seen.method, seen.target, seen.headers, seen.body)
        assert list(read.errors) == []
        places = read.parameters
        understood = {**places.path, **places.query, **places.header, **places.cookie, **(read.body or {})}
        assert json.loads(json.dumps(understood, default=str)) == arguments
