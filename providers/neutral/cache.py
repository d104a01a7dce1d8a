"""Prompt cache marks. Other vendors cache a prefix unasked; Claude bills it in full unless it is marked.

A conversation of at least 1,024 characters with no marks gets them on its system prompt (or tools) and its last two
user turns. A client's own marks keep their `ttl`, and the last four are sent.
"""

from itertools import accumulate
from typing import Any, NamedTuple

from msgspec.structs import replace

from providers.neutral.types import Conversation, Media, Part, Text, Tool, ToolCall, ToolResult, Turn
from providers.wire import Json, dumps

MAX_MARKS = 4

_MARK = {"type": "ephemeral"}
_SHORTEST_CACHED = 1024  # characters; a shorter prompt has too few tokens for any model to cache it


class _Place(NamedTuple):
    """Where a tool or a part stands."""

    holder: list[Any]
    position: int

    @property
    def mark(self) -> Json | None:
        mark: Json | None = getattr(self.holder[self.position], "cache", None)
        return mark

    def set_mark(self, mark: Json | None) -> None:
        self.holder[self.position] = replace(self.holder[self.position], cache=mark)


def with_marks(conversation: Conversation) -> Conversation:
    """The conversation with the client's last few marks, or with marks of ours if it has none."""
    marked = replace(
        conversation,
        tools=list(conversation.tools),
        system=list(conversation.system),
        turns=[Turn(turn.role, list(map(_with_outer_mark, turn.parts))) for turn in conversation.turns],
    )
    given = _marked_places(_holders(marked))
    for place in given[:-MAX_MARKS]:
        place.set_mark(None)
    for place in given[-MAX_MARKS:]:
        place.set_mark(_plain(place.mark))
    if not given and _is_worth_caching(marked):
        # The instructions are shared by other conversations. The last request's mark was on the user's turn before.
        user_turns = [turn.parts for turn in marked.turns if turn.role == "user"]
        for holder in (marked.system or marked.tools, *user_turns[-2:]):
            _mark_last(holder, _MARK)
    return marked


def _mark_last(holder: list[Any], mark: Json) -> None:
    for position in reversed(range(len(holder))):
        if isinstance(holder[position], Text | ToolResult | Tool):
            _Place(holder, position).set_mark(mark)
            return


def _plain(mark: Json | None) -> Json:
    """Other keys need a beta flag, which a translated request doesn't carry."""
    ttl = mark and mark.get("ttl")
    return _MARK | {"ttl": ttl} if ttl in ("5m", "1h") else _MARK


def _with_outer_mark(part: Part) -> Part:
    """Not every format can mark a place inside a tool's result."""
    if type(part) is not ToolResult:
        return part
    inner = _marked_places([part.parts])
    if not inner:
        return part
    result = replace(part, parts=list(part.parts), cache=part.cache or inner[-1].mark)
    for place in inner:
        _Place(result.parts, place.position).set_mark(None)
    return result


def _holders(conversation: Conversation) -> list[list[Any]]:
    """In the order in which the model reads them."""
    return [conversation.tools, conversation.system, *(turn.parts for turn in conversation.turns)]


def _marked_places(holders: list[list[Any]]) -> list[_Place]:
    return [
        _Place(holder, position)
        for holder in holders
        for position, item in enumerate(holder)
        if getattr(item, "cache", None)
    ]


def _is_worth_caching(conversation: Conversation) -> bool:
    sizes = (_size(item) for holder in _holders(conversation) for item in holder)
    return any(total >= _SHORTEST_CACHED for total in accumulate(sizes))


def _size(item: Part | Tool) -> int:
    if isinstance(item, Tool):
        return len(item.description or "") + len(dumps(item.schema))
    if isinstance(item, ToolResult):
        return sum(map(_size, item.parts))
    if isinstance(item, ToolCall):
        return len(item.arguments)
    if isinstance(item, Media):
        return len(item.data)
    return len(item.text) if isinstance(item, Text) else 0
