"""Puts streamed tool calls in order, whatever a vendor does with their indexes and ids."""

import re
from dataclasses import dataclass, field

from providers.neutral.history import new_call_id
from providers.neutral.types import Event, ToolArguments, ToolCall
from providers.wire import Json, dumps
from providers.wire.checked import optional

_STRUCTURE = re.compile(r'[{}"]|\\.?', re.DOTALL)


class _ObjectEnd:
    """Tells whether a growing JSON object has closed. It reads each piece once, however often it is asked."""

    def __init__(self) -> None:
        self._pieces_read = 0
        self._depth = 0
        self._has_opened = False
        self._in_string = False
        self._after_backslash = False

    def is_reached(self, pieces: list[str]) -> bool:
        unread = "".join(pieces[self._pieces_read :])
        self._pieces_read = len(pieces)
        for mark in _STRUCTURE.findall(f"\\{unread}" if self._after_backslash else unread):
            self._after_backslash = mark == "\\"
            if mark == '"':
                self._in_string = not self._in_string
            elif mark in ("{", "}") and not self._in_string:
                self._depth += 1 if mark == "{" else -1
                self._has_opened = True
        return self._has_opened and self._depth == 0


@dataclass(slots=True)
class _Call:
    id: str
    name: str
    pieces: list[str] = field(default_factory=list)
    given_id: str | None = None  # `id` differs where the vendor gave none, or one already used
    _end: _ObjectEnd = field(default_factory=_ObjectEnd)

    def is_complete(self) -> bool:
        return self._end.is_reached(self.pieces)

    def is_followed_by(self, call_id: str | None, index: int | None, name: str, piece: str) -> bool:
        """Whether a named delta in this call's place begins another call. Some vendors merely repeat the name."""
        if call_id and call_id != self.given_id:
            return True
        if not call_id and index is None:
            return True
        differs = name != self.name or (not call_id and piece.startswith("{"))
        return bool(self.name) and differs and self.is_complete()


class ToolCalls:
    """The neutral form has one call at a time, so calls that a vendor interleaves wait for the end."""

    def __init__(self) -> None:
        self._calls: list[_Call] = []
        self._by_index: dict[int | None, int] = {}
        self._by_id: dict[str, int] = {}
        self._announced = 0

    def are_complete(self) -> bool:
        return all(call.is_complete() for call in self._calls)

    def arguments(self) -> list[str]:
        return ["".join(call.pieces) for call in self._calls]

    def add(self, delta: Json) -> Event:
        """Correct the delta in place, and return its meaning."""
        function = optional(delta, "function", dict) or {}
        if isinstance(function.get("arguments"), dict):
            function["arguments"] = dumps(function["arguments"]).decode()
        name = optional(function, "name", str) or ""
        piece = optional(function, "arguments", str) or ""
        call_id = optional(delta, "id", str)
        index = optional(delta, "index", int)

        position = self._by_id.get(call_id or "") if index is None else None
        if position is None:
            position = self._by_index.get(index)
        if position is None or (name and self._calls[position].is_followed_by(call_id, index, name, piece)):
            self._by_index[index] = len(self._calls)
            return self._begin(delta, call_id, name, piece)

        call = self._calls[position]
        # Clients join every string they are sent, so a repeated id or name would come out doubled.
        if call_id:
            del delta["id"]
        if name and call.name:
            del function["name"]
        call.name = call.name or name
        delta["index"] = position
        return self._append(position, piece)

    def extend(self, index: int, piece: str) -> Event | None:
        """Take a delta that has only an index and arguments. Return None if it needs `add` to correct it."""
        return self._append(index, piece) if self._by_index.get(index) == index else None

    def rest(self) -> list[Event]:
        waiting = self._calls[self._announced :]
        self._announced = len(self._calls)
        return [ToolCall(call.id, call.name, "".join(call.pieces)) for call in waiting]

    def _begin(self, delta: Json, given_id: str | None, name: str, piece: str) -> Event:
        position = len(self._calls)
        call_id = given_id if given_id and given_id not in self._by_id else new_call_id()
        delta.update(id=call_id, type=delta.get("type") or "function", index=position)
        self._by_id[given_id or call_id] = position
        self._calls.append(_Call(id=call_id, name=name, pieces=[piece], given_id=given_id))
        is_next = position == self._announced and (position == 0 or self._calls[position - 1].is_complete())
        if not (name and is_next):
            return ToolArguments("")
        self._announced += 1
        return ToolCall(call_id, name, piece)

    def _append(self, position: int, piece: str) -> Event:
        self._calls[position].pieces.append(piece)
        return ToolArguments(piece if position == self._announced - 1 else "")
