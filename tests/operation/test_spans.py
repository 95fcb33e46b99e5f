import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture
async def collector(target):
    return await target(lambda seen: seen.send(b"", kind="application/x-protobuf"))


def spans_at(collector):
    requests = [ExportTraceServiceRequest.FromString(seen.body) for seen in collector.seen]
    scopes = [scope for each in requests for resource in each.resource_spans for scope in resource.scope_spans]
    return {span.name: span for scope in scopes for span in scope.spans}


def config(api, top=""):
    return f"""
    {top}
    targets: {{api: {{address: "{api.url}"}}}}
    routes: [{{id: read, target: api, effect: read, request: {{path: /read}}}}]
    """


async def test_without_otel_the_traceparent_goes_on_as_it_came(gateway, target):
    api, traceparent = await target(), f"00-{TRACE}-{PARENT}-01"
    await (await gateway(config(api))).tool("read", {}, {"traceparent": traceparent})
    assert api.seen[0].headers["traceparent"] == traceparent


async def test_a_call_and_its_attempt_continue_the_callers_trace(gateway, target, collector):
    api = await target()
    proxy = await gateway(config(api, f"otel: {{endpoint: '{collector.url}', headers: {{X-Key: k}}}}"))
    await proxy.tool("read", {"card": "planted"}, {"traceparent": f"00-{TRACE}-{PARENT}-01"})
    await proxy.stop()
    call, attempt = (spans_at(collector)[name] for name in ("read", "api"))
    assert (call.trace_id.hex(), call.parent_span_id.hex()) == (TRACE, PARENT)
    assert (attempt.trace_id, attempt.parent_span_id) == (call.trace_id, call.span_id)
    assert call.start_time_unix_nano < attempt.start_time_unix_nano < call.end_time_unix_nano
    assert api.seen[0].headers["traceparent"] == f"00-{TRACE}-{call.span_id.hex()}-01"
    assert (collector.seen[0].target, collector.seen[0].headers["X-Key"]) == ("/v1/traces", "k")
    assert b"planted" not in collector.seen[0].body


async def test_the_standard_variable_turns_spans_on_and_a_failure_is_marked(gateway, target, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
    proxy = await gateway(config(await target(lambda seen: seen.send(status=500))))
    await proxy.tool("read")
    await proxy.stop()
    call = spans_at(collector)["read"]
    assert (call.parent_span_id, call.status.message) == (b"", "upstream_failed")


async def test_calls_that_are_not_sampled_leave_no_span(gateway, target, collector):
    api, unsampled = await target(), f"00-{TRACE}-{PARENT}-00"
    proxy = await gateway(config(api, f"otel: {{endpoint: '{collector.url}', sample: 0}}"))
    await proxy.tool("read", {}, {"traceparent": unsampled})
    await proxy.tool("read")
    await proxy.stop()
    assert [seen.headers.get("traceparent") for seen in api.seen] == [unsampled, None]
    assert not collector.seen
