"""`protocol: xml`: plain XML over HTTP, with or without a schema."""

from __future__ import annotations

from functools import cached_property
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from reach_proxy.call import READ_METHODS, Call, Failure, HttpRequest, Reply
from reach_proxy.config.fields import FilePath, JsonValue, Location, Many
from reach_proxy.config.problems import Mistake, under
from reach_proxy.config.routes import RouteSettings
from reach_proxy.mapping.response import Answer
from reach_proxy.protocols.base import Context, Exchange, Ticket
from reach_proxy.protocols.documents import Fetcher
from reach_proxy.protocols.http.base import ProtocolOverHttp
from reach_proxy.protocols.http.judging import answer_of, answer_of_error, unreadable_answer
from reach_proxy.protocols.http.settings import OverHttp, RequestOverHttp
from reach_proxy.protocols.xml import wildcards
from reach_proxy.protocols.xml.document import XS, name_of, qualified, tag_of
from reach_proxy.protocols.xml.exchange import XmlExchange
from reach_proxy.protocols.xml.index import Index
from reach_proxy.protocols.xml.json_schema import schema_of
from reach_proxy.protocols.xml.markup import Markup, Unfit
from reach_proxy.protocols.xml.reader import Reader
from reach_proxy.protocols.xml.sources import Documents
from reach_proxy.protocols.xml.untyped import read_untyped
from reach_proxy.protocols.xml.writer import Writer
from reach_proxy.protocols.xml.xsd import Schemas
from reach_proxy.values import JsonObject


class XmlSettings(OverHttp):
    """A service that takes and gives plain XML."""

    xsd: Many[Location] = ()
    """The schemas of its requests and replies, as files or URLs."""
    catalog: dict[str, FilePath] = Field(default_factory=dict)
    """Files that stand in for the locations that the schemas import."""
    lists: Many[str] = ()
    """Without a schema: the elements of a reply that are lists even when there is only one."""


class XmlRequest(RequestOverHttp):
    """One XML document, or a GET that is answered with one."""

    method: Annotated[str, AfterValidator(str.upper), Field(pattern="^[A-Za-z]+$")] = "POST"
    """With GET, HEAD or OPTIONS the params go in the query."""
    root: str | None = None
    """The document's root element. Default: the one key of `body`."""
    namespace: str | None = None
    """The root's namespace."""
    body: JsonValue = None
    """A template of the root's content, or one JMESPath string over the params. Default: the params."""
    lists: Many[str] = ()
    """Added to the target's `lists`."""


class Xml(ProtocolOverHttp[XmlSettings, XmlRequest]):
    Settings = XmlSettings
    Request = XmlRequest

    def __init__(self, name: str, settings: XmlSettings, context: Context) -> None:
        super().__init__(name, settings, context)
        fetcher = Fetcher(settings, context)
        documents = Documents(fetcher.read, settings.catalog)
        self.schemas = Schemas(Index(documents))
        with under("xsd"):
            for location in settings.xsd:
                if (root := documents.load(location)).tag != XS + "schema":
                    raise Mistake(f"it is not an XML Schema; its root is <{name_of(root)}>")
                self.schemas.index.add(root, location)
        self.warnings += fetcher.warnings

    def compile(self, request: XmlRequest, route: RouteSettings) -> Exchange[Any, Any]:
        return XmlCall(self, request)


class XmlCall(XmlExchange):
    def __init__(self, protocol: Xml, request: XmlRequest) -> None:
        root, body = request.root, request.body
        if root is None and isinstance(body, dict) and len(body) == 1:
            [(root, body)] = body.items()
        super().__init__(protocol, request, body)
        self._method = request.method
        self.reads = request.method in READ_METHODS
        self._schemas = protocol.schemas
        self._lists = frozenset((*protocol.settings.lists, *request.lists))
        if root is None and (body is not None or request.method in ("POST", "PUT", "PATCH")):
            raise Mistake("name the document's root element in 'root'")
        try:
            self._tag = root and Markup().checked(qualified(request.namespace, root))
        except Unfit:
            raise Mistake(f"{root!r} is not a name that XML allows", "root") from None
        self._root = self._schemas.element(self._tag, exactly=False) if self._tag else None
        if self._tag and protocol.settings.xsd and self._root is None:
            raise Mistake(f"the schema has no element {root!r}", "root")

    @cached_property
    def content_schema(self) -> JsonObject | None:
        return schema_of(self._root, self._schemas) if self._root else None

    def build(self, params: JsonObject, call: Call, ticket: Ticket) -> HttpRequest:
        content = self.content(params, call, ticket)
        if not self._tag:
            return self.request(self._method, params, call, ticket, more_query=content)
        writer = Writer(self._schemas)
        try:
            root = writer.root(self._root, content) if self._root else wildcards.write(writer, self._tag, content)
        except Unfit as unfit:
            raise Failure.invalid(unfit.faults) from None
        content_type = f"application/xml; charset={self.charset_name}"
        return self.request(self._method, params, call, ticket, self.encode(writer.declared(root)), content_type)

    def read(self, raw: Reply) -> Answer:
        if not raw.body:
            return answer_of(raw)
        try:
            root = self.parse(raw)
        except ValueError as error:
            return answer_of_error(error, raw, self.charset)
        if name_of(root).lower() == "html":
            return unreadable_answer(raw, self.charset, "it is a web page")
        if field := self._schemas.element(tag_of(root), exactly=False):
            return answer_of(raw, Reader(self._schemas).root(root, field))
        value = read_untyped(root, self._lists)
        return answer_of(raw, value if isinstance(value, dict) else {"value": value} if value else {})
