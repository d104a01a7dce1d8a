"""Looks up cloud credentials with a vendor's own library.

Those libraries block, so each look-up has a thread of its own: a credential service that hangs stalls no other work.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class CredentialLookup:
    """Runs one blocking look-up at a time, and gives its outcome to all who wait.

    The thread is a daemon, not a pool's, so that a look-up that hangs can't keep the process from exiting.
    """

    def __init__(self, find: Callable[[], Any]) -> None:
        self._find = find
        self._outcome: Future[Any] | None = None

    async def __call__(self) -> Any:
        if self._outcome is None or self._outcome.done():
            outcome = Future[Any]()
            outcome.set_running_or_notify_cancel()  # so that a waiter who gives up does not cancel it for the others
            threading.Thread(target=self._run, args=(outcome,), daemon=True).start()
            self._outcome = outcome
        return await asyncio.wrap_future(self._outcome)

    def _run(self, outcome: Future[Any]) -> None:
        try:
            outcome.set_result(self._find())
        except Exception as error:
            outcome.set_exception(error)
