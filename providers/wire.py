"""JSON bodies whose values stay unparsed until someone asks for them."""

import re
from typing import Any

import msgspec

Json = dict[str, Any]

# What reading JSON of the wrong shape raises. Each boundary turns these into one of our errors.
SHAPE_ERRORS = (msgspec.MsgspecError, LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)

dumps = msgspec.json.Encoder().encode
loads = msgspec.json.Decoder().decode
split_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


_HALF_CHARACTER = re.compile(rb"\\ud(?:[89ab]..(?!\\ud[c-f])|[c-f]..(?<!\\ud[89ab]..\\u....))", re.IGNORECASE)


def whole_characters(data: bytes) -> bytes:
    """JavaScript writes half an emoji where a string was cut. That is legal JSON, which strict parsers refuse."""
    unambiguous = data.replace(b"\\\\", b"\\u005c")  # so that each backslash left begins an escape
    mended, count = _HALF_CHARACTER.subn(rb"\\ufffd", unambiguous)
    return mended if count else data


def field(fields: Json, name: str) -> Any:
    """Return one top-level value, parsed, or None."""
    value = fields.get(name)
    return loads(value) if isinstance(value, msgspec.Raw) else value


def parsed(fields: Json) -> Json:
    """Return a private, fully parsed copy without the nulls, which mean "unset" in every dialect."""
    return {name: value for name in fields if (value := field(fields, name)) is not None}


def present(**values: Any) -> Json:
    return {name: value for name, value in values.items() if value is not None}


def dig(value: Any, *path: str) -> Any:
    """Follow keys through nested objects; None where the path ends early."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("expected a string")
    return value
