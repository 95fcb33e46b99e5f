"""Each folder under `quirks/` is a case reduced from a public bug report: a reply to read, or arguments to write."""

from pathlib import Path

import pytest
from lxml import etree

from reach_proxy.values import decode
from tests.soap.documents import envelope

QUIRKS = Path(__file__).with_name("quirks")
ARRAY_TYPE = "{http://schemas.xmlsoap.org/soap/encoding/}arrayType"
XSI_TYPE = "{http://www.w3.org/2001/XMLSchema-instance}type"


def having(name):
    return [pytest.param(file.parent, id=file.parent.name) for file in sorted(QUIRKS.glob(f"*/{name}"))]


def resolved(node, attribute):
    prefix, _, name = node.get(attribute, "").rpartition(":")
    return node.nsmap.get(prefix), name


@pytest.mark.parametrize("case", having("response.xml"))
async def test_a_reply_is_read(service, case):
    # The replies are under test here, so the request's message is given no parts.
    description = etree.parse(case / "service.wsdl").getroot()
    description.find("{*}message[@name='i']")[:] = []
    proxy, _ = await service(etree.tostring(description), (case / "response.xml").read_bytes())
    assert (await proxy.tool("s_op")).data == decode((case / "expected.json").read_bytes())


@pytest.mark.parametrize("case", having("arguments.json"))
async def test_arguments_are_written(service, case):
    proxy, backend = await service((case / "service.wsdl").read_bytes(), envelope(""))
    await proxy.tool("s_op", decode((case / "arguments.json").read_bytes()))
    sent = etree.fromstring(backend.seen[0].body).find("{*}Body")[0]
    for ours, wanted in zip(sent.iter(), etree.parse(case / "expected-body.xml").iter(), strict=True):
        assert (ours.tag, ours.text, len(ours)) == (wanted.tag, wanted.text, len(wanted))
        for attribute in {ARRAY_TYPE, XSI_TYPE}.intersection(wanted.keys()):
            assert resolved(ours, attribute) == resolved(wanted, attribute)
