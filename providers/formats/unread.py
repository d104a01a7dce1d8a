"""Finds what a translation leaves unread inside a request's fields, so that the client can be told."""

from collections.abc import Iterable

from providers.wire import Json


def unread(where: str, holders: Iterable[Json], read: Iterable[str]) -> list[str]:
    """The keys of `holders` that say something and are not among those `read`, named as in x-gateway-dropped."""
    known = frozenset(read)
    found = {key for holder in holders if not known.issuperset(holder) for key in holder if holder[key]}
    return [f"{where}.{key}" for key in sorted(found - known)]
