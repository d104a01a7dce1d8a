"""Runs the Rust gateway that TensorZero's package embeds. Usage: python tensorzero_gateway.py CONFIG URL_FILE"""

import signal
import sys
from pathlib import Path

import tensorzero

if __name__ == "__main__":
    gateway = tensorzero._start_http_gateway(
        config_file=sys.argv[1], clickhouse_url=None, postgres_url=None, valkey_url=None, async_setup=False
    )
    Path(sys.argv[2]).write_text(gateway.base_url)  # it chooses its own port
    signal.pause()
