"""Reads parsed JSON from outside, and raises MalformedError, naming the field, where it has the wrong shape.

Types are compared exactly, so `true` is no integer. An optional field counts as unset when it is missing, null, or an
empty value of the wrong type: servers and clients write "", [], {} and false for "nothing".
"""

from typing import Any, TypeVar

T = TypeVar("T")

_TYPE_NAMES: dict[type, str] = {
    str: "a string",
    int: "an integer",
    bool: "true or false",
    list: "an array",
    dict: "an object",
}


class MalformedError(Exception):
    """What a client or a provider sent does not have the shape of its format. The text never quotes a value."""


def checked(value: Any, kind: type[T], name: str) -> T:
    """Return a value that is already in hand, such as an item of an array."""
    if type(value) is kind:
        return value
    raise _wrong_type(value, kind, name)


def required(holder: dict[str, Any], name: str, kind: type[T]) -> T:
    value = holder.get(name)
    if type(value) is kind:
        return value
    raise _wrong_type(value, kind, name)


def optional(holder: dict[str, Any], name: str, kind: type[T]) -> T | None:
    value = holder.get(name)
    if type(value) is kind:
        return value
    if value:
        raise _wrong_type(value, kind, name)
    return None


def optional_integer(holder: dict[str, Any], name: str) -> int | None:
    """JSON has one type of number, and some clients write 100 as 100.0."""
    value = holder.get(name)
    if type(value) is float and value.is_integer():
        return int(value)
    return optional(holder, name, int)


def numbers(holder: dict[str, Any], *names: str) -> dict[str, int | float]:
    """Return those of the named fields that are set."""
    found = {name: holder[name] for name in names if holder.get(name) is not None}
    for name, value in found.items():
        if type(value) not in (int, float):
            raise MalformedError(f"'{name}' must be a number")
    return found


def array_of(value: Any, kind: type[T], name: str) -> list[T]:
    """Return an optional array whose items are all of one type. It is empty when unset."""
    if not value:
        return []
    if type(value) is not list:
        raise _wrong_type(value, list, name)
    for item in value:
        if type(item) is not kind:
            raise MalformedError(f"each item of '{name}' must be {_TYPE_NAMES[kind]}")
    return value


def objects(holder: dict[str, Any], name: str) -> list[dict[str, Any]]:
    """Return an optional array of objects. It is empty when unset."""
    return array_of(holder.get(name), dict, name)


def required_objects(holder: dict[str, Any], name: str) -> list[dict[str, Any]]:
    return array_of(required(holder, name, list), dict, name)


def _wrong_type(value: Any, kind: type, name: str) -> MalformedError:
    if value is None:
        return MalformedError(f"'{name}' is missing")
    return MalformedError(f"'{name}' must be {_TYPE_NAMES[kind]}")
