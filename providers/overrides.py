"""Lays a target's `override` over a request that is ready to be sent."""

from providers.destination import Destination
from providers.wire import Json, as_dict, dig, field

# These objects group unrelated settings. Replacing a whole one to set its effort would lose the client's schema or cap.
_GROUPS = ("generationConfig", "output_config", "inferenceConfig", "additionalModelRequestFields")


def overridden(fields: Json, destination: Destination, operation: str) -> Json:
    override = dict(destination.override)
    result = fields | override
    for name in _GROUPS:
        if isinstance(override.get(name), dict):
            result[name] = as_dict(field(fields, name)) | override[name]
    if operation.startswith("responses"):  # a target that has chat completions may be called in either
        _nest(result, "reasoning_effort", "reasoning", "effort")
        _nest(result, "verbosity", "text", "verbosity")
    _make_room(result, "max_tokens", override.get("thinking"), destination)
    if thinking := dig(override, "additionalModelRequestFields", "thinking"):
        result["inferenceConfig"] = dict(as_dict(result.get("inferenceConfig")))
        _make_room(result["inferenceConfig"], "maxTokens", thinking, destination)
    return result


def _make_room(fields: Json, cap_name: str, thinking: object, destination: Destination) -> None:
    """Claude refuses a cap that is not above its thinking budget, and the client set its cap for the answer alone."""
    budget, cap = dig(thinking, "budget_tokens"), field(fields, cap_name)
    if type(budget) is int and type(cap) is int and cap <= budget:
        fields[cap_name] = destination.capped(budget + cap)


def _nest(fields: Json, chat_name: str, group: str, name: str) -> None:
    if chat_name in fields:
        fields[group] = as_dict(field(fields, group)) | {name: fields.pop(chat_name)}
