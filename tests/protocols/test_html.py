"""Fields out of web pages."""

import pytest
from multidict import CIMultiDict

from reach_proxy.call import Reply
from reach_proxy.config.problems import Mistake
from reach_proxy.protocols.http.html import html_reader

PAGE = """<!doctype html><title>Order</title>
<h1> Order <b>SO</b>1<!-- draft --><script>track()</script><br>shipped&nbsp;&amp; paid</h1>
<ul><li class=item data-sku=A1><a href="/a?x=1&amp;y=2">Kettle</a><i>2</i>
<li class=item data-sku=B2><a href=/b>Cup</a></ul>
"""


def read(select, page=PAGE, status=200, kind="text/html", charset=None):
    body = page if isinstance(page, bytes) else page.encode()
    return html_reader(select, charset)(Reply(status, "", CIMultiDict({"Content-Type": kind}), body))


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("h1", "Order SO1 shipped & paid"),
        ("h2", None),
        (["h2"], []),
        (["li a"], ["Kettle", "Cup"]),
        ("li a::text", "Kettle"),
        ("li a @href", "/a?x=1&y=2"),
        (["li::attr(data-sku)"], ["A1", "B2"]),
        ({"selector": "a", "attribute": "HREF", "many": True}, ["/a?x=1&y=2", "/b"]),
        (
            [{"css": ".item", "fields": {"sku": "@data-sku", "count": "i"}}],
            [{"sku": "A1", "count": "2"}, {"sku": "B2", "count": None}],
        ),
    ],
)
def test_selections(written, expected):
    assert read({"title": "title", "it": written}).value == {"title": "Order", "it": expected}


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("<tr><th>A<th>A<th><tr><td>1<td>2<td>3<tr><td>4", [["1", "2", "3"], ["4", None, None]]),
        ("<thead><tr><td>A<td>A</thead><tr><td rowspan=2>1<td colspan=2>2<tr><td>3<td>4", ["122", "134"]),
        ("<tr><th>A<th>A<tr><td><table><tr><td>1</table><td>2<td>3", ["123"]),
        ("<tr><th>A<th>A", []),
    ],
)
def test_a_table_gives_an_object_for_each_row(rows, expected):
    objects = [dict(zip(["A", "A_2", "column_3"], cells, strict=True)) for cells in expected]
    assert read({"rows": "table"}, f"<table>{rows}</table>").value == {"rows": objects}


def test_headings_on_two_levels_are_joined_and_a_table_without_any_gives_lists():
    page = """<table id=a><tr><th rowspan=2>Item<th colspan=2>Price<tr><th>net<th>gross<tr><td>Cup<td>1<td>2</table>
              <table id=b><tr><th>Status<td>shipped<tr><th>Total<td>3</table>"""
    assert read({"a": "#a", "b": "#b"}, page).value == {
        "a": [{"Item": "Cup", "Price net": "1", "Price gross": "2"}],
        "b": [["Status", "shipped"], ["Total", "3"]],
    }


@pytest.mark.parametrize(
    ("head", "kind", "charset"),
    [
        ('<meta charset="gbk">', "text/html", None),
        ('<meta http-equiv=Content-Type content="text/html; charset=gb2312">', "text/html", None),
        ('<meta charset="utf-8">', "text/html; charset=gbk", None),
        ('<?xml version="1.0" encoding="utf-8"?>', "text/html; charset=utf-8", "gbk"),
    ],
)
def test_the_charset_is_the_targets_else_the_headers_else_the_pages(head, kind, charset):
    assert read({"p": "p"}, f"{head}<p>已发货".encode("gbk"), kind=kind, charset=charset).value == {"p": "已发货"}


@pytest.mark.parametrize("page", ["<title>Log in</title><form></form>", "", "<!-- -->", b"<h1>\xff"])
def test_a_page_with_none_of_the_fields_is_a_failure(page):
    assert read({"status": "h1", "items": ["li"]}, page).verdict == "upstream_failed"


@pytest.mark.parametrize(
    "rows", ["<tr><td colspan=1001>", "<tr><td colspan=900 rowspan=9999>" + "<tr><td>" * 9000], ids=["wide", "long"]
)
def test_spans_cannot_blow_a_table_up(rows):
    with pytest.raises(ValueError, match="a table has over"):
        read({"rows": "table"}, f"<table>{rows}</table>")


def test_an_error_status_keeps_its_meaning():
    in_json = read({"status": "h1"}, '{"message": "No such order"}', 404, "application/json")
    in_html = read({"status": "h1"}, "<h1>Gone</h1>", 404)

    assert (in_json.verdict, in_json.value) == ("rejected", {"message": "No such order"})
    assert (in_html.verdict, in_html.value) == ("rejected", {"status": "Gone"})


@pytest.mark.parametrize("written", ["td >", "a:nonsense", "svg|a", 3, ["a", "b"], {"css": "a", "atr": "href"}])
def test_a_bad_selection_is_a_mistake_at_its_key(written):
    with pytest.raises(Mistake) as raised:
        html_reader({"status": written}, None)
    assert raised.value.keys == ("status",)


@pytest.mark.parametrize(
    ("page", "found"),
    [
        ("<table id=it><tbody><form><tr><th>A</tr><tr><td>1</tr></form></tbody></table>", [{"A": "1"}]),
        ("<table id=it><tr><th>A<th>B</tr><tr><form><td>1</td><td>2</td></form></tr></table>", [{"A": "1", "B": "2"}]),
        ("<table id=it><tr><th>A<th>B<tr><th>x<td><tr><th>y<td>5</table>", [{"A": "x", "B": ""}, {"A": "y", "B": "5"}]),
        ("<table id=it><tr><th>Note<td><tr><th>Total<td>5</table>", [["Note", ""], ["Total", "5"]]),
        ("<table id=it><tr><td><table><tr><td>inner</table><td>2</table>", [["inner", "2"]]),
        ("<html><body>Header</body></html><p id=it>late", "late"),
        ("<p id=it>a<template><b>hidden</b>too</template>b", "ab"),
        ('<?xml version="1.0" encoding="gbk"?><p id=it>刘', "刘"),
    ],
)
async def test_an_untidy_page_loses_nothing(gateway, target, page, found):
    portal = await target(lambda seen: seen.send(page.encode("gbk"), kind="text/html"))
    route = {"id": "page", "target": "portal", "request": {"method": "GET"}, "response": {"select": {"it": "#it"}}}
    proxy = await gateway({"targets": {"portal": {"address": portal.url}}, "routes": [route]})

    assert (await proxy.tool("page")).data == {"it": found}
