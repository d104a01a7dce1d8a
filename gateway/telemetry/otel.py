"""A span for each request, and one inside it for each attempt. No prompt or answer is recorded."""

from collections.abc import Mapping
from importlib.metadata import entry_points

from opentelemetry import propagate, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from gateway import events
from gateway.config.document import ConfigError
from gateway.routes import Target
from providers.errors import GatewayError, StoppedException
from providers.provider import Provider

# The names in OpenTelemetry's GenAI conventions.
_OPERATIONS = {"chat/completions": "chat", "responses": "chat", "messages": "chat", "completions": "text_completion"}
_CLOUDS = {"bedrock": "aws.bedrock", "vertex": "gcp.vertex_ai", "azure": "azure.ai.openai"}
_CATALOG_VENDORS = {
    "openai": "openai",
    "anthropic": "anthropic",
    "google": "gcp.gemini",
    "groq": "groq",
    "deepseek": "deepseek",
    "mistral": "mistral_ai",
    "x-ai": "x_ai",
}


class OtelTrace:
    def __init__(self, tracer: trace.Tracer, operation: str, headers: Mapping[str, str]) -> None:
        self._tracer = tracer
        self._operation = _OPERATIONS.get(operation, operation)
        self.span = tracer.start_span(f"POST /v1/{operation}", propagate.extract(headers), trace.SpanKind.SERVER)
        self.attempts: dict[Target, trace.Span] = {}

    def begin_attempt(self, target: Target) -> dict[str, str]:
        attributes = {
            "gen_ai.operation.name": self._operation,
            "gen_ai.provider.name": _conventional_name(target.destination.provider),
            "gen_ai.request.model": target.model,
            "gateway.provider": target.provider,
        }
        name = f"{self._operation} {target.model}".rstrip()
        parent = trace.set_span_in_context(self.span)
        span = self.attempts[target] = self._tracer.start_span(name, parent, trace.SpanKind.CLIENT, attributes)
        headers: dict[str, str] = {}
        propagate.inject(headers, trace.set_span_in_context(span))
        return headers


class OtelTracer:
    def __init__(self, exporters: list[str], environ: Mapping[str, str]) -> None:
        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "llm-gateway"}))
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        protocol = environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
        otlp = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
        for name in exporters:
            wanted = otlp if name == "otlp" else name
            found = entry_points(group="opentelemetry_traces_exporter", name=wanted)
            if not found and wanted == "otlp_proto_http":
                raise ImportError(wanted)  # the SDK came with another package, without the rest of the extra
            if not found:
                package = f"opentelemetry-exporter-{wanted.replace('_', '-')}"
                raise ConfigError(
                    f"No such trace exporter. Add {package} to the gateway's environment"
                    " (uv tool install --with, pipx inject or pip install)"
                )
            self._provider.add_span_processor(BatchSpanProcessor(found[wanted].load()()))
        self._tracer = self._provider.get_tracer("llm-gateway")

    def begin(self, operation: str, headers: Mapping[str, str]) -> OtelTrace:
        return OtelTrace(self._tracer, operation, headers)

    def listen(self, event: events.Event, when: float) -> None:
        match event:
            case events.AttemptEnded(run=events.Run(trace=OtelTrace() as current), usage=usage):
                span = current.attempts.pop(event.target, None)
                if span:
                    if usage:
                        span.set_attribute("gen_ai.usage.input_tokens", usage.input)
                        span.set_attribute("gen_ai.usage.output_tokens", usage.output)
                    _end(span, event.error)
            case events.RequestFinished(run=events.Run(trace=OtelTrace() as current) as run):
                current.span.set_attributes(
                    {
                        "gateway.run_id": run.run_id,
                        "gateway.agent_id": run.agent_id,
                        "gateway.route": run.route,
                        "gateway.attempts": event.attempts,
                        "http.response.status_code": event.status,
                    }
                )
                _end(current.span, event.error)

    def close(self) -> None:
        self._provider.shutdown()


def _conventional_name(provider: Provider) -> str:
    return _CLOUDS.get(provider.vendor.name) or _CATALOG_VENDORS.get(provider.catalog_vendor or "", provider.name)


def _end(span: trace.Span, error: GatewayError | None) -> None:
    if error:
        span.set_attribute("error.type", error.category)
        if not isinstance(error, StoppedException):
            span.set_status(trace.StatusCode.ERROR, error.reason)
    span.end()
