"""The small legacy systems that the example configuration talks to."""

from __future__ import annotations

import asyncio
import codecs
import itertools
from xml.sax.saxutils import escape

from aiohttp import web
from lxml import etree

from reach_proxy.values import encode

_ENVELOPE = '<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>{}</s:Body></s:Envelope>'
_PHONE = "13800138000"


class Backends:
    def __init__(self) -> None:
        self._refund_ids = itertools.count(1001)
        application = web.Application()
        application.add_routes(
            [
                web.post("/orders/internal/api/order/detail", self._order),
                web.post("/erp", self._erp),
                web.get("/carrier/parcels/{number}", self._hang),
                web.get("/carrier-backup/parcels/{number}", self._parcel),
            ]
        )
        self._runner = web.AppRunner(application, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)

    async def start(self) -> dict[str, str]:
        """The environment variables that point the example at them."""
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        base = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        paths = {"ORDER_SERVICE": "orders", "ERP": "erp", "CARRIER": "carrier", "CARRIER_BACKUP": "carrier-backup"}
        return {f"{name}_URL": f"{base}/{path}" for name, path in paths.items()}

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _order(self, request: web.Request) -> web.Response:
        """JSON with a byte order mark, and errors inside a 200. It has lost the orders from SO900 up."""
        number = (await request.json())["order_no"]
        if number.startswith("SO9"):
            return web.Response(status=500, text="<title>Server Error in '/'</title>", content_type="text/html")
        order = {"status": "shipped", "trace_list": ["packed", "left the depot"], "phone": _PHONE, "margin": 31}
        reply = (
            {"hasError": True, "message": "No such order"}
            if number == "SO0"
            else {"hasError": False, "order_info": order}
        )
        return web.Response(body=codecs.BOM_UTF8 + encode(reply), content_type="application/json")

    async def _erp(self, request: web.Request) -> web.Response:
        envelope = etree.fromstring(await request.read())
        order = escape(envelope.findtext(".//{*}OrderId") or "")
        if envelope.find(".//{*}Refund") is not None:
            name, content = "RefundResponse", f"<RefundId>{next(self._refund_ids)}</RefundId>"
        else:
            name = "GetOrderResponse"
            content = f"<Status>paid</Status><Total>19.90</Total><Phone>{_PHONE}</Phone><Event>{order} paid</Event>"
        body = _ENVELOPE.format(f'<{name} xmlns="urn:example:erp">{content}</{name}>')
        return web.Response(text=body, content_type="text/xml")

    async def _hang(self, _: web.Request) -> web.Response:
        await asyncio.sleep(3600)
        return web.Response()

    async def _parcel(self, request: web.Request) -> web.Response:
        return web.json_response({"tracking_no": request.match_info["number"], "at": "Leipzig hub"})
