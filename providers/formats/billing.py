"""What the formats share in reading the parts of a reply that bear on its bill."""

from typing import Any

from providers.wire import Json, dig

MAX_COST = 1000  # US dollars for one call; more is the provider's mistake
MAX_AUDIO_SECONDS = 24 * 3600
MAX_NAME_LENGTH = 200

_TICKS_PER_DOLLAR = 1e10


def label(value: Any) -> str:
    """The name of a model, tier or place."""
    return value.lower() if type(value) is str and len(value) <= MAX_NAME_LENGTH else ""


def amount(value: Any, most: float) -> float | None:
    """None for anything but a plausible number."""
    return float(value) if type(value) in (int, float) and 0 <= value <= most else None


def stated_cost(usage: Json) -> float | None:
    """In US dollars, as xAI, Perplexity, OpenRouter or DeepInfra puts it."""
    if ticks := amount(usage.get("cost_in_usd_ticks"), MAX_COST * _TICKS_PER_DOLLAR):
        return ticks / _TICKS_PER_DOLLAR
    stated = usage.get("cost", usage.get("estimated_cost"))
    cost = amount(stated.get("total_cost") if type(stated) is dict else stated, MAX_COST)
    if cost is not None and usage.get("is_byok") is True:  # OpenRouter's fee; the key's own vendor bills the rest
        rest = amount(dig(usage, "cost_details", "upstream_inference_cost"), MAX_COST)
        return cost + rest if rest else None
    return cost


def audio_seconds(value: Any) -> dict[str, float]:
    seconds = amount(value, MAX_AUDIO_SECONDS)
    return {"audio_seconds": seconds, "input_audio_seconds": seconds} if seconds else {}
