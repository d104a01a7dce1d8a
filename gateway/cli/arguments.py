"""Arguments that several commands take."""

import argparse
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gateway.config.load import Source

DEFAULT_FILES = (Path("gateway.yaml"), Path("gateway.yml"))


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c",
        "--config",
        type=Path,
        metavar="FILE",
        help="the priority file (default: ./gateway.yaml or .yml, else the usual key variables)",
    )
    add_env_file(parser)


def add_env_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--env-file", type=Path, metavar="FILE", help="read NAME=value lines; variables that are already set win"
    )


def source_from(arguments: argparse.Namespace, flags: Mapping[str, Any] | None = None) -> "Source":
    """What the arguments of `add_config` name. `flags` are server settings, which win over the file's."""
    from gateway.config.env_file import load_env_file
    from gateway.config.load import Source

    if arguments.env_file:
        load_env_file(arguments.env_file)
    return Source(arguments.config or default_file(), os.environ, flags or {})


def default_file() -> Path | None:
    """A broken link counts, so that it is reported rather than skipped for a gateway with no client keys."""
    return next(filter(os.path.lexists, DEFAULT_FILES), None)


def port(text: str) -> int:
    if not (text.isdecimal() and int(text) <= 65535):
        raise argparse.ArgumentTypeError("must be a number from 0 to 65535")
    return int(text)
