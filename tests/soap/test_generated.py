from random import Random

import pytest
from lxml import etree

from tests.soap.documents import element, fields, schema, wsdl
from tests.soap.generating import Generator
from tests.soap.test_mapping import CHOICE, TYPES, echo

PAIR = f"<xs:sequence>{fields(x='xs:int', y='xs:date')}</xs:sequence>"
CAT = '<xs:extension base="t:Pet"><xs:attribute name="lives" type="xs:byte" use="required"/></xs:extension>'
MORE_TYPES = f'<xs:complexType name="Cat"><xs:complexContent>{CAT}</xs:complexContent></xs:complexType>'
NILLABLE = f'<xs:complexType>{PAIR}<xs:attribute name="why"/></xs:complexType>'
CALENDAR = ("gYear", "gYearMonth", "gMonth", "gMonthDay", "gDay", "dateTime", "time", "duration")
OTHERS = ("language", "hexBinary", "base64Binary", "QName", "double", "unsignedByte", "negativeInteger", "NMTOKENS")
# Optional keys are drawn only where the schema can say which of them go together.
CASES = {
    "choice at the root": (CHOICE, 0.5),
    "inner choice": (element(fields(id="xs:int") + CHOICE, "c"), 0.5),
    "optional group": (PAIR.replace("<xs:sequence", '<xs:sequence minOccurs="0"'), 0.5),
    "nil with attributes": (f'<xs:element name="c" nillable="true">{NILLABLE}</xs:element>', 0.5),
    "simple types": (fields(**{name: f"xs:{name}" for name in CALENDAR + OTHERS}, ints="t:Ints"), 0.5),
    "choice of groups": (element(f"<xs:choice>{PAIR}{fields(z='xs:int')}</xs:choice>{CHOICE}", "c"), 0),
    "derived types": (fields(pet="t:Pet"), 0),
    "wildcard": ('<xs:any processContents="lax"/>', 0),
}


@pytest.mark.parametrize(("content", "eagerness"), CASES.values(), ids=CASES)
async def test_arguments_drawn_from_the_schema_give_valid_xml(service, content, eagerness):
    declarations = TYPES + MORE_TYPES + element(content)
    proxy, backend = await service(wsdl(declarations), echo)
    shown = (await proxy.get("/_reach/tools")).json["tools"][0]["inputSchema"]
    assert not shown.keys() & {"anyOf", "oneOf", "allOf"}
    validator, generator = (
        etree.XMLSchema(etree.fromstring(schema(declarations))),
        Generator(shown, Random(4), eagerness),
    )
    for _ in range(20):
        arguments = generator.draw(shown)
        assert (await proxy.tool("s_op", arguments)).error is None, arguments
        validator.assertValid(etree.fromstring(backend.seen[-1].body)[0][0])
