TOKEN = "registration-token"


def hub_config(allowed=(), overrides=None, **top):
    return {"registration": {"token": TOKEN, "allowed_addresses": list(allowed), "overrides": overrides or {}}, **top}


def node_config(url, **stock):
    params = {"required": ["sku"], "properties": {"sku": {"type": "string"}}}
    routes = [
        {"id": "stock", "description": "Count stock.", "params": params, "effect": "read", "retries": 0} | stock,
        {"id": "reserve"},
    ]
    return {"targets": {"wms": {"address": url}}, "routes": [{"target": "wms", **route} for route in routes]}


async def tools_of(gateway, headers=None):
    return {tool["name"]: tool for tool in (await gateway.get("/_reach/tools", headers)).json["tools"]}
