"""`llm-gateway import`."""

import argparse
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="LiteLLM's config.yaml")


def run(arguments: argparse.Namespace) -> int:
    from gateway.cli.litellm.convert import convert
    from gateway.cli.litellm.writer import write

    imported = convert(arguments.file)
    sys.stdout.buffer.write(write(imported).encode())  # UTF-8 whatever the console's encoding
    sys.stdout.flush()
    print(*imported.report, sep="\n", file=sys.stderr)
    return 0
