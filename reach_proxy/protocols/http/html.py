"""`response.select`: text, attributes and tables out of a web page, by CSS selectors."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from cssselect import HTMLTranslator, SelectorError
from lxml import etree
from pydantic import AliasChoices, Field

from reach_proxy.call import Reply
from reach_proxy.config.fields import Model
from reach_proxy.config.problems import Mistake, under, validated
from reach_proxy.mapping.response import Answer
from reach_proxy.mapping.text import codec_of, parse_content_type
from reach_proxy.protocols.columns import distinct
from reach_proxy.protocols.http.judging import answer_of, answer_of_error, unreadable_answer
from reach_proxy.protocols.http.replies import read_reply
from reach_proxy.protocols.xml.document import Element, stopped_at_depth
from reach_proxy.values import Json, JsonObject, PastLimit

MAX_COLUMNS = 1000
MAX_CELLS = 5_000_000

_SUFFIX = re.compile(r"(?:@([\w:.-]+)|::attr\(([\w:.-]+)\)|::text)$")
_OWN_CHARSET = re.compile(
    rb"""<(?:meta[^>]{1,200}?charset|\?xml[^>]{1,50}?encoding)\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE
)
_PAGE_END = re.compile(rb"</(?:body|html)\s*>", re.IGNORECASE)
"""Browsers read on after these, and libxml2 does not."""
_UNSEEN = frozenset({"script", "style", "template"})
_BREAKS = re.compile(r"br|hr|p|div|li|d[dt]|t[rdh]|h[1-6]|option|pre|section|article|header|footer|blockquote")


class Selection(Model):
    """One field of `response.select`, written in full."""

    css: str = Field("", validation_alias=AliasChoices("css", "selector"))
    """The selector. Default: the element that the enclosing selection found."""
    attr: str | None = Field(None, validation_alias=AliasChoices("attr", "attribute"))
    """Take this attribute in place of the text."""
    all: bool = Field(False, validation_alias=AliasChoices("all", "many"))
    """Take every match, as a list, in place of the first."""
    fields: dict[str, Any] | None = None
    """Make an object of each match, from selections inside it."""


def html_reader(select: Mapping[str, Json], charset: str | None) -> Callable[[Reply], Answer]:
    """A `Mistake` is placed at the key of `select` that is wrong."""
    selectors = _selectors(select, "descendant-or-self::")

    def read(reply: Reply) -> Answer:
        try:
            page = _parse(reply, charset)
        except ValueError as error:
            return answer_of_error(error, reply, charset)
        matches = {name: [] if page is None else selector.find(page) for name, selector in selectors.items()}
        if any(matches.values()):
            return answer_of(reply, {name: selectors[name].value(found) for name, found in matches.items()})
        if reply.status >= 300:
            return read_reply(reply, charset)
        answer = unreadable_answer(reply, charset, "it is not the page that was expected")
        answer.complaint += ", in which 'response.select' finds nothing"
        return answer

    return read


def _parse(reply: Reply, charset: str | None) -> Element | None:
    declared = parse_content_type(reply.headers.get("Content-Type", ""))[1]
    own = _OWN_CHARSET.search(reply.body, 0, 4096)
    utf8 = reply.body.decode(codec_of(reply.body, charset, declared, own[1].decode() if own else None)).encode()
    parser = etree.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
    page = etree.fromstring(_PAGE_END.sub(b"", utf8), parser) if utf8.strip() else None
    if stopped_at_depth(parser):
        raise PastLimit("its elements nest deeper than 2048 levels")
    return page


def _selectors(select: Mapping[str, Json], axis: str) -> dict[str, _Selector]:
    selectors = {}
    for name, written in select.items():
        with under(name):
            selectors[name] = _Selector(validated(Selection, _in_full(written)), axis)
    return selectors


def _in_full(written: Json) -> JsonObject:
    if isinstance(written, list) and len(written) == 1:
        return {**_in_full(written[0]), "all": True}
    if isinstance(written, str):
        return {"css": written}
    if not isinstance(written, dict):
        raise Mistake("should be a CSS selector, a list of one selector, or a mapping with 'css'")
    return written


class _Selector:
    def __init__(self, settings: Selection, axis: str) -> None:
        css, self._attribute, self._all = settings.css.strip(), settings.attr, settings.all
        if suffix := _SUFFIX.search(css):
            css, self._attribute = css[: suffix.start()], suffix[1] or suffix[2]
        try:
            self._path = etree.XPath(HTMLTranslator().css_to_xpath(css, axis) if css.strip() else ".")
            self._path(etree.Element("html"))
        except (SelectorError, etree.XPathError) as error:
            raise Mistake(f"{css!r} is not a CSS selector that can be used: {error}") from error
        with under("fields"):
            self._fields = _selectors(settings.fields or {}, "descendant::")

    def find(self, within: Element) -> list[Element]:
        return list(self._path(within))

    def value(self, found: list[Element]) -> Json:
        if self._all:
            return [self._value_of(element) for element in found]
        return self._value_of(found[0]) if found else None

    def _value_of(self, element: Element) -> Json:
        if self._fields:
            return {name: selector.value(selector.find(element)) for name, selector in self._fields.items()}
        if self._attribute:
            return element.get(self._attribute.lower())
        return _table(element) if element.tag == "table" else _text(element)


def _text(element: Element) -> str:
    """As a browser would show it, on one line."""
    pieces = []
    walk = etree.iterwalk(element, events=("start", "end"))
    for event, node in walk:
        tag = str(node.tag)
        if _BREAKS.fullmatch(tag):
            pieces.append(" ")
        if event == "end":
            pieces.append("" if node is element else node.tail or "")
        elif tag in _UNSEEN and node is not element:
            walk.skip_subtree()
        else:
            pieces.append(node.text or "")
    return " ".join("".join(pieces).split())


def _table(table: Element) -> list[Json]:
    """An object for each row under the headings, or a list for each row if there are none."""
    rows = [cells for row in _nearest(table, "tr") if (cells := list(_nearest(row, "td", "th")))]
    grid = list(_grid(rows))
    depth = next((number for number, row in enumerate(rows) if not _is_heading(row)), len(rows))
    if not depth:
        return grid
    width = max(map(len, grid))
    headings = [" ".join(dict.fromkeys(filter(None, column))) for column in _columns(grid[:depth], width)]
    names = distinct(heading or f"column_{number}" for number, heading in enumerate(headings, 1))
    return [dict(zip(names, _padded(cells, width), strict=True)) for cells in grid[depth:]]


def _nearest(parent: Element, *tags: str) -> Iterator[Element]:
    """Old pages wrap rows and cells in `<form>` or `<font>`. An inner table's are not among them."""
    walk = etree.iterwalk(parent, events=("start",))
    next(walk)
    for _, node in walk:
        if node.tag in tags:
            yield node
        if node.tag in tags or node.tag == "table":
            walk.skip_subtree()


def _is_heading(cells: list[Element]) -> bool:
    """A lone `<th>` before empty cells labels its own row, not the columns."""
    if next(cells[0].iterancestors("thead", "table")).tag == "thead":
        return True
    if any(cell.tag == "td" and _text(cell) for cell in cells):
        return False
    return any(cell.tag == "th" for cell in cells[1:] or cells)


def _padded(cells: list[str | None], width: int) -> list[str | None]:
    return cells + [None] * (width - len(cells))


def _columns(grid: list[list[str | None]], width: int) -> Iterator[tuple[str | None, ...]]:
    return zip(*(_padded(cells, width) for cells in grid), strict=True)


def _grid(rows: list[list[Element]]) -> Iterator[list[str | None]]:
    """A cell that spans rows or columns is repeated in each."""
    from_above: dict[int, tuple[str, int]] = {}
    for row in rows:
        cells, column = from_above, 0
        for cell in row:
            content = _text(cell), _span(cell, "rowspan")
            for _ in range(_span(cell, "colspan")):
                while column in cells:
                    column += 1
                if column >= MAX_COLUMNS or (column + 1) * len(rows) > MAX_CELLS:
                    raise PastLimit(f"a table has over {MAX_COLUMNS} columns or {MAX_CELLS} cells")
                cells[column] = content
        yield [cells[column][0] if column in cells else None for column in range(max(cells) + 1)]
        from_above = {column: (text, left - 1) for column, (text, left) in cells.items() if left > 1}


def _span(cell: Element, attribute: str) -> int:
    digits = re.match(r"\s*([0-9]{1,5})", cell.get(attribute, ""))
    return max(int(digits[1]), 1) if digits else 1
