"""What the gateway needs of a tracer, and the choice to have one. OpenTelemetry itself is an extra."""

from collections.abc import Mapping
from typing import Protocol

from gateway.events import Event, Trace
from providers.errors import DependencyError


class Tracer(Protocol):
    def begin(self, operation: str, headers: Mapping[str, str]) -> Trace: ...

    def listen(self, event: Event, when: float) -> None: ...

    def close(self) -> None: ...


def tracer_from(environ: Mapping[str, str]) -> Tracer | None:
    has_endpoint = environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    exporters = (environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")).lower()
    if exporters == "none" or environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return None
    try:
        from gateway.telemetry.otel import OtelTracer

        return OtelTracer([name.strip() for name in exporters.split(",")], environ)
    except ImportError:
        raise DependencyError("Tracing, which the OTEL_* variables ask for,", "otel") from None
