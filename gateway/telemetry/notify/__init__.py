"""Tells people of outages: `verdicts` feed `outages`, whose notices go through `outbox` to `webhooks`."""
