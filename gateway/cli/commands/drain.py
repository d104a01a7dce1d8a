"""`llm-gateway drain` and `llm-gateway undrain`."""

import argparse
import sys
from datetime import UTC, datetime, timedelta
from typing import Any

from gateway.cli.arguments import add_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_undrain_arguments(parser)
    parser.add_argument(
        "--for",
        dest="seconds",
        type=_duration,
        default="1h",
        metavar="TIME",
        help="how long, such as 30m or 2d (default: 1h)",
    )


def add_undrain_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="a provider, or provider/model")
    add_config(parser)
    parser.add_argument("--url", help="the gateway's address, with its admin key in GATEWAY_ADMIN_KEY or in -c FILE")


def run(arguments: argparse.Namespace) -> int:
    from gateway.cli.running_gateway import RunningGateway

    order = {"name": arguments.name} | ({"seconds": arguments.seconds} if arguments.command == "drain" else {})
    gateway = RunningGateway.named_by(arguments)
    reply = gateway.post(f"/admin/{arguments.command}", order)
    _show(arguments, reply)
    if reply["store_error"]:
        unshared = ", and other replicas may not know of it" if reply["shared_state"] else ""
        print(
            f"It is in force at {gateway.url}, but could not be stored ({reply['store_error']})."
            f" A restart would lose it{unshared}. The gateway keeps trying to store it.",
            file=sys.stderr,
        )
        return 1
    if reply["changed"]:
        alone = "this gateway only: it has no shared_state, so run this on each other replica too"
        print(f"It is stored, and applies to {'every replica' if reply['shared_state'] else alone}.")
    return 0


def _show(arguments: argparse.Namespace, reply: dict[str, Any]) -> None:
    others = dict(reply["drains"])
    for name in reply["changed"]:
        others.pop(name.lower(), None)
        if arguments.command == "drain":
            print(f"{name} is drained until {_end(arguments.seconds)}. Its running calls will finish.")
        else:
            print(f"{name} is no longer drained.")
    if not reply["changed"]:
        print(f"{arguments.name} was not drained.")
    for name, seconds in others.items():
        print(f"Still drained: {name}, until {_end(seconds)}.")
    for warning in reply["stranded"]:
        print(f"Warning: {warning}")


def _end(seconds: float) -> str:
    return f"{datetime.now(UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S} UTC"


def _duration(text: str) -> float:
    from pydantic import TypeAdapter

    from gateway.config.values import LongDuration

    try:
        seconds: float = TypeAdapter(LongDuration).validate_python(text.strip())
    except ValueError:
        seconds = 0
    if not seconds:
        raise argparse.ArgumentTypeError("must be a time such as 90s, 30m, 1h or 2d, and at most 366d")
    return seconds
