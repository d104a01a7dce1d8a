"""A change to one tuning field, and how it is made to a request's body."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct

from providers.tuning.places import CACHE_MARKS, Place, tuning_places
from providers.wire import Json, as_list, dumps, load_object


class Adjustment(Struct, frozen=True, omit_defaults=True):
    """By default the field is left out, whatever its value."""

    name: str  # as `fold` gives it
    only_value: str | None = None  # as JSON: other values are left alone
    replacement: str | None = None
    ceiling: int | None = None
    new_key: str | None = None


class Adjusted(NamedTuple):
    body: bytes
    changed: list[str]  # the fields that the client is told of


def adjust(body: bytes, adjustments: Iterable[Adjustment]) -> Adjusted:
    request = load_object(body)
    changed: dict[str, None] = {}
    is_changed = False
    for adjustment in adjustments:
        for place in tuning_places(request):
            if place.name == adjustment.name and _apply(adjustment, place):
                is_changed = True
                if not adjustment.new_key:
                    changed[place.key] = None
        if adjustment.name in CACHE_MARKS:
            _remove_emptied_blocks(request)
    return Adjusted(dumps(request) if is_changed else body, list(changed))


def _apply(adjustment: Adjustment, place: Place) -> bool:
    value = place.holder[place.key]
    if adjustment.only_value is not None and dumps(value).decode() != adjustment.only_value:
        return False
    if adjustment.ceiling is not None:
        if not (type(value) is int and value > adjustment.ceiling):
            return False
        place.holder[place.key] = adjustment.ceiling
    elif adjustment.replacement is not None:
        place.holder[place.key] = adjustment.replacement
    else:
        del place.holder[place.key]
        if adjustment.new_key:
            place.holder[adjustment.new_key] = value
    return True


def _remove_emptied_blocks(request: Json) -> None:
    """In Converse a cache mark is a block of its own."""
    holders: list[Any] = [request, request.get("toolConfig"), *as_list(request.get("messages"))]
    for holder in holders:
        for key in ("system", "tools", "content"):
            if isinstance(holder, dict) and isinstance(holder.get(key), list):
                holder[key] = [block for block in holder[key] if block != {}]
