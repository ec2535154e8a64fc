"""The pass rate over the nights, as a table and as a chart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness.core import text
from harness.report.history import NightSummary, version_changes
from harness.report.table import Column, Table, counts

_Rates = Mapping[str, Sequence[float | None]]
_LABELS = 5


class Point(NamedTuple):
    x: float  # percent of the chart's width
    y: float  # percent of its height, from the top
    label: str


def minute(started: str) -> str:
    return started[:16].replace("T", " ")


def nights_table(nights: Sequence[NightSummary], rates: _Rates) -> Table:
    columns = [
        *map(Column, ("night", "started (UTC)")),
        counts("results"),
        *(Column(name, text.percent) for name in rates),
        *map(Column, ("new versions", "incomplete")),
    ]
    rows = []
    for number, night in enumerate(nights):
        changes = version_changes(nights[max(number - 1, 0)].versions, night.versions)
        new = ", ".join(f"{name} {version}" for name, _, version in changes)
        shares = [series[number] for series in rates.values()]
        rows.append(
            [night.name, minute(night.started), night.outcomes.total(), *shares, new, " ".join(night.gaps)]
        )
    return Table("Pass rate over time", columns, rows)


def chart(nights: Sequence[NightSummary], rates: _Rates) -> dict[str, object]:
    """The coordinates of the pass-rate chart. Its axis starts at the tenth below the lowest rate."""
    known = [rate for series in rates.values() for rate in series if rate is not None]
    floor = min(int(min(known, default=0) * 10), 9) / 10

    def x(night: int) -> float:
        return round(100 * night / max(len(nights) - 1, 1), 2)

    def y(rate: float) -> float:
        return round(100 * (1 - rate) / (1 - floor), 2)

    def point(night: int, rate: float) -> Point:
        remark = " (incomplete)" if nights[night].gaps else ""
        return Point(x(night), y(rate), f"{nights[night].name}: {text.percent(rate)}{remark}")

    levels = [floor + (1 - floor) * step / 5 for step in range(6)]
    every = -(-len(nights) // _LABELS)
    return {
        "lines": {
            name: [point(night, rate) for night, rate in enumerate(series) if rate is not None]
            for name, series in rates.items()
        },
        "levels": [Point(0, y(level), f"{level:.0%}") for level in levels],
        "nights": [Point(x(night), 100, nights[night].name) for night in range(len(nights) - 1, -1, -every)],
    }
