"""`Gateway`, `Client` and `tool`, as a program uses them."""

import asyncio
import json
import pickle
import subprocess
import sys
import threading
from collections import deque
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import AnyUrl, BaseModel

from reach_proxy import Client, ConfigError, Failure, Gateway, Result, tool
from tests.support.gateways import eventually
from tests.support.servers import free_port

MODULE = '''
    from decimal import Decimal
    from reach_proxy import tool

    @tool(effect="read")
    def total(price: Decimal, count: int = 1) -> Decimal:
        """Multiply a price by a count."""
        return price * count

    def hidden(): ...

    class Proxy:
        def __call__(self): ...
        def __getattr__(self, name): raise RuntimeError("outside of a request")

    request = Proxy()
'''
CONFIG = {"targets": {"calc": {"protocol": "python", "module": "calc.py", "expose": "*"}}}


@dataclass
class Line:
    sku: str
    price: Decimal


@tool(effect="read")
def quote(lines: list[Line], /, day: date, json: float = 0.5, *, blob: bytes = b"") -> dict:
    """Price some lines.

    Args:
        day: When they ship.
    """
    return {"sum": sum(line.price for line in lines), "year": day.year, "half": json / 2, "size": len(blob)}


def test_a_signature_becomes_a_schema_and_arguments_arrive_typed(tmp_path):
    params = {
        "lines": [Line("a", Decimal("0.10000000000000000001"))] * 2,
        "day": date(2027, 1, 2),
        "blob": b"\xff\xfe\xfd",
    }
    with Gateway(tools=[quote], state_dir=tmp_path) as gateway:
        [listed], [for_openai] = gateway.tools(), gateway.tools(format="openai")
        result, invalid = gateway.call("quote", params), gateway.call("quote", {"lines": [], "day": "soon"})

    assert (listed["name"], listed["description"]) == ("quote", "Price some lines.")
    assert listed["inputSchema"]["required"] == ["lines", "day"]
    assert listed["inputSchema"]["properties"]["day"]["description"] == "When they ship."
    assert json.loads(json.dumps(for_openai))["function"]["parameters"] == listed["inputSchema"]
    assert result.data == {"sum": Decimal("0.20000000000000000002"), "year": 2027, "half": Decimal("0.25"), "size": 3}
    assert (invalid.error.code, invalid.error.facts["fields"][0]["field"]) == ("invalid_params", "day")


async def test_coroutines_run_on_the_callers_loop_and_blocking_functions_off_it(tmp_path):
    loop, released = asyncio.get_running_loop(), threading.Event()

    def block():
        return released.wait(30)

    async def release():
        released.set()
        return asyncio.get_running_loop() is loop

    async with Gateway(tools=[block, release], state_dir=tmp_path) as gateway:
        results = await asyncio.gather(gateway.acall("block"), gateway.acall("release"))
        results.append(await gateway.call("release"))
        assert len(await gateway.tools()) == 2
        with pytest.raises(RuntimeError, match="await aclose"):
            gateway.close()

    assert [result.data for result in results] == [True, True, True]


@pytest.mark.parametrize(
    ("outcome", "code", "words"),
    [
        (Failure("rejected", "No such order"), "rejected", "No such order"),
        (KeyError("hunter2"), "outcome_unknown", "raised KeyError"),
        (SystemExit("hunter2"), "outcome_unknown", "raised SystemExit"),
        (asyncio.CancelledError("hunter2"), "outcome_unknown", "raised CancelledError"),
        (object(), "outcome_unknown", "no form in JSON"),
    ],
)
@pytest.mark.parametrize("name", ["write", "write_async"])
def test_what_goes_wrong_in_a_write_is_a_result(tmp_path, name, outcome, code, words):
    def write():
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    async def write_async():
        return write()

    with Gateway(tools=[write, write_async], state_dir=tmp_path) as gateway:
        error = gateway.call(name).error

    assert (error.code, words in error.message, "hunter2" in error.message) == (code, True, False)


def test_a_written_route_is_the_only_way_to_its_function(tmp_path):
    def profile(customer: str):
        return {"customer": customer, "phone": "555"}

    route = {"id": "me", "target": "python", "request": {"operation": "profile"}, "bind": {"customer": "user"}}
    with Gateway({"routes": [route | {"mask": "phone"}]}, tools=[profile, quote], state_dir=tmp_path) as gateway:
        assert [each["name"] for each in gateway.tools()] == ["me", "quote"]
        data = gateway.call("me", {"customer": "other"}, user="u1").data

    assert data["customer"] == "u1"
    assert data["phone"] != "555"


def test_mistakes_are_reported_at_once():
    def connect(lock: threading.Event): ...

    with pytest.raises(ConfigError, match="params of connect"):
        Gateway(tools=[connect])
    with pytest.raises(ConfigError, match="cannot be imported"):
        Gateway({"targets": {"it": {"protocol": "python", "module": "no_such_module"}}})
    for config in ({"targets": [1]}, {"routes": 3}, {"targets": {"python": {"overrides": {"*": 1}}}}):
        with pytest.raises(ConfigError):
            Gateway(config, tools=[quote])


def test_a_program_that_never_closes_leaves_no_write_held(tmp_path):
    program = "from reach_proxy import *\ndef pay(): ...\nprint(Gateway(tools=[pay]).call('pay').source)"

    runs = [subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True) for _ in "12"]

    assert [(run.stdout, run.stderr) for run in runs] == [("live\n", "")] * 2


def test_importing_the_package_imports_nothing_heavy():
    program = "import sys, reach_proxy; assert not {'aiohttp', 'pydantic', 'asyncio'} & sys.modules.keys()"

    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


async def test_a_client_signs_and_gives_what_a_gateway_in_process_gives(gateway, tmp_path):
    agents = {"agents": {"app": {"key": "app-key", "signing_secret": "app-secret", "asserts_user": True}}}
    proxy, params = await gateway(CONFIG | agents, {"calc.py": MODULE}), {"price": Decimal("1.10"), "count": 3, "x": 1}
    client = Client(proxy.url, key="app-key", signing_secret="app-secret")

    async with Gateway(proxy.folder, agent="app", state_dir=tmp_path) as local, Client(proxy.url) as keyless:
        blocking = await asyncio.to_thread(client.call, "calc_total", params, user="刘", tags=["a", "b"])
        results = [blocking, await client.acall("calc_total", params), await local.acall("calc_total", params)]
        assert await client.atools("multiply a price") == await local.atools()
        for caller in (client, local):
            assert (await caller.acall("calc_hidden")).error.code == "no_route"
            assert (await caller.acall("calc_total", "{")).error.code == "bad_request"
            assert (await caller.aask(" ")).error.code == "bad_request"
        with pytest.raises(Failure, match="unauthenticated"):
            await keyless.atools()
    await client.aclose()

    assert [(str(each.data), each.source, each.meta["dropped"]) for each in results] == [("3.30", "live", ["x"])] * 3


async def test_a_client_says_whether_a_lost_call_can_have_arrived(target):
    hanging_up = await target(lambda seen: None)
    async with Client(f"127.0.0.1:{free_port()}") as absent, Client(hanging_up.url) as broken:
        codes = [(await client.acall("pay")).error.code for client in (absent, broken)]

    assert (codes, len(hanging_up.seen)) == (["unavailable", "outcome_unknown"], 1)


class Link(BaseModel, strict=True):
    url: AnyUrl
    since: date


def test_models_and_collections_go_both_ways(tmp_path):
    class Name(str): ...

    def save(link: Link):
        return {"link": link, "queue": deque([1]), "keys": {"a": 1}.keys(), "name": Name("Ada")}

    link = {"url": "https://example.com/", "since": "2027-01-02"}
    with Gateway(tools=[save], state_dir=tmp_path) as gateway:
        assert gateway.call("save", {"link": link}).data == {"link": link, "queue": [1], "keys": ["a"], "name": "Ada"}


def test_a_nan_is_refused_rather_than_taken_for_an_absent_param(tmp_path):
    def refund(amount: float = 100, note: str | None = None):
        return amount

    with Gateway(tools=[refund], state_dir=tmp_path) as gateway:
        assert gateway.call("refund", {"amount": float("nan")}).error.code == "bad_request"
        assert gateway.call("refund", {"amount": Decimal("2.5"), "note": None}).data == Decimal("2.5")


async def test_a_blocking_call_may_be_awaited(tmp_path):
    with Gateway(tools=[quote], state_dir=tmp_path) as gateway:
        result = await gateway.call("quote", {"lines": [], "day": "2027-01-02"})

    assert isinstance(result, Result)
    assert result.data["year"] == 2027


async def test_a_caller_that_is_dropped_gives_back_its_thread(gateway, tmp_path):
    proxy, before = await gateway(CONFIG, {"calc.py": MODULE}), set(threading.enumerate())

    for new in (lambda: Client(proxy.url), lambda: Gateway(proxy.folder, state_dir=tmp_path)):
        assert (await new().acall("calc_total", {"price": 2})).data == 2

    await eventually(lambda: all(each.name != "reach-loop" for each in set(threading.enumerate()) - before))


def test_a_client_serves_a_thread_that_outlives_the_main_one():
    program = f"""if True:
        import reach_proxy, threading
        client = reach_proxy.Client("127.0.0.1:{free_port()}")
        client.call("pay")
        threading.Thread(target=lambda: threading.main_thread().join() or print(client.call("pay").error.code)).start()
    """

    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)

    assert (run.stdout, run.stderr) == ("unavailable\n", "")


async def test_plain_language_runs_a_read_and_proposes_a_write(gateway, target, tmp_path):
    orders = await target(lambda seen: seen.send({"status": "shipped"}))
    params = {"required": ["order_id"], "properties": {"order_id": {"type": "string", "pattern": r"^SO\d+$"}}}
    routes = [
        {"id": name, "match": {"keywords": [name]}, "effect": effect, "params": params, "target": "orders"}
        for name, effect in (("track", "read"), ("cancel", "write"))
    ]
    proxy = await gateway({"targets": {"orders": {"address": orders.url}}, "routes": routes})

    for caller in (Client(proxy.url), Gateway(proxy.folder, state_dir=tmp_path)):
        async with caller:
            read, write = await caller.ask("track SO12"), await caller.aask("cancel SO12")
        assert (read.data, read.meta["route"], write.error.code) == ({"status": "shipped"}, "track", "confirm_required")
    assert [seen.json for seen in orders.seen] == [{"order_id": "SO12"}] * 2


def test_a_failed_result_can_be_pickled(tmp_path):
    with Gateway(tools=[quote], state_dir=tmp_path) as gateway:
        result = gateway.call("quote")

    assert pickle.loads(pickle.dumps(result)).envelope() == result.envelope()
    assert result.error.code == "invalid_params"
