"""The primary is down, and the backup has room for a third of the traffic: chats at random, and an eager batch."""

import asyncio
import contextlib
import math
from collections import Counter

import pytest

from gateway.routes import RateLimit
from gateway.state.token_bucket import TokenBucket
from providers.errors import RateLimitedException
from tests.rig.simulation import Reply, Request, World, down, healthy

SECONDS = 240
CHATS_A_SECOND, CHAT_SECONDS, CHAT_TOKENS = 1, 3, 500
BATCH_WORKERS, BATCH_SECONDS, BATCH_TOKENS = 40, 8, 2000
# The traffic is 43 calls at once, or 360 a minute, or 630,000 tokens a minute.
SLOTS, CALLS_A_MINUTE, TOKENS_A_MINUTE = 15, 120, 210_000


def too_many(retry_after):
    return Reply(0.05, error=RateLimitedException("slow down", provider_status=429, retry_after=retry_after))


def slots(retry_after):
    ends = []

    def provider(world, request):
        ends[:] = [end for end in ends if end > world.now()]
        if len(ends) >= SLOTS:
            return too_many(retry_after)
        ends.append(world.now() + request.first + request.rest)
        return healthy(world, request)

    return provider


def window(says_when):
    minutes = Counter()

    def provider(world, request):
        minute, second = divmod(world.now(), 60)
        if minutes[minute] >= CALLS_A_MINUTE:
            return too_many(math.ceil(60 - second) if says_when else None)
        minutes[minute] += 1
        return healthy(world, request)

    return provider


def bucket(says_when, has_headers=False):
    calls = TokenBucket(CALLS_A_MINUTE / 60, CALLS_A_MINUTE)

    def provider(world, request):
        if not calls.take(1, world.now()):
            return too_many(math.ceil(calls.wait_for(1, world.now())) if says_when else None)
        headers = {
            "x-ratelimit-limit-requests": str(CALLS_A_MINUTE),
            "x-ratelimit-remaining-requests": str(int(calls.tokens(world.now()))),
            "x-ratelimit-reset-requests": f"{calls.full_at - world.now():.3f}s",
        }
        return Reply(request.first, request.rest, headers=headers if has_headers else {})

    return provider


# What a request takes of each kind of room, and how much there is in a second.
TIME = (lambda request: request.first + request.rest, SLOTS)
CALLS = (lambda request: 1, CALLS_A_MINUTE / 60)
TOKENS = (lambda request: request.tokens, TOKENS_A_MINUTE / 60)

LIMITS = {
    "max_concurrency": lambda workers: (healthy, {"max_concurrency": [None, SLOTS]}, TIME),
    "requests_per_minute": lambda workers: (healthy, {"rates": [None, RateLimit(CALLS_A_MINUTE, None)]}, CALLS),
    "tokens_per_minute": lambda workers: (healthy, {"rates": [None, RateLimit(None, TOKENS_A_MINUTE)]}, TOKENS),
    "max_requests": lambda workers: (healthy, {"max_requests": SLOTS // workers}, TIME),
    "headers": lambda workers: (bucket(says_when=True, has_headers=True), {}, CALLS),
    "slots": lambda workers: (slots(retry_after=None), {}, TIME),
    "slots_with_retry_after": lambda workers: (slots(retry_after=1), {}, TIME),
    "window": lambda workers: (window(says_when=False), {}, CALLS),
    "window_with_retry_after": lambda workers: (window(says_when=True), {}, CALLS),
    "bucket": lambda workers: (bucket(says_when=False), {}, CALLS),
    "bucket_with_retry_after": lambda workers: (bucket(says_when=True), {}, CALLS),
}


def chat(rng, now):
    return Request(now, 0.5, rng.uniform(0, 2 * CHAT_SECONDS - 1), CHAT_TOKENS, client="chat")


def run(backup, settings, *, seed=0, workers=1, is_low=True, chat_seconds=SECONDS, seconds=SECONDS):
    """Return the chats, and the batch's requests."""
    with contextlib.closing(World([down, backup], seed=seed, workers=workers, stream=True, **settings)) as world:

        async def work():
            while world.now() < seconds:
                rest = world.random.uniform(0.5, 1.5) * BATCH_SECONDS - 0.5
                await world.serve(world.request(0.5, rest, tokens=BATCH_TOKENS, client="batch", is_low=is_low))
                await asyncio.sleep(0.3)  # the round trip, and writing the next request

        batch = [world.loop.create_task(work()) for _ in range(BATCH_WORKERS)]
        world.run(CHATS_A_SECOND, chat_seconds, chat)
        world.loop.run_until_complete(asyncio.wait(batch))
        return ([one for one in world.requests if one.client == client] for client in ("chat", "batch"))


def answered(requests, since=0):
    return [one for one in requests if one.served_by is not None and one.at >= since]


@pytest.mark.parametrize(("seed", "workers"), [(1, 1), (2, 1), (3, 3)])
@pytest.mark.parametrize("limit", LIMITS)
def test_chats_are_answered_and_the_batch_has_most_of_the_rest(limit, seed, workers):
    backup, settings, (size, room_a_second) = LIMITS[limit](workers)
    chats, batch = run(backup, settings, seed=seed, workers=workers)
    settled = 120  # by now a full bucket has been spent, and no longer flatters the batch
    left = room_a_second * (SECONDS - settled) - sum(map(size, answered(chats, settled)))
    used = sum(map(size, answered(batch, settled))) / left
    assert len(answered(chats)) >= 0.99 * len(chats)
    assert used > 0.6
    assert all(one.error.http_status == 429 and one.error.retry_after for one in batch if one.error)


def test_without_priority_the_batch_crowds_chats_out():
    chats, _ = run(slots(retry_after=None), {}, is_low=False, chat_seconds=60, seconds=60)
    assert len(answered(chats)) < 0.7 * len(chats)


def test_with_room_for_all_nobody_waits():
    chats, batch = run(healthy, {}, chat_seconds=60, seconds=60)
    assert all(one.served_by == 1 and one.delay < 0.2 for one in chats + batch)


@pytest.mark.parametrize("limit", ["max_concurrency", "max_requests", "slots", "bucket_with_retry_after"])
def test_with_no_chats_a_low_batch_gets_as_much_as_any(limit):
    def served(is_low):
        backup, settings, _ = LIMITS[limit](1)
        _, batch = run(backup, settings, is_low=is_low, chat_seconds=0, seconds=30)
        return len(answered(batch))

    assert served(is_low=True) >= 0.93 * served(is_low=False)


def test_the_batch_gets_all_the_room_back_when_the_chats_end():
    _, batch = run(healthy, {"max_requests": SLOTS}, chat_seconds=30, seconds=170)
    seconds_used = sum(one.first + one.rest for one in answered(batch, since=110))
    assert seconds_used > 0.95 * SLOTS * 60


def test_chats_do_not_wait_for_a_backup_that_refuses_the_batch_too():
    chats, _ = run(lambda world, request: too_many(None), {}, chat_seconds=90, seconds=90)
    late = [one.seconds for one in chats if one.at > 70]
    assert late and max(late) < 5
