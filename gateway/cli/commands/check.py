"""`llm-gateway check`."""

import argparse
import os

from gateway.cli.arguments import add_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--live", action="store_true", help="also make one tiny call to every target")


def run(arguments: argparse.Namespace) -> int:
    from gateway.cli.check import check
    from gateway.config.load import Source

    return check(Source(arguments.config, os.environ, {}), live=arguments.live)
