"""Spend in Redis or Valkey, which a fleet shares. Each day has a hash of records, and a sorted set of their changes."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import msgspec

from gateway.spend.records import STORE_VERSION, Record
from gateway.state.redis import connect
from gateway.state.redis_durable import disconnect, own_errors
from gateway.state.store import NewerVersionError, StoreError

# The store counts each process's exchanges. If its count differs from the process's own, it has been emptied or has
# gone back to an older copy.
_EXCHANGE = """
local prefix, known_version, session, since = ARGV[1], tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])
local version = tonumber(redis.call('GET', prefix .. 'version') or known_version)
if version > known_version then return {version, 0, 0, {}} end
redis.call('SETNX', prefix .. 'version', version)
local exchanges = redis.call('INCR', prefix .. 'session:' .. session)
redis.call('EXPIRE', prefix .. 'session:' .. session, 60)

local function outranks(one, other)
  if one.calls ~= other.calls then return one.calls > other.calls end
  return (one.version or 1) > (other.version or 1)
end

local found = {}
for index = 6, #ARGV do
  local text = ARGV[index]
  local record = cjson.decode(text)
  local name = record.writer .. ':' .. record.client
  local stored = redis.call('HGET', prefix .. record.day, name)
  if stored and not outranks(record, cjson.decode(stored)) then
    table.insert(found, stored)
  else
    redis.call('HSET', prefix .. record.day, name, text)
    redis.call('ZADD', prefix .. 'changes:' .. record.day, redis.call('INCR', prefix .. 'revision'), name)
    table.insert(found, text)
  end
end

local revision = tonumber(redis.call('GET', prefix .. 'revision') or 0)
if exchanges > 1 and revision ~= since then
  for _, day in ipairs(cjson.decode(ARGV[5])) do
    for _, name in ipairs(redis.call('ZRANGEBYSCORE', prefix .. 'changes:' .. day, since + 1, '+inf')) do
      table.insert(found, redis.call('HGET', prefix .. day, name) or nil)
    end
  end
end
return {version, exchanges, revision, found}
"""
_read_record = msgspec.json.Decoder(Record).decode


@dataclass
class _Session:
    name: str = field(default_factory=lambda: secrets.token_hex(8))
    exchanges: int = 0
    revision: int = 0  # of the latest change that has been read


class RedisSpendStore:
    def __init__(self, *, url: str, prefix: str, ca_file: str | None) -> None:
        self._redis: Any = connect(url, ca_file)
        self._script = self._redis.register_script(_EXCHANGE)
        self._prefix = f"{prefix}:spend:"
        self.place = f"shared_state with the prefix {prefix}"
        self._session = _Session()

    async def exchange(self, records: Sequence[Record], days: Sequence[date]) -> list[Record]:
        session = self._session
        texts = map(msgspec.json.encode, [days, *records])
        with own_errors():
            reply = await self._script(args=[self._prefix, STORE_VERSION, session.name, session.revision, *texts])
            version, exchanges, session.revision, found = reply
            _check_version(version)
            session.exchanges += 1
            if exchanges != session.exchanges:
                raise StoreError("shared_state has lost data")
            return [_read_record(text) for text in found]

    async def days(self) -> list[date]:
        with own_errors():
            _check_version(int(await self._redis.get(f"{self._prefix}version") or STORE_VERSION))
            keys = self._redis.scan_iter(match=f"{self._prefix}????-??-??", count=5000)
            return sorted({date.fromisoformat(key.removeprefix(self._prefix)) async for key in keys})

    async def read(self, day: date) -> list[Record]:
        with own_errors():
            return [_read_record(text) for text in await self._redis.hvals(f"{self._prefix}{day}")]

    async def close(self) -> None:
        self._session = _Session()
        await disconnect(self._redis)


def _check_version(version: int) -> None:
    if version > STORE_VERSION:
        raise NewerVersionError("shared_state", "spend", version, STORE_VERSION)
