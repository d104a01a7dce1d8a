"""Reads what a response used: its tokens, and its calls to hosted tools."""

from collections import Counter
from collections.abc import Iterable

from providers.formats.billing import label, stated_cost
from providers.neutral.types import Billing, Usage, count
from providers.wire import Json, as_list, dig

BILLING_FIELDS = ("usage", "model", "service_tier", "tool_usage")

_BILLED_TOOLS = {
    "web_search_call": "web_searches",
    "file_search_call": "storage_searches",
    "code_interpreter_call": "code_executions",
    "image_generation_call": "generated_images",
}


def read_usage(response: Json, items: Iterable[tuple[object, object]] | None = None) -> Usage:
    """`items` gives each output item's type and action, for a caller that has not decoded all of the output."""
    usage = response.get("usage")
    if type(usage) is not dict:
        return Usage()
    if items is None:
        items = ((dig(item, "type"), dig(item, "action")) for item in as_list(response.get("output")))
    calls = _tool_calls(items)
    if searches := count(dig(response, "tool_usage", "web_search", "num_requests")):
        calls["web_searches"] = searches
    return Usage(
        input=count(usage.get("input_tokens")),
        output=count(usage.get("output_tokens")),
        cached=count(dig(usage, "input_tokens_details", "cached_tokens")),
        cache_written=count(dig(usage, "input_tokens_details", "cache_write_tokens")),
        reasoning=count(dig(usage, "output_tokens_details", "reasoning_tokens")),
        billing=Billing(
            units=calls,
            cost=stated_cost(usage),
            model=label(response.get("model")),
            service_tier=label(response.get("service_tier")),
        ),
    )


def _tool_calls(items: Iterable[tuple[object, object]]) -> Counter[str]:
    """Opening or reading a page that a search found is free, and code is billed by the container."""
    kinds = (label(kind) for kind, action in items if dig(action, "type") in (None, "search"))
    calls = Counter(_BILLED_TOOLS[kind] for kind in kinds if kind in _BILLED_TOOLS)
    if "code_executions" in calls:
        calls["code_executions"] = 1
    return calls
