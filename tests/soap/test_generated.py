import re
from random import Random

import pytest
from jsonschema_rs import Draft202012Validator
from lxml import etree

from tests.soap.documents import element, fields, schema, wsdl
from tests.soap.generating import Generator
from tests.soap.test_mapping import CHOICE, TYPES, echo, narrowed, typed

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


def repeated(content, least, most):
    """Puts the bounds on the first tag."""
    return re.sub("/?>", rf' minOccurs="{least}" maxOccurs="{most}"\g<0>', content, count=1)


def derived(name, base, method, content):
    derivation = f'<xs:{method} base="t:{base}"><xs:sequence>{content}</xs:sequence></xs:{method}>'
    return f'<xs:complexType name="{name}"><xs:complexContent>{derivation}</xs:complexContent></xs:complexType>'


def optional(count, prefix="f"):
    return fields(**{f"{prefix}{n}": "xs:int" for n in range(count)}).replace("/>", ' minOccurs="0"/>')


def constrained(kind, selector, field, content):
    rule = f'<xs:{kind} name="k"><xs:selector xpath="{selector}"/><xs:field xpath="{field}"/></xs:{kind}>'
    return element(content, "c").removesuffix("</xs:element>") + rule + "</xs:element>"


async def shown_by(proxy):
    return (await proxy.get("/_reach/tools")).json["tools"][0]["inputSchema"]


ITEM = '<xs:element name="x"/>'
MORE_TYPES += (
    f'<xs:complexType name="Bag"><xs:sequence>{repeated(ITEM, 0, 2)}</xs:sequence></xs:complexType>'
    + derived("One", "Bag", "restriction", ITEM)
    + derived("More", "Bag", "extension", fields(z="xs:int"))
    + '<xs:complexType name="Row"><xs:attribute name="id" type="xs:int"/></xs:complexType>'
    '<xs:complexType name="Tag"><xs:attribute name="id" type="xs:int" use="required"/></xs:complexType>'
    '<xs:element name="bag" type="t:Bag" block="extension"/>'
    '<xs:element name="one" type="t:One" substitutionGroup="t:bag"/>'
    '<xs:element name="more" type="t:More" substitutionGroup="t:bag"/>'
    '<xs:element name="sole" type="xs:int" block="substitution"/><xs:element name="twin" substitutionGroup="t:sole"/>'
)
ROWS = repeated(fields(row="t:Row"), 2, 9)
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
    "strict wildcard": element("<xs:any/>", "c"),
    "repeated strict wildcard": element(repeated('<xs:any namespace="##targetNamespace"/>', 1, "unbounded"), "c"),
    "wildcard for other namespaces": element('<xs:any namespace="##other" processContents="lax"/>', "c"),
    "choice made three times": repeated(CHOICE, 3, 3),
    "choice made at most twice": repeated(CHOICE, 0, 2),
    "choice of repeated groups": MANY(repeated(PAIR, 3, 3) + repeated(fields(z="xs:int"), 4, 9)),
    "choice among very many": element(MANY(fields(**{f"p{n}": "xs:int" for n in range(50)})), "c"),
    "list restricted to one element of any type": fields(c="t:Bag"),
    "blocked types": '<xs:element name="c" type="t:Bag" block="extension"/>',
    "blocked substitutes": '<xs:element ref="t:bag"/><xs:element ref="t:sole"/>',
    "patterns on dates": typed(
        a=narrowed("date", "pattern", ".{10}"),
        b=narrowed("dateTime", "pattern", r".*\.\d{3}Z"),
        c=narrowed("gYear", "pattern", "2..."),
    ),
    "nil of an abstract type": '<xs:element name="pet" type="t:Pet" nillable="true"/>',
    "nillable with a required attribute": '<xs:element name="c" type="t:Tag" nillable="true"/>',
    "nillable with a fixed value": '<xs:element name="c" type="xs:int" nillable="true" fixed="1"/>',
    "key": constrained("key", "t:rows/t:row", "@id", element(ROWS, "rows")),
    "unique values": constrained("unique", ".//t:n", ".", repeated(fields(n="xs:string"), 2, 9)),
    "entities": repeated(fields(e="xs:ENTITIES"), 0, 1) + MANY(fields(f="xs:ENTITY", g="xs:int")),
    "required name beyond ASCII": fields(订单="xs:int"),
    "lists and choices with no room": optional(800)
    + element(repeated(element(CHOICE, "row"), 1, 9) + element(repeated(CHOICE, 1, "unbounded"), "some"), "far"),
    "element named type with no room": optional(800) + element(fields(type="xs:int"), "far"),
    "abstract type with no room": optional(800) + element(fields(pet="t:Pet"), "far"),
    "derived types with no room": optional(798) + fields(pet="t:Pet"),
}


@pytest.mark.parametrize("content", CASES.values(), ids=CASES)
async def test_arguments_drawn_from_the_schema_give_valid_xml(service, content):
    declarations = TYPES + MORE_TYPES + element(content)
    proxy, backend = await service(wsdl(declarations), echo)
    shown = await shown_by(proxy)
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
        ("choice among very many", {"c": {}}, "c must have p0 or p1"),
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
    shown = await shown_by(proxy)
    assert not Draft202012Validator(shown).is_valid(arguments)
    assert words in (await proxy.tool("s_op", arguments)).error["message"]


@pytest.mark.parametrize(
    ("content", "value"),
    [
        (constrained("unique", "t:row", "@id", ROWS), {"c": {"row": [{}, {}]}}),
        (constrained("key", "row", "@id", ROWS), {"c": {"row": [{}, {}]}}),
        (repeated(CHOICE, 3, 3), {"a": [1, 2], "b": [3]}),
        (CASES["strict wildcard"], {"c": {"_any": {"x": "1", "_names": {"x": "{urn:x}x"}}}}),
        (CASES["wildcard for other namespaces"], {"c": {"_any": {"x": "1", "_names": {"x": "{urn:x}x"}}}}),
    ],
    ids=["unique without its field", "selector in no namespace", "shared rounds", "undeclared element", "_names"],
)
async def test_the_schema_leaves_room_for(service, content, value):
    proxy, _ = await service(wsdl(TYPES + MORE_TYPES + element(content)), echo)
    assert (await proxy.tool("s_op", value)).data == value


async def test_an_offered_element_is_not_mistaken_for_a_reserved_key(service):
    declarations = fields(order="xs:int", note="xs:int") + element(repeated("<xs:any/>", 1, "unbounded"))
    proxy, _ = await service(wsdl(declarations), echo)
    value = {"_any": {"order": [1, 3], "note": 2, "_order": ["order", "note", "order"]}}
    assert (await proxy.tool("s_op", value)).data == value


async def test_a_pattern_does_not_replace_that_of_its_base(service):
    inner = narrowed("string", "pattern", "a.*")
    outer = f'<xs:simpleType><xs:restriction>{inner}<xs:pattern value=".*z"/></xs:restriction></xs:simpleType>'
    proxy, _ = await service(wsdl(element(typed(a=outer))), echo)
    codes = [(await proxy.tool("s_op", {"a": text})).code for text in ("az", "bz", "ay")]
    assert codes == [None, "invalid_params", "invalid_params"]


async def test_a_format_that_a_pattern_contradicts_is_left_out(service):
    proxy, _ = await service(wsdl(element(typed(a=narrowed("dateTime", "pattern", ".{19}")))), echo)
    shown = (await shown_by(proxy))["properties"]["a"]
    assert Draft202012Validator(shown, validate_formats=True).is_valid("2026-03-04T05:06:07")


async def test_an_empty_list_is_no_choice(service):
    proxy, _ = await service(wsdl(element(CASES["choice of lists"])), echo)
    assert (await proxy.tool("s_op", {"a": [], "b": [2]})).data == {"b": [2]}
    assert (await proxy.tool("s_op", {"a": [1], "b": []})).data == {"a": [1]}
    assert not Draft202012Validator(await shown_by(proxy)).is_valid({"a": []})


async def test_a_type_with_no_room_still_shows_what_it_requires(service):
    inner = fields(id="xs:int") + fields(note="xs:string").replace("/>", ' minOccurs="0"/>')
    proxy, _ = await service(wsdl(element(optional(800) + element(inner, "far"))), echo)
    shown = (await shown_by(proxy))["properties"]["far"]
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
    proxy, _ = await service(wsdl(element(optional(800) + CASES["nil with attributes"])), echo)
    value = {"c": {"why": "unknown", "_nil": True}}
    assert (await proxy.tool("s_op", value)).data == value
