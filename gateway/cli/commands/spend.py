"""`llm-gateway spend`."""

import argparse
import os
import sys
import time
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.cli.arguments import add_config, source_from

if TYPE_CHECKING:
    from gateway.spend.store import SpendStore

LONGEST_PERIOD_DAYS = 20 * 366
GROUPS = ("team", "route", "day", "client", "target")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--period",
        choices=("day", "week", "month"),
        type=str.lower,
        help="report the current day, week or month, in UTC (default: month)",
    )
    start.add_argument("--since", type=_day, metavar="DATE", help="the first day, such as 2026-11-01")
    parser.add_argument("--until", type=_day, metavar="DATE", help="the last day (default: today)")
    parser.add_argument(
        "--by",
        type=_groups,
        action="extend",
        metavar="LIST",
        help=f"group by any of {','.join(GROUPS)} (default: client,target)",
    )
    parser.add_argument("--csv", action="store_true", help="print CSV")
    parser.add_argument(
        "--carry-from",
        type=Path,
        metavar="PATH",
        help="copy in the spend of an earlier state folder or priority file; safe to run twice",
    )


def run(arguments: argparse.Namespace) -> int:
    import asyncio

    from gateway.config.spend_places import store_named_by
    from gateway.state.store import StoreError

    source = source_from(arguments)
    store = store_named_by(source.path, source.environ)
    with asyncio.Runner() as runner:
        try:
            return runner.run(_carry(arguments.carry_from, store) if arguments.carry_from else _show(arguments, store))
        except StoreError as error:
            print(f"Cannot {'carry' if arguments.carry_from else 'read'} the spend: {error}", file=sys.stderr)
            return 1
        finally:
            runner.run(store.close())


async def _show(arguments: argparse.Namespace, store: "SpendStore") -> int:
    from gateway.spend.periods import day_of, period_around
    from gateway.spend.report import Report

    last = arguments.until or day_of(time.time())
    first = arguments.since or period_around(last, arguments.period or "month")[0]
    if not 0 <= (last - first).days <= LONGEST_PERIOD_DAYS:
        print(f"{first} to {last}: the period must run forwards, and for at most 20 years", file=sys.stderr)
        return 2
    report = Report(list(dict.fromkeys(arguments.by or ())))
    for day in await store.days():
        if first <= day <= last:
            report.add(await store.read(day))
    print(report.as_csv() if arguments.csv else f"Spend from {first} to {last}, UTC\n\n{report.as_table()}", end="")
    return 0


async def _carry(path: Path, store: "SpendStore") -> int:
    from gateway.spend.store import copy_to

    earlier = _store_at(path)
    try:
        records = sum([await copy_to(store, await earlier.read(day)) for day in await earlier.days()])
    finally:
        await earlier.close()
    if not records:
        print(f"There is no spend in {earlier.place}.", file=sys.stderr)
        return 1
    print(f"All the spend in {earlier.place} now counts in {store.place}. Records: {records:,}.")
    return 0


def _store_at(path: Path) -> "SpendStore":
    from gateway.config.spend import state_folder
    from gateway.config.spend_places import store_named_by
    from gateway.spend.sqlite_store import FILE_NAME, SqliteSpendStore

    if path.is_dir() or path.name == FILE_NAME:
        return SqliteSpendStore((path if path.is_dir() else path.parent).absolute())
    folder_of_moved_file = state_folder(None, path, os.environ)
    if not path.exists() and folder_of_moved_file.exists():
        return SqliteSpendStore(folder_of_moved_file)
    return store_named_by(path, os.environ)


def _groups(text: str) -> list[str]:
    groups = text.lower().replace(",", " ").split()
    if not groups or not set(groups) <= set(GROUPS):
        raise argparse.ArgumentTypeError(f"must be one or more of {','.join(GROUPS)}")
    return groups


def _day(text: str) -> date:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError("must be a date such as 2026-11-01") from None
    return min(day, date(9998, 12, 31))  # the calendar ends within the last year's last week
