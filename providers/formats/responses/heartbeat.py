"""The heartbeat of a Responses stream is an event, since Codex's idle timer ignores comments."""

import re

from providers.formats.chat.stream import DONE
from providers.formats.endpoint import ClientRequest
from providers.formats.heartbeat import COMMENT, Heartbeat
from providers.formats.responses.response_object import new_response
from providers.http.sse import named_event, payload_of
from providers.wire import Json

_SEQUENCE = re.compile(rb'"sequence_number":\s*(\d{1,12})')


class ResponsesHeartbeat(Heartbeat):
    """Events are numbered, so all that follow a beat are numbered anew.

    The SDKs' stream helpers want `response.created` first, and one id throughout. So a beat before any output is that
    event, and its id stays. A stored response is found only by its provider's id, so it gets comments until it begins.
    """

    def __init__(self, request: ClientRequest, *, may_be_stored: bool) -> None:
        self._request = request
        self._may_be_stored = may_be_stored
        self._sequence = 0  # of the next event, from the first beat that is one
        self._announced_id: str | None = None

    def beat(self, last_sent: bytes) -> bytes:
        if self._sequence or last_sent:
            self._sequence = self._sequence or next_sequence_number(last_sent)
            return self._numbered({"type": "keepalive"})
        if self._may_be_stored:
            return COMMENT
        response = new_response(self._request.fields, self._request.model, int(self._request.received))
        self._announced_id = response["id"]
        return self._numbered({"type": "response.created", "response": response})

    def fit(self, output: bytes) -> bytes:
        if not self._sequence:
            return output
        return b"".join(self._fit_frame(frame) for frame in output.split(b"\n\n") if frame)

    def _fit_frame(self, frame: bytes) -> bytes:
        if frame == DONE.rstrip():
            return DONE
        event = payload_of(frame)
        if not isinstance(event.get("type"), str):
            return frame + b"\n\n"
        if self._announced_id and event["type"] == "response.created":
            return b""
        if self._announced_id and isinstance(event.get("response"), dict):
            event["response"]["id"] = self._announced_id
        return self._numbered(event)

    def _numbered(self, event: Json) -> bytes:
        self._sequence += 1
        return named_event(event | {"sequence_number": self._sequence - 1})


def next_sequence_number(last_sent: bytes) -> int:
    numbers = _SEQUENCE.findall(last_sent)
    return int(numbers[-1]) + 1 if numbers else 0
