"""What a request's running attempts leave behind."""

import asyncio
import gc
import weakref
from unittest.mock import Mock

import pytest

from gateway.failover.alarms import Alarms
from gateway.failover.attempt import Attempt
from gateway.failover.race import Race


@pytest.fixture
def no_garbage_collection():
    gc.disable()
    yield
    gc.enable()


async def hang(attempt):
    await asyncio.Event().wait()


async def test_cancelled_attempt_is_freed_without_a_garbage_collection(no_garbage_collection):
    race = Race(Alarms())
    attempt = Attempt(Mock(), b"the body", number=0, company_reason=None)
    race.start(attempt, hang(attempt))
    assert await race.next_finished(0) is None
    attempt.task.cancel()
    assert await race.next_finished(5) is attempt
    reference = weakref.ref(attempt)
    del attempt
    assert reference() is None
