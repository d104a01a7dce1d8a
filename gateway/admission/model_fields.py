"""Keeps a client that is limited to some routes from choosing another model inside its request.

Vendors keep inventing fields that do so, and unknown fields pass. So a field is judged by its name, in any letter
case and at any depth, outside the places that hold the client's own data.
"""

import json
import re
from collections.abc import Iterator, Set
from typing import Any, NamedTuple
from urllib.parse import unquote

from msgspec import Raw

from providers.errors import BadRequestException
from providers.formats.endpoint import ClientRequest

# Names are compared in lower case, without `_`, `-` and other marks.
_NAMES_MODELS = re.compile(r"model(id|name|list|group)?s?$|fallback")
_ONLY_TUNES_FALLBACKS = ("allowfallbacks", "disablefallbacks", "fallbackcredittoken")
_REROUTES = re.compile(
    r"rout(e|er|ing)|presets?|engine|deployment(id|name)?|(lora|adapter)(id|name|path|request)?s?"
    r"|userconfig|routersettings.*|litellmparams|apibase|baseurl|customllmprovider"
)
_WRAPPERS = ("extrabody", "extraquery", "kwargs", "modelkwargs")  # proxies merge these into the body
_PASSED_HEADERS = "extraheaders"  # a proxy sends them on, and some vendors route by header
_CALLS_OTHER_MODELS = re.compile(r"(openrouter:)?(fusion|advisor|subagent|\w+-router)")  # a plugin or hosted tool
_MORE_THAN_A_MODEL = re.compile(r",|@preset/", re.IGNORECASE)

_HISTORIES = ("messages", "input")
_MAY_DECLARE_TOOLS = re.compile(rb'"tools?"\s*:|\\u00[4-7]', re.IGNORECASE)  # or a letter, written as an escape
_OWN_DATA = frozenset(
    {"metadata", "variables", "documents", "prediction", "logitbias", "inputexamples", "headers", "responseformat"}
    | {"schema", "jsonschema", "inputschema", "outputschema", "guidedjson", "structuredoutputs"}
)


class _Object(tuple[tuple[str, Any], ...]):
    """A JSON object with its duplicate keys, since parsers differ on which of them counts."""


class _Choice(NamedTuple):
    field: str
    value: Any


def refuse_other_models(request: ClientRequest, allowed: Set[str]) -> None:
    """`allowed` holds the models of the client's routes, which a field may name."""
    try:
        for choice in _choices(request):
            if not _names_only(choice.value, allowed):
                raise _refusal(choice.field)
    except (RecursionError, ValueError):
        raise BadRequestException("The body holds a value too deep or too long to read", code="invalid_json") from None


def refuse_compound_name(model: str) -> None:
    """For a name that a glob passes to the provider, where it could stand for several models or for a preset."""
    if _MORE_THAN_A_MODEL.search(model):
        raise _refusal("model")


def _refusal(name: str) -> BadRequestException:
    shown = name[:100]
    message = f"This client is limited to some routes, and '{shown}' could choose a model outside them; leave it out"
    return BadRequestException(message, http_status=403, code="route_not_allowed", param=shown)


def _choices(request: ClientRequest) -> Iterator[_Choice]:
    for name, value in request.fields.items():
        if name == "model":  # the gateway writes its own in this one's place
            continue
        if request.form:
            yield from _in_form_name(name)
        elif name in _HISTORIES:
            if _MAY_DECLARE_TOOLS.search(value):
                yield from _in_history(_parse(value))
        elif _fold(name) not in _OWN_DATA:
            yield from _in_field(name, _parse(value), at_top=True)


def _in_form_name(name: str) -> Iterator[_Choice]:
    """A form writes nested fields as `outer[inner]`."""
    for step in map(_fold, re.split(r"[\[.]", unquote(name))):
        if step in _OWN_DATA:
            return
        if _chooses(step, at_top=True) or step in _WRAPPERS:
            yield _Choice(name, True)


def _in_history(value: Any) -> Iterator[_Choice]:
    """A history is the client's own data, but for the tools that it declares along the way."""
    if isinstance(value, list):
        for inner in value:
            yield from _in_history(inner)
    elif isinstance(value, _Object):
        for name, inner in value:
            if _fold(name) in ("tool", "tools"):
                yield from _in_field(name, inner, at_top=False)
            elif name not in ("input", "arguments"):
                yield from _in_history(inner)


def _in_field(name: str, value: Any, *, at_top: bool) -> Iterator[_Choice]:
    folded = _fold(name)
    if _chooses(folded, at_top=at_top):
        yield _Choice(name, value)
    elif isinstance(value, str):
        calls_other_models = folded in ("id", "type") and _CALLS_OTHER_MODELS.fullmatch(value)
        if calls_other_models or folded in _WRAPPERS:
            yield _Choice(value if calls_other_models else name, True)
    elif isinstance(value, list):
        for inner in value:
            yield from _in_field(name, inner, at_top=False)
    elif isinstance(value, _Object) and folded not in _OWN_DATA:
        is_function = _is_function(value)
        for inner_name, inner in value:
            if not (is_function and inner_name == "parameters"):
                yield from _in_field(inner_name, inner, at_top=folded in _WRAPPERS)


def _chooses(folded: str, *, at_top: bool) -> bool:
    if at_top and (_REROUTES.fullmatch(folded) or folded == _PASSED_HEADERS):
        return True
    return bool(_NAMES_MODELS.search(folded)) and folded not in _ONLY_TUNES_FALLBACKS


def _is_function(declaration: _Object) -> bool:
    """A function's `parameters` are a schema. A hosted tool's are settings."""
    is_named = any(name == "name" for name, _ in declaration)
    return is_named and all(value == "function" for name, value in declaration if _fold(name) == "type")


def _names_only(value: Any, allowed: Set[str]) -> bool:
    """Whether it names no model, or only allowed ones: alone, in a list, or each as `{"model": ...}`."""
    if isinstance(value, list):
        return all(_names_only(inner, allowed) for inner in value)
    if isinstance(value, _Object):
        return all(name == "model" and _names_only(inner, allowed) for name, inner in value)
    return value in (None, False, "") or value in allowed


def _parse(value: Raw) -> Any:
    return json.loads(bytes(value), object_pairs_hook=_Object)


def _fold(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())
