"""Tells people of outages: the notices of `outages` and `budgets` go through `outbox` to `webhooks`."""
