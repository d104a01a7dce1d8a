"""Spreads what one process posts on its boards to the others."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from gateway.clock import Clock
from gateway.state.ttl_table import Board, Boards, Merge


class Fact(NamedTuple):
    """It states how long it lasts, never when it ends, so that no clock's skew can shorten it."""

    board: str
    key: str
    value: str
    seconds: float
    merge: Merge


Link = Callable[[list[Fact]], None]  # it must not wait


class Gossip:
    def __init__(self, boards: Boards, clock: Clock) -> None:
        self.links: list[Link] = []
        self._boards: dict[str, Board] = {board.name: board for board in vars(boards).values()}
        self._clock = clock
        for board in self._boards.values():
            board.on_post = self._posted

    def receive(self, facts: list[Fact], source: Link) -> None:
        now = self._clock.now()
        for name, key, value, seconds, merge in facts:
            if board := self._boards.get(name):
                board.apply(key, value, seconds, now, merge)
        for link in self.links:
            if link != source:
                link(facts)

    def standing_facts(self, names: Iterable[str] | None = None) -> list[Fact]:
        """For a newcomer. Hearing them twice does no harm."""
        now = self._clock.now()
        return [
            Fact(name, key, note.value, note.until - now, "later")
            for name in names or self._boards
            for key, note in self._boards[name].notes.items()
            if note.until > now
        ]

    def _posted(self, board: str, key: str, value: str, seconds: float, merge: Merge) -> None:
        for link in self.links:
            link([Fact(board, key, value, seconds, merge)])
