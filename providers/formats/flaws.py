"""Finds the answers that ended well and are still no answer. Each test is one that no good answer fails.

A reply is judged by what the client asked for, less what the target's `drop` or `override` names. The reply of the last
target left, and the reply to a request that acts, are passed on despite a flaw. The exceptions are a provider's notice,
blanks that never end, and a missing call from a model that could only be asked to make it.
"""

import re
from typing import Any

from providers.errors import MissingCallException, NoAnswerException
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import ClientRequest
from providers.formats.finish import is_json
from providers.http.blanks import ends_in_blanks
from providers.neutral.history import portable_name
from providers.neutral.types import Answer, Media, Opaque, Text, ToolCall
from providers.wire import Json, as_list, dig, dumps, field, last_item

LONGEST_PIECE, FEWEST_REPEATS, SHORTEST_LOOP = 64, 12, 48
CALL_OPENING = 200  # characters from a call's first token, within which it names its tool
SEARCHED_BYTES = 2**16  # at each end of a prompt

_FORMAT_FIELDS = {"response_format": (), "text": ("format",), "output_config": ("format",), "output_format": ()}
_CLIENT_TOOLS = (None, "function", "custom", "namespace")
_CALL_TOKEN = re.compile(
    r"<[|\uff5c]?(?:\w+:|DSML[|\uff5c]|start_)?(?:tool|function)[_\u2581]calls?(?![a-z])|<function=|<invoke name="
    r"|<\|python_tag\|>|<\|channel\|>\w+ to=|\[TOOL_(?:CALLS|REQUEST)\]"
)
_ABOUT_CALLS = re.compile(r"(?:tool|function)[ -]call|\btokens?\b|template", re.IGNORECASE)
_ASKS_TO_REPEAT = re.compile(
    r"repe[at]|\btimes\b|forever|endless|infinite|over and over|again and again|(?:never|not|n't|without) stop"
    r"|nothing but|\b(?:fill|pad)\b|\d\d \w+s\b",
    re.IGNORECASE,
)


def find_flaw(answer: Answer, endpoint: ConversationEndpoint, request: ClientRequest) -> NoAnswerException | None:
    texts: list[str] = []
    calls: list[ToolCall] = []
    for event in answer.events:
        if type(event) is Text:
            texts.append(event.text)
        elif type(event) is ToolCall:
            calls.append(event)
        elif isinstance(event, Opaque | Media):
            return None  # a refusal, a hosted tool's work or media, which may rightly stand in for what was asked
    fields, text = request.fields, "".join(texts)
    if answer.finish == "content_filter":
        return None
    if answer.finish == "length":
        return _runaway(text, calls, fields, endpoint.history_field)
    if "tool_choice" in fields and endpoint.forces_call(request) and _lacks_forced_call(calls, fields):
        return MissingCallException("the forced tool call was not made")
    if calls:
        return None
    if "tools" in fields and _prints_call(text, fields, endpoint.history_field):
        return MissingCallException("the model printed its tool call as text")
    # An earlier message of the answer may be commentary.
    if _requires_json(fields) and not (is_json(text) or (texts and is_json(texts[-1]))):
        is_prefilled = dig(last_item(fields, endpoint.history_field), "role") == "assistant"
        if not (is_prefilled or _has_stop_strings(fields)):
            is_fenced = text.lstrip().startswith("```")  # which many clients can read
            return NoAnswerException("the answer is not the JSON that was required", is_doubtful=is_fenced)
    return None


def _requires_json(fields: Json) -> bool:
    return any(
        name in fields and dig(field(fields, name), *path, "type") in ("json_object", "json_schema")
        for name, path in _FORMAT_FIELDS.items()
    )


def _has_stop_strings(fields: Json) -> bool:
    """One can end an answer anywhere, and most formats report that as a normal end."""
    return bool(field(fields, "stop") or field(fields, "stop_sequences"))


def _lacks_forced_call(calls: list[ToolCall], fields: Json) -> bool:
    choice = field(fields, "tool_choice")
    forced = _name_of(choice)
    if calls and (not forced or any(call.name.endswith((forced, portable_name(forced))) for call in calls)):
        return False
    tools = as_list(field(fields, "tools"))
    if calls:  # a call to a tool that nobody declared is the model's ordinary mistake
        return {call.name for call in calls} <= _tool_names(tools)
    # Some providers leave no trace of a tool that they ran themselves.
    may_be_hosted = any(dig(tool, "type") not in _CLIENT_TOOLS for tool in tools if forced in ("", _name_of(tool)))
    names_hosted_tool = dig(choice, "type") not in (*_CLIENT_TOOLS, "any", "tool", "allowed_tools")
    return bool(tools) and not (may_be_hosted or names_hosted_tool or _has_stop_strings(fields))


def _name_of(tool: Any) -> str:
    return str(dig(tool, "name") or dig(tool, "function", "name") or dig(tool, "custom", "name") or "")


def _tool_names(tools: list[Any]) -> set[str]:
    names = {_name_of(one) for tool in tools for one in (tool, *as_list(dig(tool, "tools")))} - {""}
    return names | set(map(portable_name, names))


def _prints_call(text: str, fields: Json, history_field: str) -> bool:
    """The text ends in a call to a tool on offer, which is neither quoted as code nor the subject of the talk."""
    token = _CALL_TOKEN.search(text) if text.rstrip().endswith((">", "}", "]", ")")) else None
    if token is None or text.count("`", 0, token.start()) % 2:
        return False
    choice = field(fields, "tool_choice")
    opening = text[token.start() : token.start() + CALL_OPENING]
    names = _tool_names(as_list(field(fields, "tools")))
    if "none" in (choice, dig(choice, "type")) or not any(name in opening for name in names):
        return False
    last = last_item(fields, history_field) or field(fields, history_field)
    return not (token[0] in _prompt(fields, history_field) or _ABOUT_CALLS.search(_ends_of(last)))


def _runaway(text: str, calls: list[ToolCall], fields: Json, history_field: str) -> NoAnswerException | None:
    if calls:
        is_blank = ends_in_blanks(calls[-1].arguments)
        return NoAnswerException("a tool call ran on in blanks up to the output cap") if is_blank else None
    if _requires_json(fields) and ends_in_blanks(text):
        return NoAnswerException("the JSON ran on in blanks up to the output cap")
    piece = _repeated_piece(text)
    if piece is None or _invites_repeats(piece, _prompt(fields, history_field)):
        return None
    return NoAnswerException("the answer is one short piece, repeated up to the output cap", is_doubtful=True)


def _repeated_piece(text: str) -> str | None:
    text = text.strip() or text
    if len(text) < SHORTEST_LOOP:
        return None
    for size in range(1, min(LONGEST_PIECE, len(text) // FEWEST_REPEATS) + 1):
        if text.startswith(text[:size], size) and text.startswith(text[size:]):
            return text[:size]
    return None


def _invites_repeats(piece: str, prompt: str) -> bool:
    """The prompt speaks of repeating, or shows the piece repeated or in quotes."""
    core = piece.strip()
    shown = [(piece * 3).strip(), f"'{core}'", f'"{core}"', f"`{core}`", f"“{core}”"] if core else []
    return any(dumps(one)[1:-1].decode() in prompt for one in shown) or bool(_ASKS_TO_REPEAT.search(prompt))


def _prompt(fields: Json, history_field: str) -> str:
    return _ends_of([field(fields, name) for name in ("system", "instructions", history_field)])


def _ends_of(value: Any) -> str:
    """As JSON, with no needless escapes. A long prompt has its instructions at its start or its end."""
    written = dumps(value)
    if len(written) > 2 * SEARCHED_BYTES:
        written = written[:SEARCHED_BYTES] + written[-SEARCHED_BYTES:]
    return written.decode(errors="ignore")
