"""Refuses a request while another with the same Idempotency-Key is still running."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from gateway.clock import Clock
from gateway.routes import digest
from gateway.state.ttl_table import TtlTable
from providers.errors import BadRequestException

CLAIM_SECONDS = 15


@contextmanager
def only_one(running: TtlTable, clock: Clock, client: str, key: str) -> Iterator[None]:
    """The claim is short and renewed, so that a worker that dies does not block the key for long."""
    name = digest(ascii((client, key)), 24)
    if running.get(name, clock.now()):
        message = "A request with this Idempotency-Key is still running"
        raise BadRequestException(message, http_status=409, code="idempotency_key_in_use", retry_after=1)
    timer: asyncio.TimerHandle

    def claim() -> None:
        nonlocal timer
        running.post(name, "", CLAIM_SECONDS, clock.now())
        timer = asyncio.get_running_loop().call_later(CLAIM_SECONDS / 3, claim)

    claim()
    try:
        yield
    finally:
        timer.cancel()
        running.clear(name, clock.now())
