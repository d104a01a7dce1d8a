"""`llm-gateway serve`."""

import argparse
import gc

from gateway.cli.arguments import add_config, port, source_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--host", help="the address to listen on; replaces server.host")
    parser.add_argument("--port", type=port, help="the port to listen on; replaces server.port")
    parser.add_argument(
        "--workers",
        type=int,
        choices=range(1, 129),
        metavar="N",
        help="how many processes serve; replaces server.workers",
    )


def run(arguments: argparse.Namespace) -> int:
    gc.disable()  # until gateway.server.tuning tunes it: searching the imports for garbage is a tenth of the start

    from gateway.cli.serve import serve

    flags = {"host": arguments.host, "port": arguments.port, "workers": arguments.workers}
    given = {name: value for name, value in flags.items() if value is not None}
    serve(source_from(arguments, given))
    return 0
