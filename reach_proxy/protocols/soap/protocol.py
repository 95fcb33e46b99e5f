"""`protocol: soap`: a WSDL's operations, where they are, and the credentials that go inside the envelope."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from yarl import URL

from reach_proxy.call import Call
from reach_proxy.config.problems import Mistake, under
from reach_proxy.config.routes import RouteSettings
from reach_proxy.config.tree import suggest
from reach_proxy.mapping.mask import credentials_in
from reach_proxy.protocols.base import Context, Exchange, Operation
from reach_proxy.protocols.documents import Fetcher
from reach_proxy.protocols.http.base import ProtocolOverHttp
from reach_proxy.protocols.soap.body import Body
from reach_proxy.protocols.soap.exchange import SoapCall
from reach_proxy.protocols.soap.headers import ADDRESSING, addressing_of
from reach_proxy.protocols.soap.security import Security
from reach_proxy.protocols.soap.settings import SoapAuth, SoapRequest, SoapSettings
from reach_proxy.protocols.soap.wsdl import Port, Wsdl
from reach_proxy.protocols.xml.sources import Documents
from reach_proxy.protocols.xml.xsd import Schemas


class Soap(ProtocolOverHttp[SoapSettings, SoapRequest]):
    Settings = SoapSettings
    Request = SoapRequest
    auth_kinds = ProtocolOverHttp.auth_kinds | {"wsse"}

    def __init__(self, name: str, settings: SoapSettings, context: Context) -> None:
        super().__init__(name, settings, context)
        fetcher = Fetcher(settings, context)
        with under("wsdl"):
            self._wsdl = Wsdl(settings.wsdl, Documents(fetcher.read, settings.catalog))
        self.schemas = Schemas(self._wsdl.index)
        self._operations = self._wsdl.operations(self._wsdl.ports(settings.service, settings.port))
        ports = dict.fromkeys(each.port for each in self._operations.values())
        self._addressing = {port: addressing_of(self._wsdl, port) for port in ports}
        self._urls = {} if settings.address else self._urls_on_first_host(list(ports))
        if not self._operations:
            raise Mistake("; ".join(["the WSDL has no operation to call", *self._wsdl.problems[:3]]), "wsdl")
        self.warnings += [*fetcher.warnings, *self._wsdl.problems]
        self._security = self._security_of(settings.auth, "auth")
        self._security_by_agent = {
            agent: self._security_of(auth, "auth_by_agent", agent) for agent, auth in settings.auth_by_agent.items()
        }

    def _urls_on_first_host(self, ports: list[Port]) -> dict[Port, URL]:
        """A target is one host, so the operations of a port elsewhere are left out."""
        urls = {}
        for port in ports:
            try:
                urls[port] = self.parse_address(port.address if port.address and "://" in port.address else "")
            except Mistake:
                continue
        first = next(iter(urls.values()), URL())
        for port in [port for port, url in urls.items() if url.origin() != first.origin()]:
            self._wsdl.problems.append(f"the port {port.name} is on another host; give it a target of its own")
            self._operations = {name: each for name, each in self._operations.items() if each.port is not port}
            del urls[port]
        return {port: urls.get(port, first) for port in ports} if urls else {}

    def _security_of(self, auth: SoapAuth | None, *keys: str) -> Security | None:
        with under(*keys, "wsse"):
            return Security(auth.wsse, self.context.files) if auth and auth.wsse else None

    def security_for(self, call: Call) -> Security | None:
        return self._security_by_agent.get(call.agent.name, self._security) if call.agent else self._security

    def addressing_at(self, port: Port) -> str | None:
        if self.settings.addressing is None:
            return self._addressing[port]
        return (self._addressing[port] or ADDRESSING) if self.settings.addressing else None

    def addresses(self) -> Sequence[URL]:
        if urls := set(self._urls.values()):
            return [urls.pop() if len(urls) == 1 else urls.pop().origin()]
        if not self.settings.address and self.settings.discovery == "static":
            raise Mistake("the WSDL gives no HTTP address for the service, so 'address' is required")
        return super().addresses()

    def url_of(self, port: Port) -> URL:
        return self._urls.get(port) or next(iter(self.addresses()), URL(port.address or ""))

    def path_of(self, port: Port) -> str | None:
        """Set where the ports differ in their paths, and the target's address is only their host."""
        return self._urls[port].raw_path_qs if len(set(self._urls.values())) > 1 else None

    def secrets(self) -> Sequence[str]:
        securities = filter(None, (self._security, *self._security_by_agent.values()))
        in_headers = credentials_in(self.settings.soap_headers)
        return [*super().secrets(), *in_headers, *(text for each in securities for text in each.secrets())]

    def operations(self) -> Mapping[str, Operation]:
        return {name: Operation(name, each.description) for name, each in self._operations.items()}

    def inspect(self) -> Iterator[str]:
        for name, operation in self._operations.items():
            known = len(self.schemas.problems)
            for side in filter(None, (operation.input, operation.output)):
                Body(operation, side, self.schemas)
            for problem in dict.fromkeys(self.schemas.problems[known:]):
                yield f"in the operation {name}, {problem}, so any content is taken in its place"

    def compile(self, request: SoapRequest, route: RouteSettings) -> Exchange[Any, Any]:
        if request.operation not in self._operations:
            hint = suggest(request.operation, self._operations)
            reasons = (each for each in self._wsdl.problems if f" {request.operation} is left out" in each)
            raise Mistake(next(reasons, f"the WSDL has no operation {request.operation!r}{hint}"), "operation")
        return SoapCall(self, request, self._operations[request.operation])
