""".NET DataSets, which travel as a schema followed by a diffgram. In JSON each table is a list of rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

from reach_proxy.protocols.xml.builtins import BUILT_IN, STRING, natural_type
from reach_proxy.protocols.xml.document import XS, Element, name_of
from reach_proxy.protocols.xml.index import Index
from reach_proxy.protocols.xml.markup import Unfit
from reach_proxy.protocols.xml.model import Complex, Simple
from reach_proxy.protocols.xml.xsd import Schemas
from reach_proxy.values import Json, JsonObject

if TYPE_CHECKING:
    from reach_proxy.protocols.xml.reader import Reader
    from reach_proxy.protocols.xml.writer import Writer

_DIFFGRAM = "{urn:schemas-microsoft-com:xml-diffgram-v1}"
_MSDATA = "{urn:schemas-microsoft-com:xml-msdata}"
_NAME = "NewDataSet"


def is_dataset(element: Element) -> bool:
    return 0 < len(element) <= 2 and element[-1].tag == _DIFFGRAM + "diffgram"


def read(reader: Reader, element: Element) -> JsonObject:
    index, tables = Index(), Complex(None)
    schemas = Schemas(index)
    for schema in element.iterchildren(XS + "schema"):
        index.add(schema)
        for node in schema.iterfind(f"{XS}element[@{_MSDATA}IsDataSet]"):
            if (field := schemas.element(index.name_of(node))) and isinstance(field.type, Complex):
                tables = field.type
    own_reader = type(reader)(schemas)
    rows: JsonObject = {field.key: [] for field in tables.elements.values()}
    for data in element[-1]:
        if not str(data.tag).startswith(_DIFFGRAM):
            for row in data:
                table = tables.by_local_name.get(name_of(row))
                value = own_reader.field(row, table) if table else own_reader.unknown(row)
                rows.setdefault(name_of(row), []).append(value)
    return rows


def write(writer: Writer, tables: Json) -> str:
    """The schema is inferred from the rows, and every row is marked as inserted."""
    if not isinstance(tables, dict) or not all(map(_is_table, tables.values())):
        raise Unfit.because("must have a list of rows, each an object, under the name of each table")
    declarations, rows = [], []
    for name, table in tables.items():
        columns = _columns(table)
        cells = [
            writer.wrap(XS + "element", "", f' name="{writer.checked_name(key)}" minOccurs="0"{_typed(writer, type_)}')
            for key, type_ in columns.items()
        ]
        declarations.append(_declaration(writer, name, writer.wrap(XS + "sequence", "".join(cells))))
        for number, row in enumerate(table, 1):
            content = (
                writer.element(key, type_, row[key]) for key, type_ in columns.items() if row.get(key) is not None
            )
            marks = writer.attribute(_DIFFGRAM + "id", f"{name}{number}")
            rows.append(
                writer.wrap(name, "".join(content), marks + writer.attribute(_DIFFGRAM + "hasChanges", "inserted"))
            )
    choice = writer.wrap(XS + "choice", "".join(declarations), ' minOccurs="0" maxOccurs="unbounded"')
    root = _declaration(writer, _NAME, choice, writer.attribute(_MSDATA + "IsDataSet", "true"))
    schema = writer.wrap(XS + "schema", root, f' id="{_NAME}"')
    return schema + writer.wrap(_DIFFGRAM + "diffgram", writer.wrap(_NAME, "".join(rows)))


def _is_table(rows: Json) -> bool:
    return isinstance(rows, list) and all(isinstance(row, dict) for row in rows)


def _typed(writer: Writer, type_: Simple) -> str:
    return writer.attribute("type", writer.name(str(type_.name)))


def _declaration(writer: Writer, name: str, content: str, attributes: str = "") -> str:
    attributes = writer.attribute("name", writer.checked_name(name)) + attributes
    return writer.wrap(XS + "element", writer.wrap(XS + "complexType", content), attributes)


def _columns(rows: list[JsonObject]) -> dict[str, Simple]:
    seen: dict[str, set[Simple]] = {}
    for row in rows:
        for key, value in row.items():
            seen.setdefault(key, set()).update(() if value is None else [natural_type(value)])
    return {key: _common_type(types) for key, types in seen.items()}


def _common_type(types: set[Simple]) -> Simple:
    if len(types) == 1:
        return types.pop()
    return STRING if not types or types & {STRING, BUILT_IN["boolean"]} else BUILT_IN["decimal"]
