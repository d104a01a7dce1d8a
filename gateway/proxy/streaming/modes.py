"""Chooses one request's delivery policy."""

from gateway.proxy.context import RequestContext
from gateway.proxy.streaming.buffer import Buffer
from gateway.proxy.streaming.continuation import Continuation
from gateway.proxy.streaming.live import Live, Send
from providers.errors import BadRequestException
from providers.formats.conversation import ConversationEndpoint

HEADER = "x-gateway-on-stream-break"


def policy_for(context: RequestContext, send: Send) -> Live:
    mode, endpoint = context.http.headers.get(HEADER, context.route.on_stream_break).strip().lower(), context.endpoint
    if mode not in ("error", "buffer", "continue"):
        raise BadRequestException(f"{HEADER} must be error, buffer or continue", code="invalid_header")
    if mode == "continue" and isinstance(endpoint, ConversationEndpoint):
        # Two models' halves of one JSON value need not make a valid whole.
        return (
            Buffer(context, send) if endpoint.is_structured(context.request) else Continuation(context, send, endpoint)
        )
    return Buffer(context, send) if mode == "buffer" else Live(context, send)
