"""Reads from a provider's refusal which tuning field it is about, and what would be taken instead."""

import re
from collections.abc import Collection

from msgspec.structs import replace

from providers.errors import BadRequestException, GatewayError
from providers.tuning.adjustments import Adjustment, leaving_out
from providers.tuning.places import CACHE_MARKS, CAPS, EFFORTS, Place, fold, tuning_places
from providers.wire import MALFORMED_ERRORS, load_object

LEAST_CAP = 256  # a smaller number in a message is unlikely to be a model's output limit

_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_WORD = re.compile(r"[A-Za-z_]+")
_NEXT_IN_PATH = re.compile(r"\.(?P<name>\w+)")
_NUMBER = re.compile(
    r"""
    (?<![\w.-])                           # not the end of a model's name, a date or a decimal
    (?: \d{1,3} (?:,\d{3}){1,2} (?!\d)    # 16,384
      | \d{1,9} (?![\w-])                 # 16384
    )
    """,
    re.VERBOSE,
)


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


_FIELD_IS_UNKNOWN = _any_of(
    "unsupported (parameter|field|argument)",
    "unknown (parameter|field|name|argument)",
    "unrecognized",
    "unexpected",
    "extra (inputs|fields)",
    "extraneous",
    "deprecated",
    "is not supported",
    "is unsupported",
    "(doesn't|does not) support (the )?(parameter|field)",
)
_ABOUT_CACHING = _any_of(r"\bcache\b", r"\bcaching\b")
_ABOUT_OUTPUT_CAP = _any_of("output tokens", "maximum tokens", "(max|maximum) (output|completion)")
_ABOUT_ROLES = _any_of(r"\broles?\b", r"\bturns?\b", r"\bmessage from\b")  # where "user" is not the field
_LIMIT_IS_EXCLUSIVE = _any_of(r"\(exclusive\)", "lower than", "less than(?! or)")

# Everyday words, which name a field only in quotes, in a path or at the start.
_EVERYDAY_WORDS = frozenset(
    {"user", "n", "store", "metadata", "summary", "speed", "prediction", "reasoning", "context"}
)


def is_refusal(error: GatewayError) -> bool:
    """Whether a provider turned the request down for something in it."""
    if isinstance(error, BadRequestException):
        return bool(error.provider_status)
    return error.provider_status == 403 and error.is_unclear


def adjustment_for(error: GatewayError, body: bytes, kept: Collection[str]) -> Adjustment | None:
    """`error` is a refusal of `body`. `kept` names the fields that the operator set for this target."""
    try:
        places = tuning_places(load_object(body))
    except MALFORMED_ERRORS:
        return None
    said = error.said or error.hint
    place = _refused_place([place for place in places if place.key not in kept], error.param, said)
    if place is None:
        return None
    adjustment = leaving_out(place, places)
    if place.name in CAPS:
        return _cap_adjustment(adjustment, place, said)
    is_about_value = "value" in said.lower() or not _FIELD_IS_UNKNOWN.search(said)
    if place.name in EFFORTS and is_about_value:
        return replace(adjustment, replacement=_nearest_level(str(place.holder[place.key]), said))
    return adjustment


def _refused_place(places: list[Place], param: str | None, said: str) -> Place | None:
    """Of several places with one name, that whose section the refusal names. Failing that, tools give way first."""
    named = set(_WORD.findall(f"{param} {said}"))
    by_name: dict[str, Place] = {}
    for place in sorted(places, key=lambda one: (one.section not in named, not one.section.startswith("tool"))):
        by_name.setdefault(place.name, place)
    if param and param not in ("model", "None"):
        steps = _WORD.findall(param)
        if "schema" in steps or "parameters" in steps:
            return None
        if steps and fold(steps[-1]) in by_name:
            return by_name[fold(steps[-1])]
    for found in _WORD.finditer(said):
        name = fold(found[0])
        if name in by_name and (name not in _EVERYDAY_WORDS or _is_marked_as_field(said, found)):
            return _inner(by_name[name], by_name, said[found.end() :])
    if _ABOUT_CACHING.search(said):
        return next((by_name[name] for name in CACHE_MARKS if name in by_name), None)
    if _ABOUT_OUTPUT_CAP.search(said):
        return next((by_name[name] for name in CAPS if name in by_name), None)
    return None


def _inner(place: Place, by_name: dict[str, Place], after: str) -> Place:
    """`reasoning.effort` is about the effort, not all of `reasoning`."""
    path = _NEXT_IN_PATH.match(after)
    return by_name.get(fold(path["name"]), place) if path else place


def _is_marked_as_field(said: str, found: re.Match[str]) -> bool:
    before = said[: found.start()]
    return not _ABOUT_ROLES.search(said) and (not before or before.endswith(("'", '"', "`", ".", ": ")))


def _cap_adjustment(left_out: Adjustment, place: Place, said: str) -> Adjustment:
    sent = place.holder[place.key]
    if place.name != fold("max_output_tokens"):
        other = "max_completion_tokens" if place.key == "max_tokens" else "max_tokens"
        if _FIELD_IS_UNKNOWN.search(said) and (other in said or other == "max_tokens"):
            return replace(left_out, new_key=other)
    numbers = [int(number.replace(",", "")) for number in _NUMBER.findall(said)]
    limits = [number for number in numbers if type(sent) is int and LEAST_CAP <= number < sent]
    if limits:
        limit = max(limits)
        return replace(left_out, ceiling=limit - 1 if _LIMIT_IS_EXCLUSIVE.search(said) else limit)
    return left_out


def _nearest_level(sent: str, said: str) -> str | None:
    """Of the levels that the message lists, the nearest, and the lower of two."""
    words = set(_WORD.findall(said.lower()))
    level = sent.lower()
    offered = [other for other in _LEVELS if other in words and other != level]
    if level not in _LEVELS or not offered:
        return None
    nearest = min(offered, key=lambda other: abs(_LEVELS.index(other) - _LEVELS.index(level)))
    return nearest.upper() if sent.isupper() else nearest
