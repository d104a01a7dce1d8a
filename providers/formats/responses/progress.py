"""How far a stored response has come, and what it has used."""

from typing import NamedTuple

from providers.errors import GatewayError
from providers.errors.fault import ReportedError
from providers.formats.responses import reply
from providers.formats.responses.ids import NO_OWNER
from providers.formats.responses.retag import Retagger
from providers.formats.responses.usage import read_usage
from providers.formats.token_estimate import tokens_in_json
from providers.neutral.types import Usage
from providers.wire import MALFORMED_ERRORS, field, load_object, split_fields

_RUNNING = ("queued", "in_progress", "cancelling")


class Progress(NamedTuple):
    id: str
    has_ended: bool
    usage: Usage = Usage()
    output_tokens: int = 0  # by the size of its output


def progress_of(body: bytes) -> Progress | None:
    """None if the body is no response."""
    try:
        response = split_fields(body)
        response_id, status = field(response, "id"), field(response, "status")
        if not (isinstance(response_id, str) and isinstance(status, str)):
            return None
        if status in _RUNNING:
            return Progress(response_id, has_ended=False)
        try:
            usage = reply.inspect(body, Retagger(NO_OWNER, "", "", {})).usage
        except (ReportedError, GatewayError, *MALFORMED_ERRORS):  # a response that failed is billed too
            usage = read_usage(load_object(body))
        return Progress(response_id, True, usage, tokens_in_json(bytes(response.get("output", b""))))
    except MALFORMED_ERRORS:
        return None
