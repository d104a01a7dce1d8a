"""`llm-gateway demo`: the real gateway over simulated providers, with no key and no network."""

import asyncio
import signal
import sys

from gateway.cli.demo.error import DemoError
from gateway.cli.demo.playground import stay_up
from gateway.cli.demo.tour import give_tour

SERVE_PORT = 8080
ANY_FREE_PORT = 0


def run(serve: bool, port: int | None) -> int:
    """Give the tour, or with `serve` stay up for the user's own client. Return the exit status."""
    if port is None:
        port = SERVE_PORT if serve else ANY_FREE_PORT
    try:
        asyncio.run(_perform(serve, port))
    except DemoError as error:
        print(f"\nThe demo failed: {error}", file=sys.stderr)
        return 1
    except (asyncio.CancelledError, KeyboardInterrupt):
        return 0 if serve else 130  # a signal is how --serve is meant to end
    except BrokenPipeError:  # as in `llm-gateway demo | head`
        return 141
    return 0


async def _perform(serve: bool, port: int) -> None:
    _cancel_on_signals()
    await (stay_up(port) if serve else give_tour(port))


def _cancel_on_signals() -> None:
    """Unwind instead of dying on the spot, which would leave the gateway's process running."""
    task = asyncio.current_task()
    if task is not None and sys.platform != "win32":  # there, asyncio.run itself cancels the task on Ctrl-C
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            task.get_loop().add_signal_handler(number, task.cancel)
