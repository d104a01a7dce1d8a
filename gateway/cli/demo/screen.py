"""How the demo's lines look."""

import os
import sys
import textwrap

from gateway.cli.demo.client import Reply
from gateway.cli.demo.simulated import Call
from gateway.cli.demo.wire import Json

BOLD = 1
DIM = 2
RED = 31
GREEN = 32
YELLOW = 33
EVENT_COLOURS = {"ProviderFailedOver": YELLOW, "AgentFailedOver": YELLOW, "AgentFailed": RED}
EVENT_FIELDS = (
    "route",
    "provider",
    "to_provider",
    "seconds",
    "status",
    "error_category",
    "is_retryable",
)


def heading(text: str) -> None:
    print(f"\n{_paint(text, BOLD)}", flush=True)


def block(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "   "), flush=True)


def snippet(code: str) -> None:
    """Not indented, so that it can be pasted as it is."""
    print(code.rstrip(), flush=True)


def show_call(call: Call, *, since: float) -> None:
    outcome = "200"
    fault = call.fault
    if fault:
        headers = "".join(f", {name}: {value}" for name, value in fault.headers.items())
        outcome = f"{fault.status} {fault.type}{headers}"
    if call.is_test_call:
        outcome += " to a test call"
    _row(call.provider, f"{outcome} (at {call.at - since:.2f} s)", DIM)


def show_event(event: Json) -> None:
    name = str(event.get("event"))
    fields = (f"{key}={event[key]}" for key in EVENT_FIELDS if event.get(key) is not None)
    _row("log", " ".join((name, *fields)), EVENT_COLOURS.get(name, DIM))


def show_reply(reply: Reply) -> None:
    if reply.error is None:
        _row("client", f'{reply.status} from {reply.provider}: "{reply.text}"', GREEN)
    else:
        category = reply.error.get("error_category")
        message = reply.error.get("message")
        _row("client", f"{reply.status} {category}: {message}", RED)


def _row(who: str, text: str, colour: int) -> None:
    block(f"{who:<8} {_paint(text, colour)}")


def _paint(text: str, colour: int) -> str:
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        return f"\x1b[{colour}m{text}\x1b[0m"
    return text
