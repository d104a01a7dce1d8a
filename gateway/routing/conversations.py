"""Tells which conversation a request belongs to from the request alone, so that every worker and replica agrees."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import ClientRequest, Endpoint
from providers.wire import MALFORMED_ERRORS, dig, dumps, field

MIN_CACHED_BYTES = 4096  # about 1,024 tokens, below which most providers cache nothing
MAX_OPENING_MESSAGES = 32

_SESSION_HEADERS = ("x-claude-code-session-id", "session-id", "session_id", "x-session-id", "x-session-affinity")
# Claude Code's `metadata.user_id` holds its session, as JSON or, in older versions, as a suffix.
_SESSION_IN_USER_ID = re.compile(r'(?:"session_id":\s*"|_session_)([\w-]+)')
_SYSTEM_FIELDS = ("system", "instructions")
_CACHE_MARKS = ("cache_control", "prompt_cache_breakpoint")


class _Message(msgspec.Struct):
    role: str = ""  # the calls and reasoning of a Responses history have none
    content: Any = None


_split_history = msgspec.json.Decoder(list[msgspec.Raw] | str).decode
_read_message = msgspec.json.Decoder(_Message).decode


def named_session(request: ClientRequest) -> str | None:
    """The session that a client asks to have kept on one target, even on a backup."""
    given = request.headers.get("x-gateway-session") or field(request.fields, "prompt_cache_key")
    return given if given and isinstance(given, str) else None


def session_id(client: str, request: ClientRequest) -> bytes | None:
    """The conversation, if the request says which it is."""
    session = named_session(request) or _own_session(request)
    return hashlib.sha256(ascii((client, session)).encode()).digest() if session else None


def conversation_id(client: str, endpoint: Endpoint, request: ClientRequest) -> bytes | None:
    """The same in every turn. None for a request that has no prompt cache to keep."""
    if session := session_id(client, request):
        return session
    if not isinstance(endpoint, ConversationEndpoint):
        return None
    prompt = (request.fields.get(name) for name in (endpoint.history_field, "tools", *_SYSTEM_FIELDS))
    history, *rest = (value if isinstance(value, msgspec.Raw) else dumps(value) for value in prompt)
    if len(history) + sum(map(len, rest)) < MIN_CACHED_BYTES:
        return None
    try:
        contents = [*(field(request.fields, name) for name in _SYSTEM_FIELDS), *_opening(history)]
        opening = msgspec.json.encode([client, *map(_without_cache_marks, contents)], order="sorted")
    except MALFORMED_ERRORS:
        return None  # the provider judges a history of the wrong shape
    return hashlib.sha256(opening).digest()


def _own_session(request: ClientRequest) -> str | None:
    """The id that an app sends to its vendor anyway."""
    for name in _SESSION_HEADERS:
        if given := request.headers.get(name):
            return given
    user_id = dig(field(request.fields, "metadata"), "user_id")
    found = _SESSION_IN_USER_ID.search(user_id) if isinstance(user_id, str) else None
    return found[1] if found else None


def _opening(history: msgspec.Raw | bytes) -> Iterator[Any]:
    """The content of each message before the model's first answer. The later ones stay unparsed.

    The first user message is not enough, since agents put context that their conversations share ahead of the task.
    """
    messages = _split_history(history)
    if isinstance(messages, str):
        yield messages
        return
    has_user_spoken = False
    for message in map(_read_message, messages[:MAX_OPENING_MESSAGES]):
        if has_user_spoken and message.role not in ("user", "system", "developer"):
            return
        has_user_spoken = has_user_spoken or message.role == "user"
        yield message.content


def _without_cache_marks(content: Any) -> list[Any]:
    """A client moves its marks each turn, and turns a string into a list of parts in order to mark it."""
    parts = content if isinstance(content, list) else [content]
    return [
        part.get("text") or {name: value for name, value in part.items() if name not in _CACHE_MARKS}
        if isinstance(part, dict)
        else part
        for part in parts
    ]
