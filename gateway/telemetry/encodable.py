"""Makes any value fit for a log line, a label, the status page or a worker's report."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

MAX_DEPTH = 16

T = TypeVar("T")


def encode_anyway(encode: Callable[[Any], T], value: Any) -> T:
    """Nearly every value can be encoded as it is, so only one that cannot is searched for the cause."""
    try:
        return encode(value)
    except Exception:
        return encode(_encodable(value, MAX_DEPTH))


def valid_text(text: str) -> str:
    """A lone surrogate, which UTF-8 cannot hold, is spelled out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def type_name(value: object) -> str:
    """Of an unknown object only the type is kept, since its text could quote a request."""
    return f"<{type(value).__name__}>"


def _encodable(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return valid_text(str(value))
    if value is None or type(value) in (bool, bytes) or (type(value) is float and math.isfinite(value)):
        return value
    if type(value) is int and value.bit_length() < 64:
        return value
    if depth and isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value)
        return msgspec.structs.replace(value, **_encodable(fields, depth))
    if depth and isinstance(value, dict):
        return {str(_encodable(name, 0)): _encodable(item, depth - 1) for name, item in value.items()}
    if depth and isinstance(value, list | tuple):
        return [_encodable(item, depth - 1) for item in value]
    return type_name(value)
