"""OpenTelemetry spans, as a collector receives them."""

import pytest

from tests.rig import HELLO, eventually, fails, replies, run_cli

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TRACEPARENT = {"traceparent": f"00-{TRACE}-{PARENT}-01"}


@pytest.mark.parametrize("stream", [False, True])
async def test_collector_gets_a_span_for_the_request_and_each_attempt(launch, upstream, stream):
    otlp = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    collector = upstream.provider("collector").will(replies(200, b"", content_type="application/x-protobuf"))
    a, b = upstream.provider("a").will(fails(503)), upstream.provider("b", type="gemini", model="gemini-3-flash")
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url.removesuffix("/v1"),
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=ops",
        "OTEL_SERVICE_NAME": "edge",
        # Longer than the test, so that the spans arrive only if shutdown flushes them.
        "OTEL_BSP_SCHEDULE_DELAY": "600000" if stream else "20",
    }
    config = {"providers": {"a": a.config, "b": b.config}, "routes": {"chat": [a.target, b.target]}}
    gateway = launch(config | {"server": {"drain_delay": 0}}, env=env)
    body = {"model": "chat", "messages": HELLO, "stream": stream}
    assert (await gateway.request("POST", "/v1/chat/completions", json=body, headers=TRACEPARENT)).status == 200
    if stream:
        gateway.process.terminate()

    def all_spans():
        batches = [otlp.ExportTraceServiceRequest.FromString(hit.raw).resource_spans[0] for hit in collector.hits]
        spans = {span.name: span for batch in batches for span in batch.scope_spans[0].spans}
        return spans if len(spans) == 3 else None

    spans = await eventually(all_spans)
    request = spans["POST /v1/chat/completions"]
    assert (request.trace_id.hex(), request.parent_span_id.hex(), request.status.code) == (TRACE, PARENT, 0)
    for provider, vendor, error in ((a, "a", "overloaded"), (b, "gcp.gemini", None)):
        span = spans[f"chat {provider.model}"]
        assert span.parent_span_id == request.span_id
        assert provider.hits[0].headers["traceparent"].startswith(f"00-{TRACE}-{span.span_id.hex()}-")
        attributes = {one.key: one.value.string_value for one in span.attributes}
        assert (attributes["gen_ai.operation.name"], attributes["gen_ai.provider.name"]) == ("chat", vendor)
        assert (attributes["gateway.provider"], attributes.get("error.type")) == (provider.name, error)
    sent = b"".join(hit.raw for hit in collector.hits)
    assert (collector.hits[0].path, collector.hits[0].headers["x-team"]) == ("/v1/traces", "ops")
    assert b"edge" in sent
    assert not any(private.encode() in sent for private in (a.key, b.key, "Hello", "hello"))


async def test_with_tracing_off_traceparent_is_passed_on_as_it_came(route):
    await route.ask(extra_headers=TRACEPARENT)
    assert route.a.hits[0].headers["traceparent"] == TRACEPARENT["traceparent"]


@pytest.mark.parametrize("absent", ["opentelemetry", "opentelemetry.exporter"])
def test_missing_extra_stops_the_start_with_the_install_command(tmp_path, absent):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules[{absent!r}] = None")
    nowhere = "http://127.0.0.1:9"
    env = {"PYTHONPATH": str(tmp_path), "OLLAMA_BASE_URL": nowhere, "OTEL_EXPORTER_OTLP_ENDPOINT": nowhere}
    result = run_cli("serve", "--port", 0, cwd=tmp_path, env=env)
    assert result.returncode == 1
    assert "llm-failover-gateway[otel]" in result.stdout
    assert "Traceback" not in result.stdout


def test_missing_exporter_stops_the_start_with_its_package_and_how_to_add_it(tmp_path):
    env = {"OLLAMA_BASE_URL": "http://127.0.0.1:9", "OTEL_TRACES_EXPORTER": "zipkin_json"}
    result = run_cli("serve", "--port", 0, cwd=tmp_path, env=env)
    assert result.returncode == 1
    assert "opentelemetry-exporter-zipkin-json" in result.stdout
    assert "uv tool install --with" in result.stdout
