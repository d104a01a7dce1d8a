"""Shares facts between replicas through Redis or Valkey. It runs beside the requests, which never wait for it."""

import asyncio
import contextlib
import secrets
from typing import Any

import msgspec
from redis.asyncio import Redis
from redis.asyncio.client import PubSub

from gateway.clock import wait_at_most
from gateway.events import Emit, SharedStateChanged
from gateway.state.gossip import Gossip
from gateway.state.ttl_table import Fact

HEARTBEAT_SECONDS = 1.0
TIMEOUT_SECONDS = 2.0
RECONNECT_SECONDS = 0.5
START_WAIT_SECONDS = 0.5
BATCH = 500
MAX_BACKLOG = 50_000

_NOTIFY = ("outages", "notices_due", "notices_sent", "notice_topics", "notice_senders")
# The tables that a replica loads from the store when it connects.
_CAUGHT_UP = ("cooldowns", "circuits", "rates", "sessions", "issuers", "finish_reasons", *_NOTIFY)
# A running request's claim is renewed every few seconds, and drains are read from the durable store.
_SHARED = (*_CAUGHT_UP, "running", "drains")

# Keys expire by the store's own clock, and are read back as the time that is left.
_APPLY = """
local prefix, channel, message = ARGV[1], ARGV[2], ARGV[3]
for _, fact in ipairs(cjson.decode(message)[2]) do
  local table_name, name, value, seconds, merge = unpack(fact)
  local key = prefix .. table_name .. ':' .. name
  local ms = math.ceil(seconds * 1000)
  local left = math.max(redis.call('PTTL', key), 0)
  if merge == 'add' then ms = math.floor(seconds * 1000) + left end -- rounded up, small shares would pile up
  if ms <= 0 then
    redis.call('DEL', key)
  elseif merge ~= 'later' or ms > left then
    redis.call('SET', key, value, 'PX', ms)
  end
end
return redis.call('PUBLISH', channel, message)
"""
_read_message = msgspec.json.Decoder(tuple[str, list[Fact]]).decode


def connect(url: str, ca_file: str | None, *, decodes: bool = True) -> Redis:
    options: dict[str, Any] = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
    if ca_file:
        options["ssl_ca_certs"] = ca_file
    return Redis.from_url(url, decode_responses=decodes, **options)


class RedisStore:
    def __init__(self, gossip: Gossip, emit: Emit, *, url: str, prefix: str, ca_file: str | None = None) -> None:
        self._gossip = gossip
        self._emit = emit
        self._url = url
        self._ca_file = ca_file
        self._prefix = f"{prefix}:1:"
        self._name = secrets.token_hex(8)
        self._outbox: list[Fact] | None = None  # None while there is no connection
        self._wake = asyncio.Event()
        self._tried = asyncio.Event()
        self._up: bool | None = None

    async def start(self) -> "asyncio.Task[None]":
        """A new replica gives the store a moment, so that it knows the others' cooldowns before it serves."""
        self._gossip.links.append(self._queue)
        task = asyncio.create_task(self._run())
        await wait_at_most(START_WAIT_SECONDS, self._tried)
        return task

    def _queue(self, facts: list[Fact]) -> None:
        if self._outbox is not None and len(self._outbox) < MAX_BACKLOG:
            self._outbox += [fact for fact in facts if fact.table in _SHARED]
            self._wake.set()

    async def _run(self) -> None:
        while True:
            try:
                await self._session()
            except Exception as error:  # whatever the store does, the replica carries on alone
                cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
                self._outbox = None
                self._report(False, type(cause).__name__)
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _session(self) -> None:
        async with connect(self._url, self._ca_file) as redis, redis.pubsub() as news:
            database = redis.connection_pool.connection_kwargs.get("db", 0)
            channel = f"{self._prefix}{database}"  # Redis shares its channels between databases
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await news.subscribe(channel)
                await news.get_message(timeout=TIMEOUT_SECONDS)
            self._outbox = self._gossip.current_facts(_CAUGHT_UP)
            await self._catch_up(redis)
            async with asyncio.TaskGroup() as group:
                group.create_task(self._publish(redis, channel))
                group.create_task(self._listen(news))

    async def _catch_up(self, redis: Redis) -> None:
        cursor = 0
        while True:
            async with asyncio.timeout(TIMEOUT_SECONDS), redis.pipeline(transaction=False) as pipeline:
                cursor, keys = await redis.scan(cursor, match=f"{self._prefix}*", count=BATCH)
                for key in keys:
                    pipeline.get(key)
                    pipeline.pttl(key)
                replies = await pipeline.execute()
            facts = []
            for key, value, left in zip(keys, replies[::2], replies[1::2], strict=True):
                table, _, name = str(key).removeprefix(self._prefix).partition(":")
                if table in _CAUGHT_UP and value is not None and left > 0:
                    facts.append(Fact(table=table, key=name, value=value, seconds=left / 1000, merge="later"))
            self._gossip.receive(facts, self._queue)
            if not cursor:
                return

    async def _publish(self, redis: Redis, channel: str) -> None:
        """An empty batch is the heartbeat, which `_listen` expects to hear."""
        assert self._outbox is not None
        while True:
            if len(self._outbox) >= MAX_BACKLOG:
                raise OverflowError("facts were lost; connecting anew catches up")
            self._wake.clear()
            batch = self._outbox[:BATCH]
            self._outbox = self._outbox[BATCH:]
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await redis.eval(_APPLY, 0, self._prefix, channel, msgspec.json.encode((self._name, batch)))
            self._report(True)
            if not self._outbox:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        await self._wake.wait()

    async def _listen(self, news: PubSub) -> None:
        while message := await news.get_message(timeout=HEARTBEAT_SECONDS + TIMEOUT_SECONDS):
            if message["type"] != "message":
                raise ConnectionError("the subscription was renewed, so facts may have been missed")
            sender, facts = _read_message(message["data"])
            if facts and sender != self._name:
                self._gossip.receive(facts, self._queue)
        raise TimeoutError("not even our own heartbeat came back")

    def _report(self, up: bool, reason: str | None = None) -> None:
        self._tried.set()
        if up != self._up:
            self._up = up
            self._emit(SharedStateChanged(up, reason))
