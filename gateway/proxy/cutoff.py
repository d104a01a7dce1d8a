"""The end of the shutdown's grace, when the requests that are still running are cut."""

import asyncio
from typing import Any

from providers.errors import GatewayError


class ShuttingDownException(GatewayError):
    """The gateway shut down before the request ended."""

    category = "shutdown"
    http_status = 503
    is_retryable = True

    def __init__(self) -> None:
        super().__init__("The gateway is shutting down; try again", code="gateway_shutting_down", retry_after=1)


class Cutoff:
    """A request's task is cancelled both when its client leaves and when we cut it. This tells the two apart."""

    def __init__(self) -> None:
        self.reached = False
        self.running: set[asyncio.Task[Any]] = set()
        self._cut: set[asyncio.Task[Any]] = set()

    def cut_all(self) -> None:
        self.reached = True
        self._cut = {task for task in self.running if not task.cancelling()}
        for task in self._cut:
            task.cancel()

    def take_back_cancellation(self) -> bool:
        """If it was `cut_all` that cancelled the current task, let the task go on to tell its client, once."""
        task = asyncio.current_task()
        if task is None or task not in self._cut:
            return False
        self._cut.remove(task)
        task.uncancel()
        return True
