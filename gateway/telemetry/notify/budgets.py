"""Notices that a budget is nearly spent, and that it is."""

from collections.abc import Callable

import msgspec

from gateway.spend.budgets import Budgets, BudgetUse
from gateway.telemetry.notify.notice import Notice

EVENTS_BY_PERCENT = {80: "BudgetNearlySpent", 100: "BudgetSpent"}


class BudgetWatch:
    def __init__(self, budgets: Budgets, send_once: Callable[[Notice], None]) -> None:
        self._budgets = budgets
        self._send_once = send_once
        self._told: set[str] | None = None

    def review(self) -> None:
        """What the first review finds came from the store, and was told before this process began."""
        due = [
            _notice(use, percent)
            for use in self._budgets.uses()
            for percent in EVENTS_BY_PERCENT
            if use.has_reached(percent)
        ]
        for notice in due:
            if self._told is not None and notice.key not in self._told:
                self._send_once(notice)
        self._told = {notice.key for notice in due}


def _notice(use: BudgetUse, percent: int) -> Notice:
    text = f"The {use.kind} {use.name} has spent {percent}% of its {use.allowance}."
    if percent == 100:
        text += " Its requests are refused." if use.kind == "client" else " It is skipped."
    return Notice(
        key=f"budget|{use.kind}|{use.name}|{use.amount}|{use.per}|{use.since}|{percent}",
        remember_seconds=use.seconds_left,
        event=EVENTS_BY_PERCENT[percent],
        text=text,
        fields=msgspec.to_builtins(use) | {"percent": percent},
    )
