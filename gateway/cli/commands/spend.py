"""`llm-gateway spend`."""

import argparse
import sys
import time
from datetime import date

from gateway.cli.arguments import add_config, source_from

LONGEST_PERIOD_DAYS = 20 * 366


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--period", choices=("day", "week", "month"), type=str.lower, help="the current one, in UTC (default: month)"
    )
    start.add_argument("--since", type=_day, metavar="DATE", help="the first day, such as 2026-11-01")
    parser.add_argument("--until", type=_day, metavar="DATE", help="the last day (default: today)")
    parser.add_argument("--csv", action="store_true", help="print CSV, with a row for each client, target and purpose")


def run(arguments: argparse.Namespace) -> int:
    import asyncio

    from gateway.config.spend import spend_store
    from gateway.spend import report
    from gateway.spend.periods import day_of, period_around
    from gateway.state.store import StoreError

    last = arguments.until or day_of(time.time())
    first = arguments.since or period_around(last, arguments.period or "month")[0]
    if not 0 <= (last - first).days <= LONGEST_PERIOD_DAYS:
        print(f"{first} to {last}: the period must run forwards, and for at most 20 years", file=sys.stderr)
        return 2
    config = source_from(arguments).load()
    store = spend_store(config.shared_state, config.state_dir)
    with asyncio.Runner() as runner:
        try:
            sums = report.summed(runner.run(store.read(first, last)))
        except StoreError as error:
            print(f"Cannot read the spend: {error}", file=sys.stderr)
            return 1
        finally:
            runner.run(store.close())
    if arguments.csv:
        print(report.as_csv(sums), end="")
    else:
        print(f"Spend from {first} to {last}, UTC\n\n{report.as_table(sums)}", end="")
    return 0


def _day(text: str) -> date:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError("must be a date such as 2026-11-01") from None
    return min(day, date(9998, 12, 31))  # the calendar ends within the last year's last week
