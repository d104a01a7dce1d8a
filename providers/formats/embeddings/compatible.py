"""Checks an embeddings reply, and gives its vectors the encoding that the client asked for."""

import base64
import re
import struct
from typing import Any

import msgspec
from msgspec import Raw, Struct

from providers.errors import EmbeddingsCountMismatchException
from providers.formats.chat.reply import read_input_usage
from providers.formats.embeddings.vectors import judge_vector
from providers.neutral.types import Inspected
from providers.wire import Json, dumps, field, loads
from providers.wire.checked import MalformedError


class _Row(Struct):
    embedding: Raw


class _Embeddings(Struct):
    data: list[_Row]
    usage: Any = None


_outline = msgspec.json.Decoder(_Embeddings).decode
_items = msgspec.json.Decoder(list[Raw]).decode
_BLANK_INPUT = re.compile(rb'"(?<!\\") *"')  # for which some servers give zeros


def inspect(body: bytes, request: Json) -> Inspected:
    reply = _outline(body)
    expected = _input_count(request.get("input", Raw(b"null")))
    if len(reply.data) != expected:
        raise EmbeddingsCountMismatchException(f"{len(reply.data)} vectors for {expected} inputs", provider_status=200)
    if any(len(row.embedding) < 3 or _first_byte(row.embedding) not in b'["' for row in reply.data):
        raise MalformedError("a vector is empty")
    if not any(name.endswith(("dtype", "endianness")) for name in request):  # which ask for other numbers than floats
        may_be_zero = _BLANK_INPUT.search(request.get("input", b"")) is not None
        for row in reply.data:
            judge_vector(bytes(row.embedding), may_be_zero=may_be_zero)
    # Some servers ignore encoding_format, and one official SDK then misreads floats as base64 without a word.
    packed = field(request, "encoding_format") == "base64"
    if any((_first_byte(row.embedding) == b'"') != packed for row in reply.data):
        whole = loads(body)
        for row in whole["data"]:
            row["embedding"] = encoded(row["embedding"], packed)
        body = dumps(whole)
    return Inspected(body, read_input_usage(reply.usage))


def _input_count(given: Raw) -> int:
    """A list of numbers is one input, in tokens."""
    items = _items(given) if _first_byte(given) == b"[" else [given]
    return 1 if items and _first_byte(items[0]).isdigit() else len(items)


def _first_byte(value: Raw) -> bytes:
    return bytes(memoryview(value)[:1])


def encoded(vector: str | list[float], packed: bool) -> str | list[float]:
    try:
        if isinstance(vector, str):
            return vector if packed else [value for (value,) in struct.iter_unpack("<f", base64.b64decode(vector))]
        return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() if packed else vector
    except (struct.error, ValueError, OverflowError) as error:
        raise MalformedError("a vector must be 32-bit floats, as numbers or in base 64") from error
