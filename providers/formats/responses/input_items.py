"""The ids in a request's input. A provider loads what an id names, so it gets only those that are the client's."""

import hashlib
from collections.abc import Iterator

import msgspec

from providers.errors import UntranslatableException
from providers.formats.endpoint import Pin, Upstream
from providers.formats.responses import summary
from providers.formats.responses.fitting import OWN_ID_MARK, stands_alone
from providers.formats.responses.ids import ResponseIds, is_sealed_item
from providers.formats.responses.retag import ITEM_LINKS, split_items
from providers.formats.responses.stored import IssuerOf, never_stored, not_found
from providers.neutral.signed_reasoning import ANOTHER_CLIENT, SPLICED
from providers.wire import MALFORMED_ERRORS, Json, dumps, field

_ITEM = "An input item that this request names"
_ID_FIELDS = frozenset({"id", "call_id", *ITEM_LINKS})  # some SDKs use a hosted tool's item id as its call id


def naming_items(fields: Json, ids: ResponseIds) -> list[Json]:
    """The items that mean something only to the provider that made them."""
    return [
        item
        for item in _items(fields, ids)
        if ("id" in item and is_reference(item))
        or (_text(item, "type") == "compaction" and not _text(item, "encrypted_content").startswith(summary.PREFIX))
    ]


def pin_of_item(item: Json, ids: ResponseIds, issuer_of: IssuerOf) -> Pin:
    given, encrypted = _text(item, "id"), _text(item, "encrypted_content")
    location = ids.read_item(given)
    issuer = issuer_of(encrypted or given)
    if issuer == SPLICED or _is_gateways_own(given):
        raise never_stored(_ITEM, "input")
    if location:
        return Pin(_ITEM, location.provider, location.key_digest)
    if issuer != ANOTHER_CLIENT and (encrypted or _passes_as_it_is(given, ids)):
        return Pin(_ITEM, issuer)
    raise not_found(_ITEM, "input")


def put_own_ids(fields: Json, ids: ResponseIds, upstream: Upstream) -> None:
    """Give the input the ids that this provider knows. The client's bytes pass unless one has to change."""
    items = _items(fields, ids)
    for_provider = list(_with_own_ids(items, ids, upstream))
    if for_provider != items:
        fields["input"] = msgspec.Raw(dumps(for_provider))


def _with_own_ids(items: list[Json], ids: ResponseIds, upstream: Upstream) -> Iterator[Json]:
    """An item whose id may be another client's still goes, if it says anything without it."""
    replaced: set[str] = set()
    for original in items:
        item = dict(original)
        for name in _ID_FIELDS.intersection(item):
            given = _text(item, name)
            if location := ids.read_item(given):
                item[name] = location.own_id
            elif given in replaced or is_sealed_item(given):
                item[name] = _stand_in(given)
        given = _text(original, "id")
        if not given or _may_name(given, ids, upstream):
            yield item
            continue
        kind = _text(item, "type")
        if is_reference(item):
            raise UntranslatableException("an input item that this request names is stored at another provider")
        elif stands_alone(kind, has_role="role" in item) or _text(item, "encrypted_content"):
            del item["id"]
            yield item
        elif kind != "reasoning":  # the other kinds must have an id
            replaced.add(given)
            yield item | {"id": _stand_in(given)}


def _may_name(item_id: str, ids: ResponseIds, upstream: Upstream) -> bool:
    location = ids.read_item(item_id)
    if location is None:
        return _passes_as_it_is(item_id, ids)
    is_torn = upstream.reasoning_filter.reasoning_memory.issuer_of(item_id) == SPLICED
    return location.provider.lower() == upstream.destination.provider.name.lower() and not is_torn


def _passes_as_it_is(item_id: str, ids: ResponseIds) -> bool:
    return _is_gateways_own(item_id) or (ids.takes_outside_ids and not is_sealed_item(item_id))


def _is_gateways_own(item_id: str) -> bool:
    return OWN_ID_MARK in item_id and not is_sealed_item(item_id)  # a seal can hold the mark by chance


def _stand_in(item_id: str) -> str:
    """An id of the same kind that names nothing."""
    return f"{item_id.partition('_')[0][:8]}_{hashlib.sha256(item_id.encode()).hexdigest()[:48]}"


def is_reference(item: Json) -> bool:
    kind = _text(item, "type")
    if not _text(item, "id") or kind == "reasoning":  # an answer can do without past reasoning
        return False
    return kind == "item_reference" or not (kind or _text(item, "role")) or item.keys() <= {"type", "id"}


def _items(fields: Json, ids: ResponseIds) -> list[Json]:
    """Their values are unparsed. A list that cannot be read is the provider's to judge, unless it could hide an id."""
    given = fields.get("input")
    if isinstance(given, list):
        given = msgspec.Raw(dumps(given))
    if not isinstance(given, msgspec.Raw) or bytes(memoryview(given)[:1]) not in (b"[", b"{"):
        return []
    try:
        return split_items(given)
    except MALFORMED_ERRORS:
        if ids.takes_outside_ids:
            return []
        raise


def _text(item: Json, name: str) -> str:
    value = field(item, name)
    return value if isinstance(value, str) else ""
