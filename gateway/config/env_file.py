"""`--env-file`."""

import io
from pathlib import Path

from dotenv import load_dotenv

from gateway.config.document import MAX_BYTES, ConfigError, read_file


def load_env_file(path: Path) -> None:
    """Into the process's own environment, which the workers inherit and the clouds' libraries read."""
    content = read_file(path)
    if len(content) > MAX_BYTES:
        raise ConfigError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB")
    try:
        load_dotenv(stream=io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig"), override=False)
    except ValueError:
        raise ConfigError(f"{path}: not readable as NAME=value lines; save it as UTF-8") from None
