"""Chooses one request's delivery policy."""

from gateway.proxy.context import RequestContext
from gateway.proxy.streaming.auto import Auto
from gateway.proxy.streaming.buffer import Buffer
from gateway.proxy.streaming.constraints import is_constrained
from gateway.proxy.streaming.continuation import Continuation
from gateway.proxy.streaming.live import Live, Send
from providers.errors import BadRequestException
from providers.formats.conversation import ConversationEndpoint

HEADER = "x-gateway-on-stream-break"


def policy_for(context: RequestContext, send: Send) -> Live:
    mode = context.http.headers.get(HEADER, context.route.on_stream_break).strip().lower()
    endpoint = context.endpoint
    if mode not in ("auto", "error", "buffer", "continue"):
        raise BadRequestException(f"{HEADER} must be auto, error, buffer or continue", code="invalid_header")
    if mode == "buffer":
        return Buffer(context, send)
    if mode == "error" or not isinstance(endpoint, ConversationEndpoint):
        return Live(context, send)
    if mode == "auto":
        return Auto(context, send, endpoint) if _can_change_hands(context, endpoint) else Live(context, send)
    if is_constrained(context, endpoint):
        return Buffer(context, send)  # two models' halves of one JSON value need not make a valid whole
    return Continuation(context, send, endpoint)


def _can_change_hands(context: RequestContext, endpoint: ConversationEndpoint) -> bool:
    """A request that may not be hedged acts or stores at its provider, and a rescue would do that twice."""
    has_backup = len(context.route.targets) > 1
    return has_backup and endpoint.may_hedge(context.request) and endpoint.can_continue(context.request)
