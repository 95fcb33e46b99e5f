from random import Random

import pytest
from jsonschema_rs import Draft202012Validator
from lxml import etree

from tests.soap.documents import element, fields, schema, wsdl
from tests.soap.generating import Generator
from tests.soap.test_mapping import CHOICE, TYPES, echo

PAIR = f"<xs:sequence>{fields(x='xs:int', y='xs:date')}</xs:sequence>"
CAT = '<xs:extension base="t:Pet"><xs:attribute name="lives" type="xs:byte" use="required"/></xs:extension>'
FISH = f'<xs:extension base="t:Pet"><xs:sequence>{fields(age="xs:duration")}</xs:sequence></xs:extension>'
MORE_TYPES = "".join(
    f'<xs:complexType name="{name}"><xs:complexContent>{extension}</xs:complexContent></xs:complexType>'
    for name, extension in {"Cat": CAT, "Fish": FISH}.items()
)
NILLABLE = f'<xs:complexType>{PAIR}<xs:attribute name="why"/></xs:complexType>'
CALENDAR = ("gYear", "gYearMonth", "gMonth", "gMonthDay", "gDay", "dateTime", "time", "duration")
OTHERS = ("language", "hexBinary", "base64Binary", "QName", "double", "unsignedByte", "negativeInteger", "NMTOKENS")
MANY = "<xs:choice>{}</xs:choice>".format
CASES = {
    "choice at the root": CHOICE,
    "choice beside other keys": CHOICE + fields(c="xs:int").replace("/>", ' minOccurs="0"/>'),
    "choice of lists": CHOICE.replace('"/>', '" maxOccurs="3"/>')
    + fields(c="xs:int").replace("/>", ' minOccurs="0"/>'),
    "inner choice": element(fields(id="xs:int") + CHOICE, "c"),
    "two long choices": "".join(MANY(fields(**{f"{name}{n}": "xs:int" for n in range(7)})) for name in "pq"),
    "optional group": PAIR.replace("<xs:sequence", '<xs:sequence minOccurs="0"'),
    "nil with attributes": f'<xs:element name="c" nillable="true">{NILLABLE}</xs:element>',
    "simple types": fields(**{name: f"xs:{name}" for name in CALENDAR + OTHERS}, ints="t:Ints"),
    "choice of groups": element(f"<xs:choice>{PAIR}{fields(z='xs:int')}</xs:choice>{CHOICE}", "c"),
    "derived types": fields(pet="t:Pet"),
    "wildcard": '<xs:any processContents="lax"/>',
}


@pytest.mark.parametrize("content", CASES.values(), ids=CASES)
async def test_arguments_drawn_from_the_schema_give_valid_xml(service, content):
    declarations = TYPES + MORE_TYPES + element(content)
    proxy, backend = await service(wsdl(declarations), echo)
    shown = (await proxy.get("/_reach/tools")).json["tools"][0]["inputSchema"]
    assert not shown.keys() & {"anyOf", "oneOf", "allOf"}
    validator, generator = (
        etree.XMLSchema(etree.fromstring(schema(declarations))),
        Generator(shown, Random(4), 0.5),
    )
    for _ in range(20):
        arguments = generator.draw(shown)
        assert (await proxy.tool("s_op", arguments)).error is None, arguments
        validator.assertValid(etree.fromstring(backend.seen[-1].body)[0][0])


@pytest.mark.parametrize(
    ("case", "arguments", "words"),
    [
        ("choice beside other keys", {"c": 1}, "must have a or b"),
        ("choice of lists", {"a": [1], "b": [2]}, "b cannot go with a"),
        ("two long choices", {"p1": 1}, "must have q0 or q1"),
        (
            "derived types",
            {"pet": {"_type": "Dog", "age": 1, "lives": 9}},
            "pet.lives has no place here (For _type Cat)",
        ),
        ("derived types", {"pet": {"_type": "Dog", "age": "P1D"}}, "pet.age must be of type integer"),
    ],
)
async def test_the_schema_itself_refuses_keys_that_do_not_go_together(service, case, arguments, words):
    proxy, _ = await service(wsdl(TYPES + MORE_TYPES + element(CASES[case])), echo)
    shown = (await proxy.get("/_reach/tools")).json["tools"][0]["inputSchema"]
    assert not Draft202012Validator(shown).is_valid(arguments)
    assert words in (await proxy.tool("s_op", arguments)).error["message"]


async def test_an_empty_list_is_no_choice(service):
    proxy, _ = await service(wsdl(element(CASES["choice of lists"])), echo)
    assert (await proxy.tool("s_op", {"a": [], "b": [2]})).data == {"b": [2]}
    assert (await proxy.tool("s_op", {"a": [1], "b": []})).data == {"a": [1]}


async def test_a_type_with_no_room_still_shows_what_it_requires(service):
    filler = fields(**{f"f{n}": "xs:int" for n in range(800)}).replace("/>", ' minOccurs="0"/>')
    inner = fields(id="xs:int") + fields(note="xs:string").replace("/>", ' minOccurs="0"/>')
    proxy, _ = await service(wsdl(element(filler + element(inner, "far"))), echo)
    shown = (await proxy.get("/_reach/tools")).json["tools"][0]["inputSchema"]["properties"]["far"]
    assert (list(shown["properties"]), shown["required"]) == (["id"], ["id"])
    value = {"far": {"id": 1, "note": "kept"}}
    assert (await proxy.tool("s_op", value)).data == value


async def test_a_nil_keeps_its_derived_type(service):
    proxy, _ = await service(wsdl(TYPES + element('<xs:element name="pet" type="t:Pet" nillable="true"/>')), echo)
    value = {"pet": {"_type": "Dog", "_nil": True}}
    assert (await proxy.tool("s_op", value)).data == value


async def test_a_nil_root_needs_none_of_its_choices(service):
    proxy, _ = await service(wsdl(element(CHOICE).replace('name="r"', 'name="r" nillable="true"')), echo)
    assert (await proxy.tool("s_op", {"_nil": True})).data == {"_nil": True}
    assert (await proxy.tool("s_op", {})).code == "invalid_params"


async def test_a_type_with_no_room_may_still_be_nil_with_attributes(service):
    filler = fields(**{f"f{n}": "xs:int" for n in range(800)}).replace("/>", ' minOccurs="0"/>')
    proxy, _ = await service(wsdl(element(filler + CASES["nil with attributes"])), echo)
    value = {"c": {"why": "unknown", "_nil": True}}
    assert (await proxy.tool("s_op", value)).data == value
