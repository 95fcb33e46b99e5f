"""A document's schemas → a tool's."""

import pytest

from reach_proxy.values import encode
from tests.openapi.support import NUMBER, TEXT, body, document, param, record, ref


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (TEXT | {"enum": []}, TEXT),
        (TEXT | {"enum": [1, True, "a", "a"]}, TEXT | {"enum": ["1", "true", "a"]}),
        (NUMBER | {"enum": ["1"]}, NUMBER | {"enum": [1]}),
        (NUMBER | {"minimum": 0, "exclusiveMinimum": True}, NUMBER | {"exclusiveMinimum": 0}),
        (NUMBER | {"maximum": "9", "exclusiveMaximum": False, "multipleOf": 0}, NUMBER | {"maximum": 9}),
        (TEXT | {"pattern": r"^[\w-.]+$"}, TEXT),
        (TEXT | {"pattern": "/^a$/i"}, TEXT),
        (TEXT | {"pattern": "^a", "maxLength": -1, "x-go-name": "V"}, TEXT | {"pattern": "^a"}),
        (NUMBER | {"default": "none"}, NUMBER),
        (NUMBER | {"default": 5}, NUMBER | {"default": 5}),
        ({"type": "Long"}, NUMBER),
        ({"type": "time.Time"}, {}),
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "array", "enum": ["a"]}, {"type": "array", "items": {"enum": ["a"]}}),
        ({"type": "object", "properties": {}}, {"type": "object", "additionalProperties": True}),
        ({"properties": {"a": TEXT | {"required": True}}}, record("a", a=TEXT)),
        ({"allOf": [NUMBER | {"maximum": 9}, {"maximum": 5}]}, NUMBER | {"maximum": 5}),
        ({"anyOf": [{}, {"type": "array"}]}, {}),
        ({"$ref": "#/nowhere"}, {}),
        (True, {}),
    ],
)
async def test_slips_and_dialects(api, written, shown):
    served = await api(document(requestBody=body(record(v=written))))
    assert (await served.schema())["properties"]["v"] == shown


async def test_all_of_is_merged_and_read_only_fields_are_left_to_the_target(api):
    base = record("id", "name", id=NUMBER | {"readOnly": True}, name=TEXT) | {"additionalProperties": False}
    schemas = {"Base": base, "Pet": {"allOf": [ref("Base"), record("age", age=NUMBER, name={"maxLength": 3})]}}
    served = await api(document(schemas=schemas, requestBody=body(ref("Pet"))))
    assert await served.schema() == record("name", "age", name=TEXT | {"maxLength": 3}, age=NUMBER)
    assert await served.refused({"name": "a", "age": 1, "id": 1}) == ["id"]


async def test_recursion(api):
    node = record(n=NUMBER, children={"type": "array", "items": {"allOf": [ref("Node")], "description": "Child"}})
    served = await api(document(schemas={"Node": node}, requestBody=body(ref("Node"))))
    assert list((await served.schema())["$defs"]) == ["Node"]
    seen = await served.sent({"children": [{"children": [{"n": "3"}]}]})
    assert seen.json == {"children": [{"children": [{"n": 3}]}]}
    assert await served.refused({"children": [{"children": [{"n": "x"}]}]}) == ["children[0].children[0].n"]


@pytest.mark.parametrize(
    "schemas",
    [
        {"A": ref("A")},
        {"A": {"allOf": [ref("B")]}, "B": {"allOf": [ref("A")]}},
        {"A": {"anyOf": [ref("B"), TEXT]}, "B": {"anyOf": [ref("A"), NUMBER]}},
        {"A": {"anyOf": [ref("A"), TEXT]}},
    ],
)
async def test_a_schema_that_is_made_of_itself(api, schemas):
    served = await api(document(schemas=schemas, requestBody=body(record(v=ref("A")))))
    await served.schema()
    assert (await served.sent({"v": "a"})).json == {"v": "a"}


async def test_a_schema_grows_with_the_document_and_not_with_the_ways_through_it(api):
    schemas = {f"S{n}": record(a=ref(f"S{n + 1}"), b=ref(f"S{n + 1}")) for n in range(60)} | {"S60": TEXT}
    served = await api(document(schemas=schemas, requestBody=body(ref("S0"))))
    assert len(encode(await served.schema())) < 2 * len(encode(schemas))


async def test_far_types_of_a_huge_schema_are_left_open(api):
    schemas = {f"S{n}": record(next=ref(f"S{n + 1}"), n=NUMBER) for n in range(4000)} | {"S4000": TEXT}
    served = await api(document(schemas=schemas, requestBody=body(ref("S0"))))
    assert 900 < encode(await served.schema()).count(b'"next"') < 1100
    assert (await served.sent({"next": {"n": "1"}})).json == {"next": {"n": 1}}


CAT, DOG = record("lives", lives=NUMBER), record(tricks={"type": "array", "items": TEXT})
MAPPING = {"propertyName": "kind", "mapping": {"cat": "#/components/schemas/Cat", "dog": "Dog"}}
HEIRS = {"Cat": {"allOf": [ref("Pet"), CAT]}, "Dog": {"allOf": [ref("Pet"), DOG]}}


@pytest.mark.parametrize(
    "schemas",
    [
        {"Pet": {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": MAPPING}, "Cat": CAT, "Dog": DOG},
        {"Pet": record("kind", kind=TEXT) | {"discriminator": MAPPING}, **HEIRS},
        {"Pet": record(kind=TEXT) | {"oneOf": [ref("Cat"), ref("Dog")], "discriminator": MAPPING}, **HEIRS},
    ],
)
async def test_a_discriminator_picks_the_alternative(api, schemas):
    flat = await api(document(schemas=schemas, requestBody=body(ref("Pet"))))
    schema = await flat.schema()
    assert schema.keys().isdisjoint({"oneOf", "anyOf", "allOf"})
    assert (schema["properties"]["kind"]["enum"], schema["required"]) == (["cat", "dog"], ["kind"])
    assert (await flat.sent({"kind": "Cat", "lives": "9"})).json == {"kind": "cat", "lives": 9}
    assert await flat.refused({"kind": "cat"})
    nested = await api(document(schemas=schemas, requestBody=body(record(pet=ref("Pet")))))
    assert (await nested.sent({"pet": {"kind": "dog", "tricks": "sit"}})).json["pet"]["tricks"] == ["sit"]
    assert await nested.refused({"pet": {"kind": "cat"}}) == ["pet.lives"]


@pytest.mark.parametrize(
    ("discriminator", "kinds"), [(MAPPING, ["cat", "dog"]), ({"propertyName": "kind"}, ["Cat", "Dog"])]
)
async def test_alternatives_inherit_their_parents_discriminator(api, discriminator, kinds):
    schemas = {"Pet": record("kind", kind=TEXT) | {"discriminator": discriminator}, **HEIRS}
    served = await api(document(schemas=schemas, requestBody=body({"oneOf": [ref("Cat"), ref("Dog")]})))
    assert (await served.schema())["properties"]["kind"]["enum"] == kinds
    assert await served.refused({"kind": kinds[0]})
    assert (await served.sent({"kind": kinds[0], "lives": 9})).json == {"kind": kinds[0], "lives": 9}


async def test_an_heir_that_its_parents_mapping_omits_is_given_no_name(api):
    schemas = {"Pet": record("kind", kind=TEXT) | {"discriminator": MAPPING}, "Stray": {"allOf": [ref("Pet")]}, **HEIRS}
    served = await api(document(schemas=schemas, requestBody=body({"oneOf": [ref("Cat"), ref("Stray")]})))
    assert (await served.sent({"kind": "dog"})).json == {"kind": "dog"}


async def test_overlapping_alternatives_do_not_refuse_every_value(api):
    either = {"oneOf": [record(a=TEXT), record(b=TEXT)]}
    served = await api(document(requestBody=body(record(v=either))))
    assert (await served.sent({"v": {"a": "1"}})).json == {"v": {"a": "1"}}


async def test_alternatives_that_only_name_fields_are_exclusive(api):
    either = record(a=TEXT, b=TEXT) | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}
    served = await api(document(requestBody=body(record(v=either))))
    assert await served.refused({"v": {"a": "1", "b": "2"}}) == ["v"]


async def test_one_odd_operation_does_not_cost_the_others(api):
    written = document(schemas={"A": {"type": "array", "items": ref("A"), "enum": ["a"]}}, method="get")
    written["paths"] |= {
        "/odd": {"post": {"operationId": "odd", "requestBody": body(record(v=ref("A")))}},
        "/junk": {"put": {"parameters": [7, {"in": 1}, param("a b", "header")], "requestBody": [], "responses": 3}},
        "/none": None,
    }
    served = await api(written)
    assert list(await served.tools()) == ["t_op", "t_odd", "t_put_junk"]
    assert (await served.sent()).target == "/things"
    assert (await served.sent({}, "t_put_junk")).target == "/junk"
    assert (await served.gateway.tool("t_odd")).code == "no_route"
    (warning,) = served.gateway.pipeline.table.targets["t"].protocol.inspect()
    assert warning.startswith("odd cannot be called")
