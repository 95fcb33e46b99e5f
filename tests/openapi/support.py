"""Short ways to write a document and to see what a call to it sends."""

from email import message_from_bytes, policy

import jsonschema_rs

from reach_proxy.compile import compile_table
from reach_proxy.config.loader import load
from tests.support.gateways import write_config

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def record(*required, **properties):
    return {"type": "object", "required": list(required), "properties": properties}


def body(schema, media_type="application/json", required=True, **more):
    return {"required": required, "content": {media_type: {"schema": schema, **more}}}


def param(name, place="query", schema=TEXT, **more):
    return {"name": name, "in": place, "schema": schema, **more}


def document(path="/things", method="post", schemas=None, version="3.0.3", **operation):
    """With one operation, whose tool is `t_op`."""
    paths = {path: {method: {"operationId": "op", **operation}}}
    return {"openapi": version, "paths": paths, "components": {"schemas": schemas or {}}}


def compiled(folder, written, routes=(), **keys):
    config = {"targets": {"t": {"openapi": "api.yaml", "expose": ["*"], **keys}}, "routes": list(routes)}
    return compile_table(load(write_config(folder, config, {"api.yaml": written})), {"state_dir": folder})


def parts_of(seen):
    head = f"Content-Type: {seen.headers['Content-Type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="Content-Disposition"),
            part.get_filename(),
            part["Content-Type"],
            part.get_payload(decode=True),
        )
        for part in message_from_bytes(head + seen.body, policy=policy.HTTP).iter_parts()
    ]


class Api:
    def __init__(self, gateway, server):
        self.gateway, self.server = gateway, server

    async def tools(self):
        tools = (await self.gateway.get("/_reach/tools")).json["tools"]
        assert all(jsonschema_rs.meta.is_valid(tool["inputSchema"]) for tool in tools)
        return {tool["name"]: tool for tool in tools}

    async def schema(self, tool="t_op"):
        return (await self.tools())[tool]["inputSchema"]

    async def sent(self, params=None, tool="t_op", headers=None):
        reply = await self.gateway.tool(tool, params, headers)
        assert reply.status == 200, reply.json
        return self.server.seen[-1]

    async def refused(self, params, tool="t_op"):
        """The faulty fields."""
        before = len(self.server.seen)
        reply = await self.gateway.tool(tool, params)
        assert (reply.code, len(self.server.seen)) == ("invalid_params", before), reply.json
        return [fault["field"] for fault in reply.error["fields"]]
