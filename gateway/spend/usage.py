"""The answer to `GET /v1/usage`: what a client has spent, and what is left of the budgets that bind it."""

from datetime import UTC, datetime

from gateway.admission.auth import Client
from gateway.spend.budgets import Budgets, BudgetUse
from gateway.spend.periods import end_of, period_around
from providers.wire import Json


def usage_of(client: Client, budgets: Budgets) -> Json:
    return {
        "object": "usage",
        "client": client.name or None,
        "team": client.team or None,
        "spend": {per: budgets.spent_by(client.name, per) for per in ("day", "week", "month")},
        "budgets": [_budget(use) for use in budgets.uses_binding(client.name)],
    }


def _budget(use: BudgetUse) -> Json:
    end = end_of(period_around(use.since, use.per)[-1])
    return {
        "kind": use.kind,
        "name": use.name,
        "amount": use.amount,
        "per": use.per,
        "used": use.used,
        "remaining": round(max(use.amount - use.used, 0), 9),
        "resets_at": datetime.fromtimestamp(end, UTC).isoformat(),
    }
