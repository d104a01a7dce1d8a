"""Chooses one request's delivery policy."""

from gateway.proxy.context import Job
from gateway.proxy.streaming.buffer import Buffer
from gateway.proxy.streaming.continuation import Continuation
from gateway.proxy.streaming.live import Live, Send
from providers.errors import BadRequestException
from providers.formats.conversation import ConversationDoor

HEADER = "x-gateway-on-stream-break"


def policy_for(job: Job, send: Send) -> Live:
    mode, door = job.http.headers.get(HEADER, job.route.on_stream_break).strip().lower(), job.door
    if mode not in ("error", "buffer", "continue"):
        raise BadRequestException(f"{HEADER} must be error, buffer or continue", code="invalid_header")
    if mode == "continue" and isinstance(door, ConversationDoor):
        # Two models' halves of one JSON value need not make a valid whole.
        return Buffer(job, send) if door.is_structured(job.request) else Continuation(job, send, door)
    return Buffer(job, send) if mode == "buffer" else Live(job, send)
