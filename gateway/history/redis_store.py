"""Conversations in Redis or Valkey: one hash of records, and one sorted set of when each was last used.

A key for each record would slow down every replica's scan for the facts that they share.
"""

from collections.abc import Sequence
from typing import Any

from redis.exceptions import ResponseError

from gateway.history.store import NAME_LENGTH, OVERHEAD_BYTES, VERSION, Bounds, Record
from gateway.state.redis import connect
from gateway.state.redis_durable import disconnect, own_errors

# Conversations give way before Redis is this full, so that it never has to refuse or evict spend or the secret.
FULLEST = 0.5
LARGEST_RECORD = 0.05  # of its memory, since it holds several copies of one while it writes it

# In the hash, a value follows its parent's name, and the field `bytes` holds the size of them all.
_WRITE = f"""
local records, uses = KEYS[1], KEYS[2]
local now, seconds, most, room, count = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local total = tonumber(redis.call('HGET', records, 'bytes') or 0)
most = math.min(most, total + room)
local function remove(name)
  local size = redis.call('HSTRLEN', records, name)
  if size > 0 then total = total - size - {OVERHEAD_BYTES} end
  redis.call('HDEL', records, name)
  redis.call('ZREM', uses, name)
end
redis.call('HDEL', records, 'bytes') -- a full Redis runs a script only if its first write frees memory
for index = 6 + 3 * count, #ARGV do redis.call('ZADD', uses, 'XX', now, ARGV[index]) end
for _, name in ipairs(redis.call('ZRANGEBYSCORE', uses, '-inf', now - seconds, 'LIMIT', 0, 10000)) do remove(name) end
for index = 6, 5 + 3 * count, 3 do
  local name, value, replaces = ARGV[index], ARGV[index + 1], ARGV[index + 2] == '1'
  local earlier = redis.call('HGET', records, name)
  if earlier and earlier ~= value and not replaces then value = string.rep(' ', {NAME_LENGTH}) end
  total = total + #value + (earlier and -#earlier or {OVERHEAD_BYTES})
  redis.call('HSET', records, name, value)
  redis.call('ZADD', uses, now, name)
end
for _ = 1, 10000 do -- Redis does nothing else meanwhile, so the rest is left for the next write
  local oldest = total > most and redis.call('ZRANGE', uses, 0, 0)[1]
  if not oldest then break end
  remove(oldest)
end
if redis.call('EXISTS', uses) == 0 then return redis.call('UNLINK', records) end
redis.call('HSET', records, 'bytes', total)
if count > 0 or #ARGV > 5 then -- so that all of it goes even if no gateway is left to remove it
  for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, math.ceil(seconds * 1000)) end
end
"""
_READ = f"""
local since, room = tonumber(ARGV[1]), tonumber(ARGV[2])
local found, seen = {{}}, {{}}
for index = 3, #ARGV do
  local name = ARGV[index]
  while room >= 0 and not seen[name] and tonumber(redis.call('ZSCORE', KEYS[2], name) or 0) > since do
    seen[name] = true
    local record = redis.call('HGET', KEYS[1], name)
    if not record then break end
    found[#found + 1] = {{name, string.sub(record, {NAME_LENGTH + 1})}}
    room = room - #record + {NAME_LENGTH}
    name = string.sub(record, 1, {NAME_LENGTH})
  end
end
return found
"""


class RedisHistoryStore:
    def __init__(self, *, url: str, prefix: str, ca_file: str | None) -> None:
        self._redis: Any = connect(url, ca_file, decodes=False)
        self._keys = [f"{prefix}:history:{VERSION}:{name}" for name in ("records", "uses")]

    async def write(self, records: Sequence[Record], used: Sequence[str], bounds: Bounds, now: float) -> None:
        with own_errors():
            limit, taken = await self._memory()
            room = int(limit * FULLEST - taken) if limit else bounds.bytes
            records = [one for one in records if not limit or len(one.value) < limit * LARGEST_RECORD]
            values = [
                part
                for one in records
                for part in (one.name, one.parent.ljust(NAME_LENGTH).encode() + one.value, int(one.replaces))
            ]
            await self._redis.eval(_WRITE, 2, *self._keys, now, *bounds, room, len(records), *values, *used)

    async def read(self, names: Sequence[str], since: float, most_bytes: int) -> dict[str, bytes]:
        with own_errors():
            found = await self._redis.eval(_READ, 2, *self._keys, since, most_bytes, *names)
            return {name.decode(): value for name, value in found}

    async def close(self) -> None:
        await disconnect(self._redis)

    async def _memory(self) -> tuple[int, int]:
        """Redis's limit, or 0 for none, and how much of it is taken."""
        try:
            memory = await self._redis.info("memory")
        except ResponseError:  # this user may not ask
            return 0, 0
        return memory.get("maxmemory", 0), memory.get("used_memory", 0)
