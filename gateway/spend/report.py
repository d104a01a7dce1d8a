"""Stored spend, summed up by the columns that were asked for, as a table or as CSV."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields

from gateway.spend.records import Line, Record
from gateway.text import printable

NONE = "(none)"
_FORMULA_STARTS = ("=", "+", "-", "@")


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
        for name in _FIGURES:
            setattr(self, name, getattr(self, name) + getattr(other, name))


_FIGURES = tuple(field.name for field in fields(Sum))


class Report:
    def __init__(self, by: Sequence[str] | None = None) -> None:
        """By default the table is by client and target, and the CSV by purpose too."""
        self._by = by or ("client", "target")
        self._csv_by = by or ("client", "target", "purpose")
        self._columns = _columns([*self._by, "purpose"])
        self._sums: dict[tuple[str, ...], Sum] = defaultdict(Sum)

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            of_record = {"day": str(record.day), "client": record.client}
            for line in record.lines:
                names = tuple(of_record[name] if name in of_record else getattr(line, name) for name in self._columns)
                self._sums[names].add(line)

    def as_csv(self) -> str:
        columns = _columns(self._csv_by)
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow([*columns, *_FIGURES])
        for names, total in self._summed(columns):
            writer.writerow([*map(_inert_cell, names), *(round(getattr(total, name), 9) for name in _FIGURES)])
        return text.getvalue()

    def as_table(self) -> str:
        columns = _columns(self._by)
        rows = [(self._cells(dict(zip(columns, names, strict=True))), total) for names, total in self._summed(columns)]
        everything = _total(rows)
        last_row = ("Total", *[""] * (len(self._by) - 1)), everything
        parts = [_table(tuple(map(str.capitalize, self._by)), [*rows, last_row])]
        failover = [row for row in self._summed(["purpose"]) if row[0] != ("first_choice",)]
        if failover:
            parts.append(_table(("Of that, failover",), [*failover, (("Total",), _total(failover))]))
        if everything.estimated_calls:
            estimates = f"{everything.estimated_cost:,.4f} for {everything.estimated_calls:,} of the calls"
            parts.append(f"~ Includes estimates: {estimates}.")
        if everything.unpriced_calls:
            parts.append(f"? Leaves out calls with no price: {everything.unpriced_calls:,}.")
        return "\n\n".join(parts) + "\n"

    def _summed(self, columns: Sequence[str]) -> list[tuple[tuple[str, ...], Sum]]:
        places = [self._columns.index(column) for column in columns]
        sums: dict[tuple[str, ...], Sum] = defaultdict(Sum)
        for names, total in self._sums.items():
            sums[tuple(names[place] for place in places)].add(total)
        return sorted(sums.items())

    def _cells(self, names: dict[str, str]) -> tuple[str, ...]:
        return tuple("/".join(names[column] for column in _columns([group])) or NONE for group in self._by)


def _columns(by: Iterable[str]) -> list[str]:
    return [column for group in by for column in (("provider", "model") if group == "target" else (group,))]


def _total(rows: Iterable[tuple[tuple[str, ...], Sum]]) -> Sum:
    total = Sum()
    for _, part in rows:
        total.add(part)
    return total


def _table(headings: tuple[str, ...], rows: Iterable[tuple[tuple[str, ...], Sum]]) -> str:
    lines = [[*headings, "Calls", "Input tokens", "Output tokens", "Cost"]]
    lines += [[*map(printable, names), *_figures(total)] for names, total in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(f"{{:{'<' if place < len(headings) else '>'}{width}}}" for place, width in enumerate(widths))
    return "\n".join(layout.format(*line) for line in lines)


def _figures(total: Sum) -> list[str]:
    marks = "?" * bool(total.unpriced_calls) + "~" * bool(total.estimated_calls)
    return [f"{total.calls:,}", f"{total.input_tokens:,}", f"{total.output_tokens:,}", f"{marks}{total.cost:,.4f}"]


def _inert_cell(name: str) -> str:
    """No formula may begin a cell, even where a spreadsheet splits the line at semicolons."""
    pieces = printable(name).split(";")
    return ";".join(f"'{piece}" if piece.lstrip(' "').startswith(_FORMULA_STARTS) else piece for piece in pieces)
