"""Puts the client's ids in place of the provider's, in a reply or an event."""

from collections.abc import Mapping
from typing import Any

import msgspec

from providers.formats.responses.ids import NOT_STORED, Location, ResponseIds
from providers.wire import Json, field
from providers.wire.checked import checked

ITEM_LINKS = ("item_id", "approval_request_id")  # by which an item or an event names another item

split_items = msgspec.json.Decoder(list[dict[str, msgspec.Raw]]).decode


class Retagger:
    """For one call. The response that the request names comes back under the id that was sent, as in `as_sent`."""

    def __init__(
        self, ids: ResponseIds, provider: str, key_digest: str, as_sent: Mapping[str, str], previous: str | None = None
    ) -> None:
        """`previous` is the response that the client named, which a provider that was sent its history never saw."""
        self._previous = previous
        self._ids = ids
        self._place = (provider, key_digest)
        self._response_ids = dict(as_sent)
        self._item_ids: dict[str, str] = {}

    def reply(self, fields: Json) -> Json:
        """A response, or a page of its input items. The values may be unparsed."""
        if field(fields, "store") is False and not field(fields, "background"):
            self._note_not_stored(fields)
        changed: Json = {
            name: self._response_id(checked(own_id, str, name))
            for name in ("id", "previous_response_id")
            if (own_id := field(fields, name))
        }
        if self._previous:
            changed["previous_response_id"] = self._previous
        if self._ids.has_owner:
            changed |= self._item_fields(fields, ("first_id", "last_id"))
            changed |= {name: self._items(fields[name]) for name in ("output", "data") if name in fields}
        return fields | changed

    def event(self, event: Json) -> Json | None:
        """None if the provider's bytes can pass. A whole response in the event is left for `reply`."""
        if not self._ids.has_owner:
            return None
        changed = self._item_fields(event, ("item_id",))
        if "item" in event:
            changed["item"] = self._item(event["item"])
        if "response_id" in event:
            changed["response_id"] = self._response_id(str(event["response_id"]))
        return event | changed if changed else None

    def _items(self, items: Any) -> Any:
        if isinstance(items, msgspec.Raw) and bytes(memoryview(items)[:1]) == b"[":
            items = split_items(items)
        return [self._item(item) for item in items] if isinstance(items, list) else items

    def _item(self, item: Any) -> Any:
        return item | self._item_fields(item, ("id", *ITEM_LINKS)) if isinstance(item, dict) else item

    def _item_fields(self, fields: Json, names: tuple[str, ...]) -> Json:
        changed = {}
        for name in names:
            own_id = field(fields, name)
            if own_id and isinstance(own_id, str):
                if own_id not in self._item_ids:
                    self._item_ids[own_id] = self._ids.write_item(Location(*self._place, own_id))
                changed[name] = self._item_ids[own_id]
        return changed

    def _note_not_stored(self, fields: Json) -> None:
        """Such a server may ignore `previous_response_id`, and answer with no history. The id has to warn of that."""
        own_id = field(fields, "id")
        if isinstance(own_id, str) and own_id not in self._response_ids:
            self._response_ids[own_id] = self._ids.write(Location(self._place[0], NOT_STORED, own_id))

    def _response_id(self, own_id: str) -> str:
        if own_id not in self._response_ids:
            self._response_ids[own_id] = self._ids.write(Location(*self._place, own_id))
        return self._response_ids[own_id]
