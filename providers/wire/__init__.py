"""JSON bodies whose values stay unparsed until someone asks for them."""

import re
from typing import Any

import msgspec

from providers.wire.checked import MalformedError

Json = dict[str, Any]

# What reading malformed JSON raises: the checked readers' error, and the parser's for bad syntax or types, bad UTF-8
# and deep nesting. A boundary blames the sender for these. Any other exception is a bug of ours, and must be logged.
MALFORMED_ERRORS = (MalformedError, msgspec.DecodeError, UnicodeDecodeError, RecursionError)

dumps = msgspec.json.Encoder().encode
loads = msgspec.json.Decoder().decode
load_object = msgspec.json.Decoder(Json).decode
split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_split_items = msgspec.json.Decoder(list[msgspec.Raw]).decode

_MAX_REPAIRS = 100_000  # each costs time, and text with more was not merely cut
_HALF_CHARACTER = re.compile(rb"\\ud(?:[89ab]..(?!\\ud[c-f])|[c-f]..(?<!\\ud[89ab]..\\u....))", re.IGNORECASE)


def whole_characters(data: bytes) -> bytes:
    """JavaScript writes half an emoji where a string was cut. That is legal JSON, which strict parsers refuse."""
    if b"\0" in data:
        return data  # not JSON
    unambiguous = data.replace(b"\\\\", b"\0")  # so that each backslash left begins an escape
    repaired, count = _HALF_CHARACTER.subn(rb"\\ufffd", unambiguous, count=_MAX_REPAIRS)
    return repaired.replace(b"\0", b"\\\\") if 0 < count < _MAX_REPAIRS else data


def field(fields: Json, name: str) -> Any:
    """Return one top-level value, parsed, or None.

    A value that holds a number out of range, such as 1e400, stays unparsed. To its reader that is one more wrong type,
    and a provider gets it as it was written.
    """
    return _parse(fields.get(name))


def last_item(fields: Json, name: str) -> Any:
    """Return the last item of a top-level array, or None. The items before it stay unparsed."""
    items = fields.get(name)
    if type(items) is msgspec.Raw:
        try:
            items = _split_items(items)
        except msgspec.ValidationError:
            return None
    return _parse(items[-1]) if isinstance(items, list) and items else None


def _parse(value: Any) -> Any:
    if type(value) is not msgspec.Raw:
        return value
    try:
        return loads(value)
    except msgspec.ValidationError:
        return value


def parsed(fields: Json) -> Json:
    """Return a private, fully parsed copy without the nulls, which mean "unset" in every format."""
    return present(**{name: field(fields, name) for name in fields})


def present(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def dig(value: Any, *path: str) -> Any:
    """Follow keys through nested objects; None where the path ends early."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}
