"""`llm-gateway init`."""

import argparse
import os

from gateway.cli.arguments import add_env_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_env_file(parser)


def run(arguments: argparse.Namespace) -> int:
    from gateway.cli.init import init
    from gateway.config.env_file import load_env_file

    if arguments.env_file:
        load_env_file(arguments.env_file)
    init(os.environ, arguments.env_file)
    return 0
