"""Stored spend, summed up by client, target and purpose, as a table or as CSV."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from typing import NamedTuple

from gateway.spend.records import Line, Record

NO_CLIENT = "(none)"
_FORMULA_STARTS = ("=", "+", "-", "@")


class Group(NamedTuple):
    client: str
    provider: str
    model: str
    purpose: str


@dataclass
class Sum:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    estimated_calls: int = 0
    estimated_cost: float = 0.0
    unpriced_calls: int = 0

    def add(self, other: "Line | Sum") -> None:
        for field in fields(self):
            setattr(self, field.name, getattr(self, field.name) + getattr(other, field.name))


def summed(records: Iterable[Record]) -> dict[Group, Sum]:
    sums: dict[Group, Sum] = defaultdict(Sum)
    for record in records:
        for line in record.lines:
            sums[Group(record.client, line.provider, line.model, line.purpose)].add(line)
    return dict(sorted(sums.items()))


def as_csv(sums: dict[Group, Sum]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow([*Group._fields, *(field.name for field in fields(Sum))])
    for group, total in sums.items():
        writer.writerow([*map(_inert_cell, group), *(round(number, 9) for number in astuple(total))])
    return text.getvalue()


def as_table(sums: dict[Group, Sum]) -> str:
    by_target: dict[tuple[str, str], Sum] = defaultdict(Sum)
    by_purpose: dict[str, Sum] = defaultdict(Sum)
    everything = Sum()
    failover = Sum()
    for group, total in sums.items():
        by_target[group.client or NO_CLIENT, f"{group.provider}/{group.model}"].add(total)
        everything.add(total)
        if group.purpose != "first_choice":
            by_purpose[group.purpose].add(total)
            failover.add(total)
    parts = [_table(("Client", "Target"), [*by_target.items(), (("Total", ""), everything)])]
    if by_purpose:
        rows = [((purpose,), total) for purpose, total in sorted(by_purpose.items())]
        parts.append(_table(("Of that, failover",), [*rows, (("Total",), failover)]))
    if everything.estimated_calls:
        parts.append(
            f"~ Includes estimates: {everything.estimated_cost:,.4f} for {everything.estimated_calls:,} of the calls."
        )
    if everything.unpriced_calls:
        parts.append(f"? Leaves out calls with no price: {everything.unpriced_calls:,}.")
    return "\n\n".join(parts) + "\n"


def _table(headings: tuple[str, ...], rows: Iterable[tuple[tuple[str, ...], Sum]]) -> str:
    lines = [[*headings, "Calls", "Input tokens", "Output tokens", "Cost"]]
    lines += [[*map(_printable, names), *_figures(total)] for names, total in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(f"{{:{'<' if place < len(headings) else '>'}{width}}}" for place, width in enumerate(widths))
    return "\n".join(layout.format(*line) for line in lines)


def _figures(total: Sum) -> list[str]:
    marks = "?" * bool(total.unpriced_calls) + "~" * bool(total.estimated_calls)
    return [f"{total.calls:,}", f"{total.input_tokens:,}", f"{total.output_tokens:,}", f"{marks}{total.cost:,.4f}"]


def _printable(name: str) -> str:
    """A client can choose a model's name, which must not steer a terminal."""
    return "".join(character if character.isprintable() else "?" for character in name)


def _inert_cell(name: str) -> str:
    """No formula may begin a cell, even where a spreadsheet splits the line at semicolons."""
    pieces = _printable(name).split(";")
    return ";".join(f"'{piece}" if piece.lstrip(' "').startswith(_FORMULA_STARTS) else piece for piece in pieces)
