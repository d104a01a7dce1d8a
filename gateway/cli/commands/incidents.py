"""`llm-gateway incidents`."""

import argparse
import json
import sys
import time
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from gateway.cli.arguments import add_config, source_from

if TYPE_CHECKING:
    from gateway.config.load import Source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument(
        "--since",
        type=_moment,
        metavar="DATE",
        help="leave out incidents that ended before this day, such as 2026-11-01 (UTC)",
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(arguments: argparse.Namespace) -> int:
    import asyncio

    from gateway.incidents.incident import join
    from gateway.incidents.parts import decode_all
    from gateway.incidents.text import as_text
    from gateway.state.store import StoreError

    try:
        texts = asyncio.run(_read(source_from(arguments)))
    except StoreError as error:
        print(f"Cannot read the incidents: {error}", file=sys.stderr)
        return 1
    parts = decode_all(texts)
    incidents = [
        incident.describe(time.time())
        for incident in join(parts)
        if incident.is_news and (incident.back_at or incident.last_seen) >= (arguments.since or 0)
    ]
    print(
        json.dumps(incidents, indent=2) if arguments.json else "\n\n".join(map(as_text, incidents)) or "No incidents."
    )
    if unread := len(texts) - len(parts):
        print(f"Records left out, being damaged or from a later version of the gateway: {unread:,}.", file=sys.stderr)
        return 1
    return 0


async def _read(source: "Source") -> dict[str, str]:
    from gateway.config.spend import durable_store
    from gateway.config.spend_places import place_named_by
    from gateway.incidents.parts import KIND
    from gateway.state.sqlite import FILE_NAME
    from gateway.state.store import StoreError

    shared_state, folder = place_named_by(source.path, source.environ)
    if shared_state is None and not (folder / FILE_NAME).exists():
        raise StoreError(f"{folder / FILE_NAME} does not exist. Name the priority file that the gateway runs with.")
    store = durable_store(shared_state, folder)
    try:
        return await store.read_all(KIND)
    finally:
        await store.close()


def _moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        raise argparse.ArgumentTypeError("must be a date such as 2026-11-01, or 2026-11-01T03:00") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
