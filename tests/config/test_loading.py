"""Configuration as people type and save it, and what they are told when it is wrong."""

import textwrap
from decimal import Decimal

import pytest

from reach_proxy.compile import compile_table
from reach_proxy.config.loader import load
from reach_proxy.config.problems import ConfigError
from tests.support.gateways import ROOT, write_config

TARGET = "targets: {api: {address: 'http://127.0.0.1:9'}}\n"


@pytest.fixture
def table_of(tmp_path):
    return lambda config, files=None: compile_table(load(write_config(tmp_path, config, files)))


@pytest.fixture
def problems_of(table_of, tmp_path):
    def problems(config, files=None):
        with pytest.raises(ConfigError) as caught:
            table_of(config, files)
        return [problem.replace(f"{tmp_path}/", "") for problem in caught.value.problems]

    return problems


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_loads_however_it_was_saved(table_of, encoding, newline):
    text = TARGET + "routes:\n  - id: a\n    target: api\n    description: |\n      订单\n      status\n"
    (route,) = table_of(text.replace("\n", newline).encode(encoding)).routes
    assert route.settings.description == "订单\nstatus\n"


def test_a_scalar_is_read_by_its_fields_type(table_of):
    table = table_of(
        TARGET
        + textwrap.dedent("""
        admin: {token: 0123}
        routes:
          - id: 404
            target: api
            description: 2026-13-01
            budget_ms: "250"
            requires_approval: no
            match: {intents: [NO, 1.10, 1:30], keywords: on}
            params:
              required: [on]
              properties:
                on: {type: string, enum: [NO, 0123, 1.10], default: 1.10}
                n: {type: [number, null], maximum: 1.10, default: 1}
    """)
    )
    (route,) = (each.settings for each in table.routes)
    assert (table.settings.admin.token, route.id, route.description, route.budget_ms) == (
        "0123",
        "404",
        "2026-13-01",
        250,
    )
    assert (route.match.intents, route.match.keywords, route.requires_approval) == (
        ("NO", "1.10", "1:30"),
        ("on",),
        False,
    )
    assert route.params["properties"] == {
        "on": {"type": "string", "enum": ["NO", "0123", "1.10"], "default": "1.10"},
        "n": {"type": ["number", "null"], "maximum": Decimal("1.10"), "default": 1},
    }


def test_references_are_filled_and_paths_are_relative_to_their_file(table_of, tmp_path, monkeypatch):
    monkeypatch.setenv("TIMEOUT", "70")
    monkeypatch.setenv("EMPTY", "")
    adapter = """
        state_dir: here
        targets:
          api:
            address: "http://${EMPTY:-127.0.0.1}:9"
            timeout_ms: ${TIMEOUT}
            auth: {bearer: "${file:secrets/token}"}
            headers: {X-Literal: "$${TIMEOUT}"}
    """
    table = table_of("", {"adapters/api.yml": adapter, "adapters/secrets/token": b"\xef\xbb\xbfs3cret\r\n"})
    api = table.targets["api"].settings
    assert (api.address, api.timeout_ms, api.auth.bearer) == (("http://127.0.0.1:9",), 70, "s3cret")
    assert (api.headers, table.settings.state_dir) == ({"X-Literal": "${TIMEOUT}"}, tmp_path / "adapters/here")


def test_files_merge_and_an_openapi_document_is_not_one_of_them(table_of):
    files = {
        "router.yaml": "routes: [&base {id: a, target: api}, {<<: *base, id: b}]\n---\nadmin: {token: t}",
        "routes/c.yaml": "# From openapi: 3.0.1, by hand\nroutes: [{id: c, target: api}]\nadmin: {listen: 9}",
        "routes/empty.yaml": "# nothing yet",
        "adapters/pets.yaml": "info: {title: '${UNSET}'}\nopenapi: 3.0.0\npaths: {}",
    }
    table = table_of(TARGET, files)
    assert [route.id for route in table.routes] == ["a", "b", "c"]
    assert (table.settings.admin.token, table.settings.admin.listen.port) == ("t", 9)


def test_all_mistakes_come_at_once_with_their_line_and_the_nearest_spelling(problems_of):
    config = f"""\
        lisen: 127.0.0.1:1
        targets:
          api:
            address: http://127.0.0.1:9
          slow:
            adress: http://127.0.0.1:9
          erp: {{wsdl: "{ROOT}/adapters/erp.wsdl", expose: [GetOrdr]}}
        routes:
          - id: a
            target: apii
          - id: b
            target: api
            budget_ms: 1
            budget_ms: 2
            params: {{properties: {{order_id: {{}}}}}}
            request:
              path: /x
              body:
                no: "{{orderid}}"
          - id: c
            target: erp
            request: {{operation: Refnd}}
            fallback: [{{target: api, request: {{methd: GET}}}}]
    """
    assert problems_of(config, {"routes/more.yaml": "routes:\n- {id: a, target: api}\ntargets: {api: {}}"}) == [
        "reach.yaml:1: unknown key 'lisen'; did you mean 'listen'?",
        "reach.yaml:6: target slow: unknown key 'adress'; did you mean 'address'?",
        "reach.yaml:7: target erp: expose: no operation matches 'GetOrdr'; did you mean 'GetOrder'?",
        "reach.yaml:10: route a: there is no target 'apii'; did you mean 'api'?",
        "reach.yaml:14: 'budget_ms' is repeated; it first appears on line 13",
        "reach.yaml:19: route b: 'orderid' is not among its params; did you mean 'order_id'?",
        "reach.yaml:22: route c: the WSDL has no operation 'Refnd'; did you mean 'Refund'?",
        "reach.yaml:23: route c: unknown key 'fallback.0.request.methd'; did you mean 'method'?",
        "routes/more.yaml:2: the route id 'a' is repeated; it first appears at reach.yaml:9",
        "routes/more.yaml:3: 'api' is repeated; it first appears at reach.yaml:3",
    ]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("request: {body: {no: {order_id}}}", 'quote it: "{order_id}"'),
        ("request: {path: /orders/{id}}", "needs quotes"),
        ("request: {path: ${BASE}}", "needs quotes"),
        ("description: '${NOT_SET_ANYWHERE}'", "NOT_SET_ANYWHERE is not set"),
        ("description: '${file:absent}'", "cannot read"),
        ("\tdescription: x", "tab"),
        ("match:\xa0{intents: [a]}", "no-break space"),
        ("budget_ms: 3s", "valid integer"),
        ("effect: reed", "'read' or 'write'"),
        ("protocol: sope", "did you mean 'soap'"),
        ("response: {ok: 'a == 1'}", "backticks"),
        ("response: {data: '[&a]'}", "'and' is &&"),
        ("""match: {when: 'a == "b"'}""", "single quotes"),
        ("response: {data: 'length(a, b)'}", "takes 1 arguments"),
        ("response: {errors: [{code: rejcted}]}", "did you mean 'rejected'"),
        ("match: {path: '/orders/:id'}", "{id}"),
        ("params: {required: [ordr], properties: {order: {}}}", "did you mean 'order'"),
        ("request: {path: 'http://host/x'}", "has no host"),
        ("response: {data: 'lenght(a)'}", "did you mean 'length'"),
        ("params: {propertis: {}}", "did you mean 'properties'"),
        ("params: {properties: {a: {type: text}}}", "not a valid JSON Schema"),
        ("params: {$ref: 'http://127.0.0.1:9/x'}", "nothing is fetched"),
        ("match: {path: /a/*/b}", "end in /*"),
        ("request: {headers: {'a b': c}}", "not a valid header"),
        ("requires_approval: true", "admin.token"),
        ('allow: "customer == user"', "params.customer"),
        ("description: " + "[" * 300 + "]" * 300, "deeper"),
    ],
)
def test_a_mistake_names_its_cause(problems_of, line, words):
    problems = problems_of(f"{TARGET}routes:\n- id: a\n  target: api\n  {line}\n".encode())
    assert any(words in problem and problem.startswith(("reach.yaml:5:", "reach.yaml:1:")) for problem in problems), (
        problems
    )


def test_a_file_in_a_legacy_charset_is_told_to_be_utf8(problems_of):
    (problem,) = problems_of("# ok\n# 订单\n".encode("gbk"))
    assert problem.startswith("reach.yaml:2:")
    assert problem.endswith("save the file as UTF-8")


def test_aliases_cannot_explode(problems_of):
    lines = ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60))]
    assert "aliases expand" in problems_of("\n".join(lines))[0]


def test_an_error_never_repeats_a_secret(problems_of, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2\nhunter2")
    problems = problems_of(
        "targets: {api: {address: 'http://u:hunter2@h'}, b: {address: h, auth: {bearer: '${TOKEN}'}}}"
    )
    assert len(problems) == 2
    assert "hunter2" not in str(problems)


def test_a_cache_or_fallback_that_cannot_work_is_pointed_out(table_of):
    routes = "routes: [{id: a, target: api, request: {method: POST}, cache: {ttl_ms: 1}, fallback: [api]}]"
    assert ["effect: read" in warning for warning in table_of(TARGET + routes).warnings] == [True, True]


def test_natural_spellings_are_understood(table_of):
    (route,) = table_of(
        TARGET
        + textwrap.dedent("""
        routes:
          - id: a
            target: api
            effect: read
            match: {methods: "get, post"}
            params: {properties: {page: {type: integer, default: "${PAGE:-10}"}}}
            fallback: {target: api}
            response: {data: {state: order.state}, errors: {rejected: 400, 404: {status: 410}}}
    """)
    ).routes
    settings = route.settings
    assert (settings.match.methods, settings.params["properties"]["page"]["default"]) == (("GET", "POST"), 10)
    assert (settings.fallback[0].target, settings.response.data) == ("api", '{"state": order.state}')
    rules = [(rule.code, rule.upstream_status, rule.status) for rule in settings.response.errors]
    assert rules == [(("rejected",), (), 400), ((), (404,), 410)]


def test_a_default_that_its_schema_refuses_is_not_filled(table_of):
    properties = "{a: {enum: [x], default: y}, b: {type: string, default: null}, c: {default: 1}}"
    table = table_of(f"{TARGET}routes: [{{id: r, target: api, params: {{properties: {properties}}}}}]")
    cleaned = table.routes[0].schema.clean({}, reject_unknown=True)
    assert (cleaned.params, cleaned.faults) == ({"c": 1}, [])
    assert ["the default of a" in warning for warning in table.warnings] == [True]


def places_in(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield node, key
        yield from places_in(child)


@pytest.mark.parametrize("misfit", ["x", None, ["x"], {"x": ["y"]}])
def test_a_value_of_the_wrong_shape_loads_or_is_explained_wherever_it_stands(table_of, misfit):
    config = {
        "admin": {"token": "t"},
        "agents": {"b": {"key": "k", "scopes": ["r"]}},
        "targets": {"a": {"address": "http://127.0.0.1:9", "auth_by_agent": {"b": {"basic": "u:p"}}}},
        "routes": [{"id": "r", "target": "a", "match": {"path": "/{n}"}, "params": {"properties": {"n": {}}}}],
    }
    assert table_of(config).routes
    refusals = 0
    for holder, key in list(places_in(config)):
        kept, holder[key] = holder[key], misfit
        try:
            table_of(config)
        except ConfigError:
            refusals += 1
        holder[key] = kept
    assert refusals
