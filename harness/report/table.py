"""A table, defined once and shown as Markdown, as CSV, in the terminal and on the page."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from harness.core import text


@dataclass(frozen=True)
class Column:
    title: str
    # How a number is shown to people. None for a column of text.
    number: Callable[[Any], str] | None = None
    unit: str = ""  # of the bare numbers in CSV

    def show(self, value: Any) -> str:
        if value is None:
            return ""
        return self.number(value) if self.number else str(value)


def counts(title: str) -> Column:
    return Column(title, "{:,}".format)


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Any]]  # None is an empty cell

    def only(self, *titles: str) -> Table:
        places = [[column.title for column in self.columns].index(title) for title in titles]
        return Table(
            self.title, [self.columns[i] for i in places], [[row[i] for i in places] for row in self.rows]
        )

    def shown(self, limit: int | None = None) -> list[list[str]]:
        return [
            [c.show(value) for c, value in zip(self.columns, row, strict=True)] for row in self.rows[:limit]
        ]

    def as_markdown(self, limit: int | None = None) -> str:
        lines = [
            [text.markdown(column.title) for column in self.columns],
            ["--:" if column.number else "---" for column in self.columns],
            *([text.markdown(cell) for cell in row] for row in self.shown(limit)),
        ]
        table = "".join(f"| {' | '.join(cells)} |\n" for cells in lines)
        left_out = len(self.rows) - len(self.rows[:limit])
        return table + (f"\nAnd {left_out:,} more.\n" if left_out else "")

    def as_csv(self) -> str:
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        titles = [
            f"{column.title} ({column.unit})" if column.unit else column.title for column in self.columns
        ]
        for row in (titles, *self.rows):
            writer.writerow(
                [text.spreadsheet(cell) if cell and isinstance(cell, str) else cell for cell in row]
            )
        return buffer.getvalue()
