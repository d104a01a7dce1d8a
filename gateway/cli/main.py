"""The llm-gateway command. To add a subcommand, write a module in `commands/` and give it a row in `COMMANDS`."""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

from gateway.cli.commands import check, demo, drain, import_litellm, incidents, init, key, schema, serve, spend


class Command(NamedTuple):
    summary: str
    add_arguments: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], int]  # returns the exit status


COMMANDS = {
    "init": Command("write ./gateway.yaml from the provider keys that are set", init.add_arguments, init.run),
    "serve": Command("run the gateway", serve.add_arguments, serve.run),
    "check": Command("check a priority file and show each route's chain", check.add_arguments, check.run),
    "key": Command("make a client key, and its hash for the priority file", key.add_arguments, key.run),
    "drain": Command("take a provider or a model out of a running gateway", drain.add_arguments, drain.run),
    "undrain": Command("end a drain", drain.add_undrain_arguments, drain.run),
    "spend": Command("show who spent what, and what failover cost", spend.add_arguments, spend.run),
    "incidents": Command("list past outages, with their counts and cost", incidents.add_arguments, incidents.run),
    "import": Command(
        "turn a LiteLLM config.yaml into a priority file", import_litellm.add_arguments, import_litellm.run
    ),
    "schema": Command("print the priority file's JSON Schema", schema.add_arguments, schema.run),
    "demo": Command("watch failover over simulated providers; needs no key or network", demo.add_arguments, demo.run),
}


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"llm-gateway {version('llm-failover-gateway')}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="llm-gateway", description="An LLM base URL that survives its providers.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(commands.add_parser(name, help=command.summary))
    return parser


def main() -> int:
    arguments = _parser().parse_args()

    # Imported only now, so that --help and --version don't wait for them.
    from gateway.config.document import ConfigError
    from providers.errors import DependencyError

    try:
        return COMMANDS[arguments.command].run(arguments)
    except (ConfigError, DependencyError) as error:
        print(error, file=sys.stderr)
        return 1
