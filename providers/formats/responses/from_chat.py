"""The settings that OpenAI's two APIs share and the neutral form lacks. A chat request keeps them in Responses."""

from providers.draft import Draft
from providers.wire import Json, field

_SAME_NAME = (
    "metadata",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "safety_identifier",
    "service_tier",
    "user",
)
_TRANSLATED = (
    "model messages stream stream_options tools tool_choice parallel_tool_calls response_format max_tokens"
    " max_completion_tokens reasoning_effort verbosity temperature top_p stop n store"
)
_KEPT = frozenset((*_SAME_NAME, *_TRANSLATED.split()))


def loses_nothing(chat: Json) -> bool:
    return chat.keys() <= _KEPT and not field(chat, "store")


def carry_settings(chat: Json, draft: Draft) -> None:
    given = {name: field(chat, name) for name in (*_SAME_NAME, "verbosity", "store")}
    given = {name: value for name, value in given.items() if value is not None and name not in draft.destination.drop}
    if given.get("store"):
        del given["store"]  # the client would have no id to find it by
    for name, value in given.items():
        if name == "verbosity":
            draft.fields.setdefault("text", {})["verbosity"] = value
        else:
            draft.fields[name] = value
    draft.dropped = [name for name in draft.dropped if name not in given]
