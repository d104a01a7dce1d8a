"""`llm-gateway schema`."""

import argparse
import json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    from gateway.config.json_schema import json_schema

    print(json.dumps(json_schema(), indent=2))
    return 0
