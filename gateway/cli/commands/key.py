"""`llm-gateway key`."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    from gateway.admission.keys import HASH_PREFIX, hash_of_sent, new_key

    key = new_key()
    print(f"For the client, shown only now: {key}")
    print(f"For the priority file:          {HASH_PREFIX}{hash_of_sent(key)}")
    return 0
