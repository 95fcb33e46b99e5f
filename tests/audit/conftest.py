import pytest


@pytest.fixture
def shop(gateway, target):
    """`await shop(more)` runs a gateway with two agents and the admin token `t`; `more` is further YAML."""

    def script(seen):
        if "lost" not in seen.target:
            seen.send({"phone": "555-0100"}, 500 if "broken" in seen.target else 200)

    async def start(more="", **options):
        orders = await target(script)
        config = f"""
            admin: {{token: t}}
            approval: {{wait_ms: 0}}
            agents:
              support: {{loopback: true, asserts_user: true}}
              billing: {{key: billing-key}}
            targets:
              orders: {{address: "{orders.url}"}}
              flaky: {{address: "{orders.url}/broken", retries: 0}}
            routes:
              - id: order
                effect: read
                params: {{properties: {{id: {{type: string}}, phone: {{}}, password: {{}}, rate: {{}}}}}}
                mask: [phone]
                cost: 0.1
                target: flaky
                request: {{method: POST, path: /order}}
                fallback: [orders]
              - {{id: delete_order, target: orders, request: {{method: POST, path: /delete}}}}
              - {{id: refund, target: orders, request: {{method: POST, path: /refund}}, requires_approval: true}}
              - {{id: lost, target: orders, request: {{method: POST, path: /lost}}}}
        """
        running = await gateway(config, {"routes/more.yaml": more}, **options)

        async def api(path, body=None):
            return await running.admin("GET" if body is None else "POST", f"/api/{path}", body, "t")

        async def calls(query=""):
            return (await api(f"calls?{query}")).json["calls"]

        running.orders, running.api, running.calls = orders, api, calls
        return running

    return start
