"""Compaction by a target that has no endpoint for it: the target writes a summary, which the client then holds.

Clients keep these, so the form is fixed: `encrypted_content` is gwsummary1_<the summary, in base 64>.
"""

import base64
import re

from msgspec import Raw

from providers.errors import BadRequestException, InvalidResponseException
from providers.formats.responses.response_object import new_id
from providers.wire import Json, as_list, dig, dumps, field

PREFIX = "gwsummary1_"

_MARK = re.compile(PREFIX.encode())
_KEPT_SETTINGS = ("model", "instructions", "previous_response_id", "reasoning")
_REQUEST = (
    "Write a summary of this conversation, from which you could carry on if it were all that you had. Give the goal,"
    " the constraints, what was decided, what has been done and found, and what is left to do. Keep names, paths,"
    " numbers and code exact. Call no tool, and write nothing but the summary."
)
_LEAD_IN = "The conversation so far was replaced by this summary. Carry on from it.\n\n"


def request_for_summary(fields: Json, items: list[Json]) -> Json:
    settings = {name: fields[name] for name in _KEPT_SETTINGS if name in fields}
    return settings | {"input": [*items, {"role": "user", "content": _REQUEST}]}


def compacted(response: Json, items: list[Json]) -> Json:
    """As at OpenAI, the messages that are not the assistant's stay, and one item stands for all the rest."""
    parts = (part for item in response["output"] if item["type"] == "message" for part in item["content"])
    summary = "".join(part["text"] for part in parts)
    if response["status"] != "completed" or not summary.strip():
        raise InvalidResponseException("the summary is empty or was cut short", provider_status=200, scope="request")
    kept = [as_listed(item, new_id("msg")) for item in items if dig(item, "role") in ("user", "system", "developer")]
    content = PREFIX + base64.urlsafe_b64encode(summary.encode()).decode()
    return {
        "id": response["id"],
        "object": "response.compaction",
        "created_at": response["created_at"],
        "output": [*kept, {"id": new_id("cmp"), "type": "compaction", "encrypted_content": content}],
        "usage": response["usage"],
    }


def as_listed(item: Json, spare_id: str) -> Json:
    """An input item as the API gives it back, with an id, a type and content in parts."""
    listed = item | {"id": item.get("id") or spare_id, "type": item.get("type") or "message"}
    if listed["type"] == "message" and isinstance(text := item.get("content"), str):
        is_said = item.get("role") == "assistant"
        part = {"type": "output_text", "annotations": []} if is_said else {"type": "input_text"}
        listed |= {"status": "completed", "content": [part | {"text": text}]}
    return listed


def with_summaries_in_words(fields: Json) -> Json:
    given = fields.get("input")
    if not (isinstance(given, list) or (isinstance(given, Raw) and _MARK.search(memoryview(given)))):
        return fields
    items = as_list(field(fields, "input"))
    in_words = [_in_words(item) for item in items]
    return fields if in_words == items else fields | {"input": Raw(dumps(in_words))}


def is_in_words(item: object) -> bool:
    """Whether it is an earlier summary, which a new one replaces."""
    content = dig(item, "content")
    return isinstance(content, str) and content.startswith(_LEAD_IN)


def _in_words(item: Json) -> Json:
    content = dig(item, "encrypted_content")
    if not (isinstance(content, str) and content.startswith(PREFIX)):
        return item
    try:
        summary = base64.b64decode(content.removeprefix(PREFIX), b"-_", validate=True).decode()
    except ValueError:
        raise BadRequestException("A compaction item in the input is damaged", param="input") from None
    return {"role": "user", "content": _LEAD_IN + summary}
