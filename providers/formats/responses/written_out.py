"""Writes out in full the past that a request names by id, so that any target can take it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Raw, Struct

from providers.formats.responses.input_items import is_reference
from providers.wire import Json, as_list, dig, dumps, field, loads


class Names(NamedTuple):
    previous: str | None
    items: list[str]


class Past(Struct):
    previous: str | None  # the response that comes before `items`, if they do not reach back to the start
    items: list[Any] = []
    referenced: Json = {}  # by id


def references_in(items: Iterable[Any]) -> list[str]:
    return [field(item, "id") for item in items if isinstance(item, dict) and "id" in item and is_reference(item)]


def as_items(given: object) -> list[Any]:
    return [{"role": "user", "content": given}] if isinstance(given, str) else as_list(given)


def items_of(turn_input: Raw, output: list[Raw]) -> list[Any]:
    """What a turn adds. A provider's compaction of the turns before it says nothing that they do not."""
    said = (loads(item) for item in output)
    return [
        *as_items(field({"input": turn_input}, "input")),
        *(one for one in said if dig(one, "type") != "compaction"),
    ]


def write_out(fields: Json, past: Past) -> Json:
    """`instructions` belong to one turn, so earlier ones are not carried over."""
    given = field(fields, "input")
    if not isinstance(given, str | list | None):
        return fields  # the provider's to refuse
    items = [
        past.referenced.get(item["id"], item) if references_in([item]) else item
        for item in (*past.items, *as_items(given))
    ]
    written = {name: value for name, value in fields.items() if name != "previous_response_id"}
    written["input"] = Raw(dumps(items))
    return written | {"previous_response_id": past.previous} if past.previous else written
