"""The response objects that the gateway makes, with every field that the Open Responses specification requires."""

import secrets

from providers.formats.responses.fitting import OWN_ID_MARK
from providers.wire import Json, as_dict, as_list, field, present

# Settings that are echoed, and what stands for each where the request has none.
_ECHOED: Json = {
    "instructions": None,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "metadata": None,
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "prompt_cache_key": None,
    "safety_identifier": None,
    "store": False,
    "temperature": 1.0,
    "tool_choice": "auto",
    "top_p": 1.0,
}
# Settings that a translated request never has, whatever its client asked for.
_FIXED: Json = {
    "background": False,
    "frequency_penalty": 0.0,
    "presence_penalty": 0.0,
    "service_tier": "default",
    "top_logprobs": 0,
    "truncation": "disabled",
}


def new_id(prefix: str) -> str:
    return f"{prefix}{OWN_ID_MARK}{secrets.token_hex(16)}"


def new_response(request: Json, model: str, created: int) -> Json:
    reasoning = field(request, "reasoning")
    return {
        "id": new_id("resp"),
        "object": "response",
        "created_at": created,
        "completed_at": None,
        "model": model,
        "status": "in_progress",
        "output": [],
        "error": None,
        "incomplete_details": None,
        "usage": None,
        "text": _text_settings(field(request, "text")),
        "reasoning": {"effort": None, "summary": None} | reasoning if isinstance(reasoning, dict) else None,
        "tools": [_tool(tool) for tool in as_list(field(request, "tools"))],
        **_FIXED,
        **_ECHOED,
        **present(**{name: field(request, name) for name in _ECHOED}),
    }


def _text_settings(given: object) -> Json:
    settings = present(**as_dict(given))
    wanted = settings.setdefault("format", {"type": "text"})
    if isinstance(wanted, dict) and wanted.get("type") == "json_schema":
        settings["format"] = {"description": None, "strict": False} | present(**wanted)
    return settings


def _tool(given: object) -> object:
    if isinstance(given, dict) and given.get("type") == "function":
        return {"description": None, "parameters": None, "strict": False} | given
    return given
