"""Where the fields that only tune an answer stand in a request, in any format.

Tools, input and required output formats are not among them. The search never enters a schema, a tool's arguments or
a tool's result, where a field of the same name would be the client's own data.
"""

from collections.abc import Iterator
from typing import NamedTuple

from providers.wire import Json


def fold(name: str) -> str:
    """Names are compared in this form, so that snake case and camel case are one."""
    return name.replace("_", "").lower()


def folded(*names: str) -> frozenset[str]:
    return frozenset(map(fold, names))


CAPS = folded("max_tokens", "max_completion_tokens", "max_output_tokens")
EFFORTS = folded("reasoning_effort", "effort", "thinking_level")
CACHE_MARKS = folded("cache_control", "cache_point")
_SAMPLING = folded("temperature", "top_p", "top_k", "min_p", "seed", "random_seed", "verbosity")
_PENALTIES = folded("presence_penalty", "frequency_penalty", "repetition_penalty")
_THINKING = folded(
    "reasoning", "thinking", "thinking_config", "thinking_budget", "include_thoughts", "summary", "context_management"
)
_PROMPT_CACHE = folded("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options")
_SPEED = folded("service_tier", "speed", "prediction")
_BOOKKEEPING = folded("user", "metadata", "safety_identifier", "stream_options")
_SETTINGS = CAPS | EFFORTS | CACHE_MARKS | _SAMPLING | _PENALTIES | _THINKING | _PROMPT_CACHE | _SPEED | _BOOKKEEPING

# These change the answer, so they can be left out only with the value that asks for nothing special.
_HARMLESS_VALUES = {
    "n": 1,
    fold("candidate_count"): 1,
    fold("parallel_tool_calls"): True,
    "logprobs": False,
    "store": False,
}

# Objects in which some format keeps its settings.
_SETTING_GROUPS = folded(
    "generation_config",
    "inference_config",
    "additional_model_request_fields",
    "output_config",
    "reasoning",
    "thinking_config",
    "stream_options",
    "text",
)
_MAX_GROUP_DEPTH = 2

# Cache marks, `strict`, echoed reasoning and a message's effort are found within these.
_MARK_HOLDERS = (
    folded("messages", "input", "system", "content")
    | folded("tools", "tool_config", "function", "tool_spec")
    | folded("response_format", "json_schema", "text", "format")
)
_MESSAGE_SETTINGS = folded("reasoning", "reasoning_content", "reasoning_details", "output_config")


class Place(NamedTuple):
    holder: Json
    path: tuple[str, ...]  # the keys that lead to it, without the positions in lists

    @property
    def key(self) -> str:
        return self.path[-1]

    @property
    def name(self) -> str:
        return fold(self.key)

    @property
    def section(self) -> str:
        return self.path[0]


def tuning_places(body: Json) -> list[Place]:
    """Inner settings come before their group, so that the least is given up."""
    return [*_settings(body, path=()), *_marks(body, path=())]


def _settings(group: Json, path: tuple[str, ...]) -> Iterator[Place]:
    for key, value in group.items():
        name = fold(key)
        if name in _SETTING_GROUPS and isinstance(value, dict) and len(path) < _MAX_GROUP_DEPTH:
            yield from _settings(value, (*path, key))
        if name in _SETTINGS or _is_harmless(name, value, group) or _is_inner_setting(path, name):
            yield Place(group, (*path, key))


def _is_inner_setting(path: tuple[str, ...], name: str) -> bool:
    return path == ("stream_options",) or (path, name) == (("reasoning",), "context")


def _is_harmless(name: str, value: object, group: Json) -> bool:
    if name == "store" and "input" in group:
        return False  # without `store: false`, the Responses API would store what the client asked it not to
    return name in _HARMLESS_VALUES and value == _HARMLESS_VALUES[name]


def _marks(holder: Json, path: tuple[str, ...]) -> Iterator[Place]:
    is_nested = bool(path)
    for key, value in holder.items():
        name = fold(key)
        is_mark = name in CACHE_MARKS or name == "strict" or (name in _MESSAGE_SETTINGS and path == ("messages",))
        is_tool_arguments = is_nested and name == "input"
        if is_nested and is_mark:
            yield Place(holder, (*path, key))
        elif name in _MARK_HOLDERS and not is_tool_arguments:
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, dict):
                    yield from _marks(inner, (*path, key))
