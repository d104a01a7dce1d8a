"""`llm-gateway demo`."""

import argparse

from gateway.cli.arguments import port


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--serve", action="store_true", help="stay up for your own client")
    parser.add_argument("--port", type=port, help="the port to listen on, with --serve")


def run(arguments: argparse.Namespace) -> int:
    from gateway.cli import demo

    return demo.run(arguments.serve, arguments.port)
