"""Many tools behind four."""

import pytest

from tests.mcp.shop import over_http, post, request

FOUR = ["search_tools", "describe_tool", "call_read_tool", "call_write_tool"]


def with_reads(config, count):
    routes = [{"id": f"read_{number}", "target": "shop", "effect": "read"} for number in range(count)]
    return config | {"routes": [*config["routes"], *routes]}


def wsdl_of(count):
    def each(template):
        return "".join(template.replace("#", str(number)) for number in range(count))

    fields = '<xs:complexType><xs:sequence><xs:element name="Id" type="xs:string"/></xs:sequence></xs:complexType>'
    elements = each(f'<xs:element name="E#">{fields}</xs:element>')
    body = '<input><soap:body use="literal"/></input><output><soap:body use="literal"/></output>'
    return f"""<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/"
        xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:t" targetNamespace="urn:t">
      <types><xs:schema targetNamespace="urn:t">{elements}</xs:schema></types>
      {each('<message name="M#"><part name="body" element="t:E#"/></message>')}
      <portType name="P">
        {each('<operation name="Op#"><input message="t:M#"/><output message="t:M#"/></operation>')}
      </portType>
      <binding name="B" type="t:P"><soap:binding style="document" transport="http://schemas.xmlsoap.org/soap/http"/>
        {each(f'<operation name="Op#"><soap:operation soapAction="Op#"/>{body}</operation>')}
      </binding>
      <service name="S"><port name="P" binding="t:B"><soap:address location="http://127.0.0.1:1/"/></port></service>
    </definitions>"""


async def names_listed(proxy, headers=None):
    return [tool["name"] for tool in (await post(proxy, request("tools/list"), headers)).json["result"]["tools"]]


@pytest.mark.parametrize(
    ("mode", "more", "listed"), [("auto", 35, 40), ("auto", 36, 4), ("all", 36, 41), ("search", 0, 4)]
)
async def test_the_mode_decides_what_is_listed(shop, gateway, mode, more, listed):
    assert len(await names_listed(await gateway(with_reads(shop.config, more) | {"mcp": {"mode": mode}}))) == listed


async def test_only_an_agents_own_tools_count(shop, gateway):
    agents = {"few": {"key": "few", "scopes": "order_*"}, "reads": {"key": "reads", "scopes": "read_*"}}
    proxy = await gateway(with_reads(shop.config, 50) | {"agents": agents})

    assert await names_listed(proxy, {"X-AR-Key": "few"}) == ["order_query"]
    assert await names_listed(proxy, {"X-AR-Key": "reads"}) == FOUR[:3]
    async with over_http(proxy, headers={"X-AR-Key": "reads"}) as client:
        described = await client.call_tool("describe_tool", {"name": "order_query"})
        called = await client.call_tool("call_read_tool", {"name": "order_query", "arguments": {"order_id": "SO1"}})
    assert (described.is_error, called.is_error, shop.seen) == (True, True, [])


async def test_a_thousand_operations_cost_under_two_kilobytes(gateway):
    config = {"targets": {"erp": {"wsdl": "erp.wsdl", "expose": "*", "reads": "Op1*"}}}
    proxy = await gateway(config, {"erp.wsdl": wsdl_of(1000)})

    listing = await post(proxy, request("tools/list"))
    async with over_http(proxy) as client:
        described = (await client.call_tool("describe_tool", {"name": "erp_Op999"})).structured_content

    assert [tool["name"] for tool in listing.json["result"]["tools"]] == FOUR
    assert len(listing.body) < 2000
    assert (described["inputSchema"]["required"], described["call_with"]) == (["Id"], "call_write_tool")


async def test_a_model_finds_describes_and_calls(shop, gateway):
    shop.config["routes"][0]["match"] = {"keywords": ["order status"]}
    async with over_http(await gateway(with_reads(shop.config, 50))) as client:
        found = (await client.call_tool("search_tools", {"query": "my order status"})).structured_content["tools"][0]
        described = await client.call_tool("describe_tool", {"name": found["name"]})
        read = await client.call_tool(found["call_with"], {"name": found["name"], "arguments": '{"order_id": "SO1"}'})
        disguised = await client.call_tool("call_read_tool", {"name": "refund", "arguments": {"n": 1}})
        flattened = await client.call_tool("call_write_tool", {"name": "refund", "n": 2})
        unknown = await client.call_tool("call_write_tool", {"name": "refnud"})
        written = await client.call_tool("call_write_tool", {"name": "refund", "arguments": {"n": 3}})

    assert described.structured_content["inputSchema"]["required"] == ["order_id"]
    assert read.structured_content["id"] == "SO1"
    assert "Use call_write_tool" in disguised.content[0].text
    assert "n is not a param" in flattened.content[0].text
    assert "did you mean 'refund'" in unknown.content[0].text
    assert [seen.json for seen in shop.seen[1:]] == [written.structured_content] == [{"n": 3}]


async def test_a_route_keeps_a_name_that_search_would_use(shop, gateway):
    shop.config["routes"][3]["id"] = "search_tools"
    proxy = await gateway(shop.config | {"mcp": {"mode": "search"}})

    assert await names_listed(proxy) == ["reach_search_tools", *FOUR[1:]]
    async with over_http(proxy) as client:
        assert (await client.call_tool("search_tools", {"n": 1})).structured_content == {"n": 1}
        assert "tools" in (await client.call_tool("reach_search_tools", {"query": "order"})).structured_content
