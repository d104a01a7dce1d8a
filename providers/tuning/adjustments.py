"""A change to one tuning field, and how it is made to a request's body."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct

from providers.neutral.dependents import remove_thinking_edits, without_empty_directives
from providers.tuning.places import CACHE_MARKS, Place, fold, tuning_places
from providers.wire import Json, as_list, dumps, load_object


class Adjustment(Struct, frozen=True, omit_defaults=True):
    """By default the field is left out."""

    name: str  # as `fold` gives it
    section: str | None  # the request's top-level field that it stands in; None for every cache mark
    refused: str  # the fingerprint of its places and values. A request that differs there is left alone
    replacement: str | None = None
    ceiling: int | None = None
    new_key: str | None = None


class Adjusted(NamedTuple):
    body: bytes
    changed: list[str]  # the fields that the client is told of


def leaving_out(place: Place, places: list[Place]) -> Adjustment:
    """`places` are all of the refused request's."""
    section = None if place.name in CACHE_MARKS else place.section
    return Adjustment(place.name, section, _fingerprint(_named(places, place.name, section)))


def adjust(body: bytes, adjustments: Iterable[Adjustment]) -> Adjusted:
    request = load_object(body)
    changed: dict[str, None] = {}
    is_changed = False
    for adjustment in adjustments:
        places = _named(tuning_places(request), adjustment.name, adjustment.section)
        if _fingerprint(places) != adjustment.refused:
            continue
        is_changed = True
        for place in places:
            _apply(adjustment, place)
            if not adjustment.new_key:
                changed[place.key] = None
        if adjustment.name in CACHE_MARKS:
            _remove_emptied_blocks(request)
        elif adjustment.name == "thinking" and remove_thinking_edits(request):
            changed["context_management.clear_thinking"] = None
        elif adjustment.name == fold("output_config"):
            request["messages"] = without_empty_directives(as_list(request["messages"]))
    return Adjusted(dumps(request) if is_changed else body, list(changed))


def _named(places: list[Place], name: str, section: str | None) -> list[Place]:
    return [place for place in places if place.name == name and section in (None, place.section)]


def _fingerprint(places: list[Place]) -> str:
    return hashlib.sha256(dumps([(place.path, place.holder[place.key]) for place in places])).hexdigest()[:24]


def _apply(adjustment: Adjustment, place: Place) -> None:
    value = place.holder[place.key]
    if adjustment.ceiling is not None:
        place.holder[place.key] = adjustment.ceiling
    elif adjustment.replacement is not None:
        place.holder[place.key] = adjustment.replacement
    else:
        del place.holder[place.key]
        if adjustment.new_key:
            place.holder[adjustment.new_key] = value


def _remove_emptied_blocks(request: Json) -> None:
    """In Converse a cache mark is a block of its own."""
    holders: list[Any] = [request, request.get("toolConfig"), *as_list(request.get("messages"))]
    for holder in holders:
        for key in ("system", "tools", "content"):
            if isinstance(holder, dict) and isinstance(holder.get(key), list):
                holder[key] = [block for block in holder[key] if block != {}]
