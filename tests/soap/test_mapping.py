from decimal import Decimal

import pytest
from lxml import etree

from tests.soap.documents import element, envelope, fields, schema, wsdl

ASK = element("", "ask")
ANY = 'type="xs:anyType"'
DATASET = (
    '<xs:schema xmlns="" xmlns:m="urn:schemas-microsoft-com:xml-msdata"><xs:element name="DS" m:IsDataSet="true">'
    f'<xs:complexType><xs:choice maxOccurs="unbounded">{element(fields(n="xs:int"), "Row")}</xs:choice>'
    '</xs:complexType></xs:element></xs:schema><d:diffgram xmlns:d="urn:schemas-microsoft-com:xml-diffgram-v1">'
    '<DS xmlns=""><Row d:id="Row1"><n>7</n></Row></DS></d:diffgram>'
)
READINGS = {
    "out of order": (fields(a="xs:string", b="xs:string"), "<b>2</b><a>1</a>", {"a": "1", "b": "2"}),
    "unknown element": (fields(a="xs:int"), "<a>1</a><z>x</z>", {"a": 1, "z": "x"}),
    "control character": (fields(a="xs:string"), "<a>A&#x1B;B &amp; C</a>", {"a": "AB & C"}),
    "halves of a character": (fields(a="xs:string"), "<a>&#xD83D;&#xDE00;&#55357;&#56832;</a>", {"a": "😀😀"}),
    "long": (fields(a="xs:long"), "<a>9223372036854775807</a>", {"a": 2**63 - 1}),
    "date with offset": (fields(a="xs:date"), "<a>2024-10-11+02:00</a>", {"a": "2024-10-11+02:00"}),
    "midnight": (fields(a="xs:time"), "<a>24:00:00</a>", {"a": "00:00:00"}),
    "mysql dates": (
        fields(a="xs:dateTime", b="xs:dateTime"),
        "<a>2017-08-01 12:12:12</a><b>0000-00-00 00:00:00</b>",
        {"a": "2017-08-01T12:12:12", "b": None},
    ),
    "elements in a global simple element": (
        fields(a="xs:int"),
        "<group-id><z>1</z></group-id>",
        {"group-id": {"z": "1"}},
    ),
    "nil structure": (element(fields(x="xs:int"), "c"), '<c xsi:nil="true"/>', {"c": None}),
    "dataset": ('<xs:element ref="xs:schema"/><xs:any/>', DATASET, {"Row": [{"n": 7}]}),
}
TYPES = (
    '<xs:element name="head" abstract="true"/><xs:element name="group-id" type="xs:string" substitutionGroup="t:head"/>'
    '<xs:complexType name="Pet" abstract="true"/><xs:complexType name="Dog"><xs:complexContent>'
    f'<xs:extension base="t:Pet"><xs:sequence>{fields(age="xs:int")}</xs:sequence></xs:extension></xs:complexContent>'
    '</xs:complexType><xs:simpleType name="Ints"><xs:list itemType="xs:int"/></xs:simpleType>'
)
CHOICE = f"<xs:choice>{fields(a='xs:int', b='xs:int')}</xs:choice>"


def narrowed(base, facet, value):
    restriction = f'<xs:restriction base="xs:{base}"><xs:{facet} value="{value}"/></xs:restriction>'
    return f"<xs:simpleType>{restriction}</xs:simpleType>"


def union(*members):
    return f"<xs:simpleType><xs:union>{''.join(members)}</xs:union></xs:simpleType>"


def typed(**types):
    return "".join(f'<xs:element name="{name}">{type_}</xs:element>' for name, type_ in types.items())


ROUND_TRIPS = {
    "patterns": (
        typed(
            a=narrowed("double", "pattern", r"\d\.\d{3}E-\d{2}"),
            b=narrowed("decimal", "pattern", r"\.\d{2}"),
            c=narrowed("int", "pattern", r"\d{4}"),
            d=narrowed("string", "pattern", r"\S+"),
        ),
        {"a": Decimal("0.0015"), "b": Decimal("0.5"), "c": 0, "d": "no\u00a0break"},
    ),
    "unions": (
        typed(
            a=union(narrowed("string", "maxLength", 1), narrowed("int", "minInclusive", 0)),
            b=union(narrowed("int", "maxExclusive", 5), narrowed("string", "maxLength", 1)),
        ),
        {"a": 12, "b": "5"},
    ),
    "substitution": ('<xs:element ref="t:head"/>', {"group-id": "g <&>"}),
    "derived type": (fields(pet="t:Pet"), {"pet": {"_type": "Dog", "age": 3}}),
    "simple types": (
        fields(a="t:Ints", b="xs:QName", c="xs:double", d="xs:decimal", e="xs:string"),
        {"a": [1, 2], "b": "{urn:x}y", "c": "INF", "d": Decimal("0.10"), "e": ""},
    ),
    "interleaving": (
        CHOICE.replace("<xs:choice", '<xs:choice maxOccurs="9"'),
        {"a": [1, 3], "b": [2], "_order": ["a", "b", "a"]},
    ),
    "wildcard": ('<xs:any processContents="lax"/>', {"_any": {"x": {"y": ["1", "2"]}, "_names": {"x": "{urn:x}x"}}}),
    "name beyond ASCII": (fields(订单="xs:int"), {"订单": 1}),
}
ARRAYS = "".join(
    f'<xs:complexType name="{name}"><xs:complexContent><xs:restriction base="enc:Array"><xs:attribute '
    f'ref="enc:arrayType" w:arrayType="{item}[]"/></xs:restriction></xs:complexContent></xs:complexType>'
    for name, item in (("Ss", "xs:string"), ("Fs", "t:F"))
) + (f'<xs:complexType name="F"><xs:sequence>{fields(id="xs:string", values="t:Ss")}</xs:sequence></xs:complexType>')


def echo(seen):
    seen.send(seen.body, kind="text/xml")


@pytest.mark.parametrize(("content", "reply", "wanted"), READINGS.values(), ids=READINGS)
async def test_reads_what_servers_really_send(service, content, reply, wanted):
    description = wsdl(TYPES + ASK + element(content), 'element="t:ask"', 'element="t:r"')
    proxy, _ = await service(description, b"\n " + envelope(f'<other xmlns="urn:t">{reply}</other>'))
    assert (await proxy.tool("s_op")).data == wanted


@pytest.mark.parametrize(("content", "value"), ROUND_TRIPS.values(), ids=ROUND_TRIPS)
async def test_sends_valid_xml_that_reads_back_the_same(service, content, value):
    proxy, backend = await service(wsdl(TYPES + element(content)), echo)
    assert (await proxy.tool("s_op", value)).data == value
    validator = etree.XMLSchema(etree.fromstring(schema(TYPES + element(content))))
    validator.assertValid(etree.fromstring(backend.seen[0].body)[0][0])


@pytest.mark.parametrize(
    ("content", "value", "words"),
    [
        (CHOICE, {"a": 1, "b": 2}, "at most 1 of its fields (a, b)"),
        (CHOICE + fields(c="xs:int").replace("/>", ' minOccurs="0"/>'), {"a": 1, "b": 2}, "b cannot go with a"),
        (CHOICE, {}, "at least 1 of its fields (a, b)"),
        (fields(a="xs:date"), {"a": "tomorrow"}, "a must look like 2026-01-31"),
        (fields(a="xs:decimal"), {"a": Decimal("1e5000")}, "fewer than 4000 digits"),
        (fields(pet="t:Pet"), {"pet": {"_type": "Dog"}}, "pet.age is required"),
        ("<xs:any/>", {"_any": {"a><b": "x"}}, "is not a name that XML allows"),
    ],
)
async def test_refuses_what_the_schema_forbids(service, content, value, words):
    proxy, backend = await service(wsdl(TYPES + element(content)), echo)
    assert words in (await proxy.tool("s_op", value)).error["message"]
    assert not backend.seen


async def test_encoded_values_name_their_types_at_every_depth(service):
    proxy, backend = await service(wsdl(ARRAYS, 'type="t:Fs"', encoded=True), echo)
    rows = [{"id": "x", "values": ["a", "b"]}]
    assert (await proxy.tool("s_op", {"a": rows})).data == {"ret": rows}
    for mark in (b':F[1]"', b'arrayType="xsd:string[2]"', b'<id xsi:type="xsd:string">x'):
        assert mark in backend.seen[0].body


async def test_an_encoded_value_names_the_very_type_that_is_declared(service):
    proxy, backend = await service(wsdl("", 'type="enc:int"', encoded=True), echo)
    assert (await proxy.tool("s_op", {"a": 1})).data == {"ret": 1}
    assert b'xsi:type="soapenc:int"' in backend.seen[0].body


@pytest.mark.parametrize(("nillable", "code"), [("true", None), ("false", "invalid_params")])
async def test_an_array_that_declares_its_items_takes_null_only_if_they_are_nillable(service, nillable, code):
    items = f'<xs:sequence><xs:element name="i" type="xs:int" maxOccurs="9" nillable="{nillable}"/></xs:sequence>'
    array = f'<xs:complexContent><xs:restriction base="enc:Array">{items}</xs:restriction></xs:complexContent>'
    proxy, _ = await service(
        wsdl(f'<xs:complexType name="A">{array}</xs:complexType>', 'type="t:A"', encoded=True), echo
    )
    assert (await proxy.tool("s_op", {"a": [1, None]})).code == code


async def test_follows_references_and_reads_maps(service):
    reply = envelope(
        '<t:opResponse><ret enc:arrayType="xs:anyType[2]"><i href="#a"/><i href="#a"/></ret></t:opResponse>'
        '<multiRef id="a" enc:root="0" xmlns:ap="http://xml.apache.org/xml-soap" xsi:type="ap:Map">'
        '<item><key>k</key><value xsi:type="xs:int">1</value></item></multiRef>'
    )
    proxy, _ = await service(wsdl("", ANY, encoded=True), reply)
    assert (await proxy.tool("s_op", {"a": "x"})).data == {"ret": [{"k": 1}, {"k": 1}]}


async def test_references_cannot_multiply_a_reply(service):
    levels = "".join(f'<m id="n{n}"><a href="#n{n + 1}"/><b href="#n{n + 1}"/></m>' for n in range(40))
    proxy, _ = await service(wsdl("", ANY, encoded=True), envelope(f'<t:o><ret href="#n0"/></t:o>{levels}'))
    assert "times as large" in (await proxy.tool("s_op", {"a": "x"})).error["message"]


async def test_a_recursive_mixed_type_is_defined_once(service):
    node = '<xs:sequence><xs:element name="n" type="t:Node" minOccurs="0"/></xs:sequence>'
    declarations = f'<xs:complexType name="Node" mixed="true">{node}</xs:complexType>' + element(fields(n="t:Node"))
    proxy, _ = await service(wsdl(declarations), echo)
    value = {"n": {"n": {"n": {"value": "leaf"}}, "_text": ["before", "after"]}}
    assert (await proxy.tool("s_op", value)).data == value
    assert list((await proxy.get("/_reach/tools")).json["tools"][0]["inputSchema"]["$defs"]) == ["Node"]


async def test_a_dataset_is_written_with_its_own_schema(service):
    proxy, backend = await service(wsdl(element(element('<xs:element ref="xs:schema"/><xs:any/>', "set"))), echo)
    value = {"set": {"Row": [{"n": 1, "s": "<a>"}, {"n": Decimal("2.5")}], "Empty": []}}
    assert (await proxy.tool("s_op", value)).data == value
    own_schema, diffgram = etree.fromstring(backend.seen[0].body)[0][0][0]
    etree.strip_attributes(diffgram, "{urn:schemas-microsoft-com:xml-diffgram-v1}*")
    etree.XMLSchema(etree.fromstring(etree.tostring(own_schema))).assertValid(diffgram[0])


@pytest.mark.parametrize(
    ("attributes", "items", "wanted"),
    [
        ('enc:arrayType="xs:int[4]"', '<i enc:position="[1]">7</i><i enc:position="[3]">8</i>', [None, 7, None, 8]),
        ('enc:arrayType="xs:int[3]" enc:offset="[1]"', "<i>7</i><i>8</i>", [None, 7, 8]),
        ('enc:arrayType="xs:int[2,2]"', '<i enc:position="[1,0]">7</i>', [[None, None], [7, None]]),
    ],
)
async def test_a_sparse_array_has_null_in_its_gaps(service, attributes, items, wanted):
    proxy, _ = await service(wsdl("", ANY, encoded=True), envelope(f"<t:o><ret {attributes}>{items}</ret></t:o>"))
    assert (await proxy.tool("s_op", {"a": "x"})).data == {"ret": wanted}


async def test_nil_keeps_the_attributes_and_needs_none_of_the_content(service):
    type_ = f'<xs:sequence>{fields(x="xs:int")}</xs:sequence><xs:attribute name="why" use="required"/>'
    nillable = f'<xs:element name="c" nillable="true"><xs:complexType>{type_}</xs:complexType></xs:element>'
    proxy, _ = await service(wsdl(element(nillable)), echo)
    nil = {"why": "unknown", "_nil": True}
    assert (await proxy.tool("s_op", {"c": nil})).data == {"c": nil}
    assert "c.x cannot go with _nil" in (await proxy.tool("s_op", {"c": nil | {"x": 1}})).error["message"]
    assert "c must have x" in (await proxy.tool("s_op", {"c": {"why": ""}})).error["message"]


async def test_null_for_the_other_side_of_a_choice_is_absent(service):
    proxy, _ = await service(wsdl(element(element(CHOICE, "c"))), echo)
    assert (await proxy.tool("s_op", {"c": {"a": 1, "b": None}})).data == {"c": {"a": 1}}


async def test_a_wrong_count_of_a_repeated_choice_is_told_with_the_rule(service):
    choice = f'<xs:choice minOccurs="2" maxOccurs="3">{fields(a="xs:int", b="xs:int")}</xs:choice>'
    proxy, _ = await service(wsdl(element(element(choice, "pair"))), echo)
    message = (await proxy.tool("s_op", {"pair": {"a": [1, 2], "b": [3, 4]}})).error["message"]
    assert "(Give 2 to 3 of a, b)" in message
