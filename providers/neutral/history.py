"""Makes a history that another provider wrote acceptable. Each step is deterministic, so prompt caches keep working."""

import hashlib
import re
import secrets
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from providers.errors import UntranslatableException
from providers.neutral.types import Media, Part, Text, ToolCall, ToolResult, Turn
from providers.wire import MALFORMED_ERRORS, Json, loads
from providers.wire.limits import LimitError, check_json

FILLER = "."
CARRY_ON = (
    "Your last message was cut off. Continue it from exactly where it stopped, even in the middle of a word."
    " Write only the rest: do not repeat any of it, and do not mention the interruption."
)

PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_PORTABLE_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")

_Part = TypeVar("_Part", bound=Part)


class _RenamedCall(Struct, frozen=True):
    old_id: str
    new_id: str


def short_id(original: str) -> str:
    """Nine letters and digits fit every provider."""
    return hashlib.sha256(original.encode()).hexdigest()[:9]


def fitted_id(old: str, uses: Counter[str], valid: re.Pattern[str], *, may_recur: bool = False) -> str:
    """A call's id as a provider accepts it, counted in `uses`. Some models reuse one, which others refuse."""
    earlier = uses.get(old, 0)
    uses[old] = earlier + 1
    return old if valid.fullmatch(old) and (may_recur or not earlier) else short_id(f"{old}#{earlier}")


def new_call_id() -> str:
    return f"call_{secrets.token_hex(12)}"


def portable_name(name: str) -> str:
    if _PORTABLE_NAME.fullmatch(name):
        return name
    return f"_{re.sub('[^a-zA-Z0-9_-]', '_', name[-53:])}_{short_id(name)}"


def arguments_object(call: ToolCall) -> Json:
    """Some formats need an object. Text that is not one is kept whole inside one, as the history must stay valid."""
    try:
        arguments = loads(call.arguments or "{}")
    except MALFORMED_ERRORS:
        arguments = None
    return arguments if isinstance(arguments, dict) else {"arguments": call.arguments}


def check_arguments(turns: list[Turn]) -> None:
    """For formats that need `arguments_object`: JSON inside strings has the same limits as the body around it."""
    try:
        check_json(*[part.arguments.encode() for turn in turns for part in turn.parts if type(part) is ToolCall])
    except LimitError as error:
        raise UntranslatableException(f"the JSON in the tool calls' arguments {error}") from None


def tidy(turns: list[Turn]) -> list[Turn]:
    """Return alternating turns with no blank text, in which each tool call has a unique id and then its result."""
    merged: list[Turn] = []
    for turn in turns:
        parts = list(filter(is_filled, turn.parts))
        if not parts and turn.role == "user":
            parts = [Text(FILLER)]
        if merged and merged[-1].role == turn.role:
            merged[-1].parts += parts
        elif parts:
            merged.append(Turn(turn.role, parts))
    if merged and any(type(part) is ToolCall for part in merged[-1].parts):
        raise UntranslatableException("the last message has tool calls with no results")

    uses: Counter[str] = Counter()
    calls: list[_RenamedCall] = []
    for turn in merged:
        if turn.role == "assistant":
            calls = _name_calls(turn.parts, uses)
        else:
            turn.parts = _pair_results(turn.parts, calls)
    return merged


def system_as_notes(parts: list[Part]) -> list[Part]:
    """For a target that takes a system message only at the start."""
    return [
        Text(f"<system-message>\n{part.text}\n</system-message>", part.cache)
        if type(part) is Text and part.is_system and is_filled(part)
        else part
        for part in parts
    ]


def runs_by_role(parts: Sequence[_Part]) -> Iterator[tuple[str, list[_Part]]]:
    """A user's turn as messages, for a target that takes a system message anywhere."""
    for is_system, run in groupby(parts, lambda part: isinstance(part, Text) and part.is_system):
        yield "system" if is_system else "user", list(run)


def framed(turns: list[Turn], prefill: bool) -> list[Turn]:
    """Begin with a user turn, and end with one unless the model can carry on from its own words."""
    if not turns or turns[0].role == "assistant":
        turns = [Turn("user", [Text(FILLER)]), *turns]
    return turns if prefill or turns[-1].role == "user" else [*turns, Turn("user", [Text(CARRY_ON)])]


def _name_calls(parts: list[Part], uses: Counter[str]) -> list[_RenamedCall]:
    """Give each call a portable id and name, in place."""
    ids = []
    for index, part in enumerate(parts):
        if type(part) is ToolCall:
            new = fitted_id(part.id, uses, PORTABLE_ID)
            parts[index] = ToolCall(new, portable_name(part.name), part.arguments)
            ids.append(_RenamedCall(old_id=part.id, new_id=new))
        elif type(part) is ToolResult:
            raise UntranslatableException("an assistant message holds a tool result")
    return ids


def _pair_results(parts: list[Part], calls: list[_RenamedCall]) -> list[Part]:
    results: dict[str, list[ToolResult]] = {}  # the last first, so that each is taken off the end
    others: list[Part] = []
    for part in reversed(parts):
        if type(part) is ToolResult:
            results.setdefault(part.id, []).append(part)
        elif type(part) is Text or type(part) is Media:
            others.append(part)
        else:
            raise UntranslatableException("a user message holds reasoning or a tool call")
    paired: list[Part] = []
    for call in calls:
        if results.get(call.old_id):
            found = results[call.old_id].pop()
            paired.append(found if found.id == call.new_id else replace(found, id=call.new_id))
        else:
            paired.append(ToolResult(call.new_id, [Text("No result was given.")], is_error=True))
    if any(results.values()):
        for leftovers in reversed(results.values()):
            for orphan in reversed(leftovers):
                outcome = "Error from" if orphan.is_error else "Result of"
                paired += [Text(f"{outcome} tool call {orphan.id}:"), *filter(is_filled, orphan.parts)]
    return paired + others[::-1]


def result_text(result: ToolResult, *, marks_error: bool = False) -> str:
    said = "\n".join([piece.text for piece in result.parts if type(piece) is Text])
    return f"Error: {said}" if marks_error and result.is_error else said


def lift_media(parts: list[Part]) -> list[Part]:
    """For formats whose tool results hold only text: their media follow them in the same turn."""
    results: list[Part] = []
    lifted: list[Part] = []
    for part in parts:
        if type(part) is ToolResult:
            results.append(part)
            if Media in map(type, part.parts):
                lifted.append(Text(f"Attached by tool call {part.id}:"))
                lifted += [piece for piece in part.parts if type(piece) is Media]
    return [*results, *lifted, *parts[len(results) :]] if lifted else parts


def is_filled(part: Part) -> bool:
    return type(part) is not Text or bool(part.text and not part.text.isspace())
