from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limits:
    """The `server` settings that bound what clients can make the gateway hold."""

    max_body_mb: float
    max_requests: int
    max_buffered_mb: float
    client_timeout: float
    has_several_clients: bool = False
