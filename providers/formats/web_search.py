"""Reads a request for the provider's own web search, in any client's words."""

import re

from msgspec.structs import replace

from providers.formats.unread import unread
from providers.neutral.types import Conversation, WebSearch
from providers.wire import Json, present
from providers.wire.checked import array_of, optional, optional_integer

_TOOL_TYPE = re.compile(r"(\w+:)?web_search(_preview)?(_[\d_]+)?")  # vendors add their own name, or a date
_PLAIN_DOMAIN = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)+")
_PLACE_KEYS = ("city", "region", "country", "timezone")
_KEYS = ("type", "name", "allowed_domains", "blocked_domains", "excluded_domains", "max_uses", "user_location")


def is_web_search(tool: Json) -> bool:
    return bool(_TOOL_TYPE.fullmatch(str(tool.get("type"))))


def read_web_search(conversation: Conversation, given: Json, *, is_forced: bool = False) -> None:
    settings = {key: value for key, value in given.items() if key not in ("parameters", "filters")}
    settings |= optional(given, "parameters", dict) or {}
    settings |= optional(given, "filters", dict) or {}
    location = optional(settings, "user_location", dict) or {}
    place = optional(location, "approximate", dict) or location
    allowed = array_of(settings.get("allowed_domains"), str, "allowed_domains")
    blocked = array_of(settings.get("blocked_domains") or settings.get("excluded_domains"), str, "blocked_domains")
    conversation.web_search = WebSearch(
        allowed_domains=allowed,
        blocked_domains=[] if allowed and _are_apart(allowed, blocked) else blocked,
        location=present(**{key: optional(place, key, str) for key in _PLACE_KEYS}),
        max_uses=optional_integer(settings, "max_uses"),
        is_offline=settings.get("external_web_access") is False,
        is_forced=is_forced,
    )
    conversation.ignored += unread("web_search", [settings], _KEYS)


def _are_apart(allowed: list[str], blocked: list[str]) -> bool:
    """Then the allowed domains say it all, which suits the targets that take only one of the two lists."""
    if not all(map(_PLAIN_DOMAIN.fullmatch, allowed + blocked)):
        return False
    allowed_sites, blocked_sites = ({tuple(name.split(".")[-2:]) for name in names} for names in (allowed, blocked))
    return allowed_sites.isdisjoint(blocked_sites)


def force_web_search(conversation: Conversation) -> None:
    """For a `tool_choice` that names the search."""
    conversation.web_search = replace(conversation.web_search or WebSearch(), is_forced=True)
