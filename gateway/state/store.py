"""What the durable store has to do. It is a SQLite file, or the fleet's Redis."""

from typing import Protocol

VERSION = 1


class StoreError(Exception):
    """Its text holds no secret."""


class NewerVersionError(StoreError):
    def __init__(self, place: object, content: str, version: int, known: int) -> None:
        super().__init__(
            f"{place} holds {content} of version {version}, and this gateway knows only version {known}."
            " It was left untouched; upgrade the gateway."
        )


class DurableStore(Protocol):
    """Values by kind and name, which outlive the process. Any failure raises StoreError."""

    async def set_default(self, kind: str, name: str, value: str) -> str:
        """Save the value unless there is one, and return the one that is stored."""

    async def put(self, kind: str, name: str, value: str) -> None: ...

    async def get(self, kind: str, name: str) -> str | None: ...

    async def remove(self, kind: str, names: list[str]) -> None: ...

    async def read_all(self, kind: str) -> dict[str, str]:
        """By name."""

    async def close(self) -> None:
        """The next use opens it anew."""
