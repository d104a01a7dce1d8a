"""Reads from a provider's refusal which tuning field it is about, and what would be taken instead."""

import re
from collections.abc import Collection

from providers.errors import BadRequestException, GatewayError
from providers.tuning.adjustments import Adjustment
from providers.tuning.places import CACHE_MARKS, CAPS, EFFORTS, Place, fold, tuning_places
from providers.wire import MALFORMED_ERRORS, dumps, load_object

LEAST_CAP = 256  # a smaller number in a message is unlikely to be a model's output limit

_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_WORD = re.compile(r"[A-Za-z_]+")
_NUMBER = re.compile(r"(?<![\w.-])\d{1,3}(?:,\d{3}){1,2}(?!\d)|(?<![\w.-])\d{1,9}(?![\w-])")
_FIELD_IS_UNKNOWN = re.compile(
    r"unsupported (parameter|field|argument)|unknown (parameter|field|name|argument)|unrecognized|unexpected"
    r"|extra (inputs|fields)|extraneous|deprecated|is (not |un)supported"
    r"|does(n't| not) support (the )?(parameter|field)"
)
# Everyday words, which name a field only in quotes, in a path or at the start.
_EVERYDAY = frozenset({"user", "n", "store", "metadata", "summary", "speed", "prediction", "reasoning"})


def adjustment_for(error: GatewayError, body: bytes, kept: Collection[str]) -> Adjustment | None:
    """`kept` names the fields that the operator set for this target."""
    is_refusal = isinstance(error, BadRequestException) or (error.provider_status == 403 and error.is_unclear)
    if not (is_refusal and error.provider_status):
        return None
    try:
        places = [place for place in tuning_places(load_object(body)) if place.key not in kept]
    except MALFORMED_ERRORS:
        return None
    said = error.said or error.hint
    place = _named(places, error.param, said)
    if place is None:
        return None
    if place.name in CAPS:
        return _for_cap(place, said)
    value = place.holder[place.key]
    is_about_field = isinstance(value, dict | list) or place.name in ("strict", "reasoningcontent")
    if is_about_field or (_FIELD_IS_UNKNOWN.search(said.lower()) and "value" not in said.lower()):
        return Adjustment(place.name)
    # One client's odd value must not cost the others their setting.
    replacement = _nearest_level(str(value), said) if place.name in EFFORTS else None
    return Adjustment(place.name, only_value=dumps(value).decode(), replacement=replacement)


def _named(places: list[Place], param: str | None, said: str) -> Place | None:
    by_name: dict[str, Place] = {}
    for place in places:
        by_name.setdefault(place.name, place)
    if param and param not in ("model", "None"):
        steps = _WORD.findall(param)
        if "schema" in steps or "parameters" in steps:
            return None
        if steps and fold(steps[-1]) in by_name:
            return by_name[fold(steps[-1])]
    for found in _WORD.finditer(said):
        name = fold(found[0])
        if name in by_name and (name not in _EVERYDAY or _is_marked_as_field(said, found)):
            return _inner(by_name[name], by_name, said[found.end() :])
    if re.search(r"\bcach(e|ing)\b", said.lower()):
        return next((by_name[name] for name in CACHE_MARKS if name in by_name), None)
    if re.search(r"output tokens|maximum tokens|max(imum)? (output|completion)", said.lower()):
        return next((by_name[name] for name in CAPS if name in by_name), None)
    return None


def _inner(place: Place, by_name: dict[str, Place], after: str) -> Place:
    """`reasoning.effort` is about the effort, not all of `reasoning`."""
    path = re.match(r"\.(\w+)", after)
    return by_name.get(fold(path[1]), place) if path else place


def _is_marked_as_field(said: str, found: re.Match[str]) -> bool:
    before = said[: found.start()]
    is_a_role = re.search(r"\broles?\b|\bturns?\b|\bmessage from\b", said.lower())
    return not is_a_role and (not before or before.endswith(("'", '"', "`", ".", ": ")))


def _for_cap(place: Place, said: str) -> Adjustment:
    sent = place.holder[place.key]
    if place.name != "maxoutputtokens":
        other = "max_completion_tokens" if place.key == "max_tokens" else "max_tokens"
        if _FIELD_IS_UNKNOWN.search(said.lower()) and (other in said or other == "max_tokens"):
            return Adjustment(place.name, new_key=other)
    numbers = [int(number.replace(",", "")) for number in _NUMBER.findall(said)]
    limits = [number for number in numbers if type(sent) is int and LEAST_CAP <= number < sent]
    if limits:
        is_exclusive = re.search(r"\(exclusive\)|lower than|less than(?! or)", said.lower())
        return Adjustment(place.name, ceiling=max(limits) - bool(is_exclusive))
    return Adjustment(place.name, only_value=dumps(sent).decode())


def _nearest_level(sent: str, said: str) -> str | None:
    """Of the levels that the message lists, the nearest, and the lower of two."""
    words = set(_WORD.findall(said.lower()))
    level = sent.lower()
    offered = [other for other in _LEVELS if other in words and other != level]
    if level not in _LEVELS or not offered:
        return None
    nearest = min(offered, key=lambda other: abs(_LEVELS.index(other) - _LEVELS.index(level)))
    return nearest.upper() if sent.isupper() else nearest
