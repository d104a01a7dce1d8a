"""Other formats give one answer to a call, so a chat request with `n` above 1 becomes that many calls."""

from typing import Any

from msgspec.structs import replace

from providers.neutral.types import Inspected, Usage
from providers.wire import dumps, load_object

MAX_CHOICES = 8  # the prompt is paid for once for each


def join(answers: list[Inspected]) -> Inspected:
    completions = [load_object(answer.body) for answer in answers]
    joined = completions[0] | {
        "choices": [one["choices"][0] | {"index": index} for index, one in enumerate(completions)],
        "usage": _total([one["usage"] for one in completions]),
    }
    return replace(
        answers[0],
        body=dumps(joined),
        usage=_usage_of_all([answer.usage for answer in answers]),
        is_empty=any(answer.is_empty for answer in answers),
        is_refusal=all(answer.is_refusal for answer in answers),
    )


def _usage_of_all(usages: list[Usage]) -> Usage:
    """The calls were alike, so the first speaks for the tier and the place of them all."""
    billings = [usage.billing for usage in usages if usage.billing]
    total = sum(usages, Usage())
    if not billings:
        return total
    costs = [billing.cost for billing in billings if billing.cost is not None]
    units = {name: sum(billing.units.get(name, 0) for billing in billings) for one in billings for name in one.units}
    steps = tuple(step for billing in billings for step in billing.steps)
    cost = sum(costs) if len(costs) == len(usages) else None
    return replace(total, billing=replace(billings[0], shape="", usage=None, units=units, cost=cost, steps=steps))


def _total(counts: list[Any]) -> Any:
    """The sum of numbers, or of objects of numbers, key by key."""
    if not isinstance(counts[0], dict):
        return sum(counts)
    names = dict.fromkeys(name for one in counts for name in one)
    return {name: _total([one[name] for one in counts if name in one]) for name in names}
