"""The llm-gateway command. Each subcommand imports what it needs, to keep the start quick."""

import argparse
import gc
import json
import os
import sys
from pathlib import Path


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"llm-gateway {version('llm-failover-gateway')}")
        parser.exit()


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError("must be a number from 0 to 65535")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="llm-gateway", description="An LLM base URL that survives its providers.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True)
    serve = commands.add_parser("serve", help="run the gateway")
    check = commands.add_parser("check", help="check a priority file and show each route's chain")
    for command in (serve, check):
        command.add_argument("--config", type=Path, help="the priority file (default: the usual key variables)")
    check.add_argument("--live", action="store_true", help="also make one tiny call to every target")
    commands.add_parser("schema", help="print the priority file's JSON Schema")
    serve.add_argument("--host", help="default: 127.0.0.1")
    serve.add_argument("--port", type=_port, help="default: 8080")
    serve.add_argument(
        "--workers", type=int, choices=range(1, 129), metavar="N", help="processes on the port (default: 1)"
    )
    demo = commands.add_parser("demo", help="watch failover over simulated providers; needs no key or network")
    demo.add_argument("--serve", action="store_true", help="stay up for your own client")
    demo.add_argument("--port", type=_port)
    return parser


def main() -> int:
    arguments = _parser().parse_args()
    if arguments.command == "demo":
        from gateway.cli import demo

        return demo.run(arguments.serve, arguments.port)
    if arguments.command == "schema":
        from gateway.config.json_schema import json_schema

        print(json.dumps(json_schema(), indent=2))
        return 0
    if arguments.command == "serve":
        gc.disable()  # until gateway.server.tuning tunes it: searching the imports for garbage is a tenth of the start

    from gateway.config.document import ConfigError
    from gateway.config.load import Source
    from providers.errors import DependencyError

    flags = {
        name: value for name in ("host", "port", "workers") if (value := getattr(arguments, name, None)) is not None
    }
    source = Source(arguments.config, os.environ, flags)
    try:
        if arguments.command == "check":
            from gateway.cli.check import check

            return check(source, live=arguments.live)
        from gateway.cli.serve import serve

        serve(source)
    except (ConfigError, DependencyError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0
