"""Notices that a budget is nearly spent, and that it is."""

from collections.abc import Callable

import msgspec

from gateway.spend.budgets import Budgets, BudgetUse
from gateway.spend.ledger import Spender
from gateway.telemetry.notify.notice import Notice

EVENTS_BY_PERCENT = {80: "BudgetNearlySpent", 100: "BudgetSpent"}
BUDGETS_PER_REVIEW = 200  # a review holds up requests, so a large file's budgets take turns


class BudgetWatch:
    def __init__(self, budgets: Budgets, send_once: Callable[[Notice], None]) -> None:
        self._budgets = budgets
        self._send_once = send_once
        self._told: dict[Spender, set[str]] = {}
        self._waiting: list[Spender] = []
        self._has_reviewed = False

    def review(self) -> None:
        """What the first review finds came from the store, and was told before this process began."""
        waiting = self._waiting or self._budgets.spenders()
        count = BUDGETS_PER_REVIEW if self._has_reviewed else len(waiting)
        self._waiting = waiting[count:]
        for use in self._budgets.uses(waiting[:count]):
            spender = Spender(use.kind, use.name)
            due = [_notice(use, percent) for percent in EVENTS_BY_PERCENT if use.has_reached(percent)]
            for notice in due:
                if self._has_reviewed and notice.key not in self._told.get(spender, ()):
                    self._send_once(notice)
            self._told[spender] = {notice.key for notice in due}
        self._has_reviewed = True


def _notice(use: BudgetUse, percent: int) -> Notice:
    text = f"The {use.kind} {use.name} has spent {percent}% of its {use.allowance}."
    if percent == 100:
        text += " It is skipped." if use.kind == "provider" else " Its requests are refused."
    return Notice(
        key=f"budget|{use.kind}|{use.name}|{use.amount}|{use.per}|{use.since}|{percent}",
        remember_seconds=use.seconds_left,
        event=EVENTS_BY_PERCENT[percent],
        text=text,
        fields=msgspec.to_builtins(use) | {"percent": percent},
    )
