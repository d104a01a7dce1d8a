"""The durable store in Redis or Valkey, which a fleet shares. Each kind is one hash, whose key has the version."""

import contextlib
from collections.abc import Iterator
from typing import Any

import msgspec
from redis.exceptions import RedisError

from gateway.state.redis import connect
from gateway.state.store import VERSION, StoreError


class RedisDurableStore:
    def __init__(self, *, url: str, prefix: str, ca_file: str | None) -> None:
        self._redis: Any = connect(url, ca_file)
        self._prefix = f"{prefix}:state:{VERSION}:"

    async def set_default(self, kind: str, name: str, value: str) -> str:
        key = self._prefix + kind
        with own_errors():
            async with self._redis.pipeline() as transaction:
                _, stored = await transaction.hsetnx(key, name, value).hget(key, name).execute()
        return str(stored)

    async def put(self, kind: str, name: str, value: str) -> None:
        with own_errors():
            await self._redis.hset(self._prefix + kind, name, value)

    async def get(self, kind: str, name: str) -> str | None:
        with own_errors():
            value: str | None = await self._redis.hget(self._prefix + kind, name)
        return value

    async def remove(self, kind: str, names: list[str]) -> None:
        with own_errors():
            await self._redis.hdel(self._prefix + kind, *names)

    async def read_all(self, kind: str) -> dict[str, str]:
        with own_errors():
            return dict(await self._redis.hgetall(self._prefix + kind))

    async def close(self) -> None:
        await disconnect(self._redis)


async def disconnect(redis: Any) -> None:
    with contextlib.suppress(RedisError):  # a connection that cannot be closed in time is dropped
        await redis.aclose()


@contextlib.contextmanager
def own_errors() -> Iterator[None]:
    """The error's own text could quote the URL."""
    try:
        yield
    except (RedisError, OSError, ValueError, msgspec.DecodeError) as error:
        raise StoreError(f"shared_state: {type(error).__name__}") from error
