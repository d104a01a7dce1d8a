"""The days on which makers shut their models down, which the catalog lacks. A cloud may serve a model for longer."""

import re
from datetime import date

# As of 2026-12-31. OpenAI's are from its SDK's `ChatModel`, and the others from LiteLLM's model data.
_ANNOUNCED = {
    date(2025, 7, 28): "o1-preview",
    date(2025, 10, 27): "o1-mini",
    date(2026, 2, 12): "codex-mini-latest",
    date(2026, 2, 17): "chatgpt-4o-latest",
    date(2026, 3, 26): "gpt-4-turbo-preview",
    date(2026, 7, 23): "gpt-5.1-codex gpt-5.1-chat-latest gpt-5-chat-latest gpt-4o-search-preview",
    date(2026, 8, 10): "gpt-5.2-chat-latest gpt-5.3-chat-latest",
    date(2026, 10, 23): "gpt-3.5-turbo gpt-4 gpt-4-turbo gpt-4o-2024-05-13 gpt-4.1-nano o1 o3-mini o4-mini",
    date(2026, 11, 30): "claude-sonnet-4-5",
    date(2026, 12, 1): "gemini-2.5-pro",
    date(2026, 12, 11): "gpt-5 gpt-5-mini gpt-5-nano o3",
    date(2027, 1, 14): "gpt-4o gpt-4o-mini gpt-4.1 gpt-4.1-mini",
    date(2027, 4, 1): "gpt-5.1 gpt-5.4-nano",
}
_RETIREMENTS = {name: day for day, names in _ANNOUNCED.items() for name in names.split()}
_MAKER = re.compile(r"^.*(/|anthropic\.|openai\.)")
_SNAPSHOT = re.compile(r"[-@]\d{4}-?\d\d-?\d\d(-v\d:\d)?$")


def retirement_of(model: str) -> date | None:
    name = _MAKER.sub("", model.lower())
    return _RETIREMENTS.get(name) or _RETIREMENTS.get(_SNAPSHOT.sub("", name))
