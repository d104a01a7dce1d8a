"""`llm-gateway check`."""

import argparse
from pathlib import Path

from gateway.cli.arguments import add_config, source_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("--live", action="store_true", help="also make one test call to every target")
    parser.add_argument("--against", type=Path, metavar="FILE", help="also say what changes from this earlier file")


def run(arguments: argparse.Namespace) -> int:
    from gateway.cli.check import check

    return check(source_from(arguments), live=arguments.live, against=arguments.against)
