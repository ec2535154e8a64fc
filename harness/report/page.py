"""The HTML page: one file, with its style, script and data inside."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urlencode

import jinja2

from harness.core import text
from harness.core.results import Outcome
from harness.report.blame import blame_table
from harness.report.coverage import AS_IT_IS, Score
from harness.report.explorer import explorer_data
from harness.report.findings import Findings
from harness.report.history import flaky_table, history_table, round_label
from harness.report.models import models_table
from harness.report.totals import outcomes_by_config, pass_rate
from harness.xfail import Verdict

_ROWS_SHOWN = 500  # of a table that the explorer or a CSV file has in full
_CHART_WIDTH, _CHART_HEIGHT = 900, 220
_CHART_LABELS = 7


class Point(NamedTuple):
    x: float
    y: float
    label: str


def render_page(found: Findings, downloads: Sequence[str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.report", "assets"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": text.count,
        "percent": text.percent,
        "thousands": "{:,}".format,
        "command": shlex.join,
        "shade": _shade,
    }
    environment.globals |= {"explore": _explore, "pass_rate": pass_rate, "AS_IT_IS": AS_IT_IS}
    index, details = explorer_data(found)
    verdicts = Counter(result.verdict for result in found.results)
    return environment.get_template("page.html").render(
        found=found,
        limit=_ROWS_SHOWN,
        totals=outcomes_by_config(found.results),
        outcomes=[o for o in Outcome if any(result.outcome == o for result in found.results)],
        verdicts={verdict: verdicts[verdict] for verdict in Verdict if verdicts[verdict]},
        judged=bool(found.results) and not verdicts[""],
        caveats=_caveats(found),
        cause_numbers={cause: number for number, cause in enumerate(found.causes)},
        models=models_table(found.models),
        blame=blame_table(found.blames),
        history=history_table(found.rounds, found.pass_rates),
        chart=_chart(found),
        flaky=flaky_table(found.flaky),
        started=round_label(found.latest),
        downloads=downloads,
        index=index,
        details=details,
    )


def _explore(**filters: object) -> str:
    """A link to the result list with these filters."""
    return f"#results?{urlencode(filters, errors='replace')}"


def _shade(score: Score) -> str:
    if score.passed == score.ran:
        return "all"
    if score.passed + score.compiled == score.ran:
        return "compiled"
    return "some" if score.passed else "none"


def _caveats(found: Findings) -> dict[str, int]:
    """Passes that prove less than the others."""
    passes = [result for result in found.results if result.outcome == Outcome.PASS]
    numbers = {
        "weak": sum(result.weak for result in passes),
        "property-checked": sum(bool(result.property_check) for result in passes),
        "tolerance override": sum(bool(result.tolerance) for result in passes),
    }
    return {flag: number for flag, number in numbers.items() if number}


def _chart(found: Findings) -> dict[str, object]:
    """Coordinates for the pass rate over time. The axis starts at the tenth below the lowest rate."""
    rates = [rate for series in found.pass_rates.values() for rate in series if rate is not None]
    floor = min(int(min(rates, default=0) * 10), 9) / 10
    labels = [round_label(round_) for round_ in found.rounds]

    def x(index: int) -> float:
        return round(_CHART_WIDTH * index / max(len(labels) - 1, 1), 1)

    def y(rate: float) -> float:
        return round(_CHART_HEIGHT * (1 - rate) / (1 - floor), 1)

    lines = {
        name: [
            Point(x(i), y(r), f"{labels[i]}: {text.percent(r)}")
            for i, r in enumerate(series)
            if r is not None
        ]
        for name, series in found.pass_rates.items()
    }
    levels = [floor + (1 - floor) * step / 5 for step in range(6)]
    every = -(-len(labels) // _CHART_LABELS)
    return {
        "width": _CHART_WIDTH,
        "height": _CHART_HEIGHT,
        "lines": lines,
        "levels": [Point(0, y(level), f"{level:.0%}") for level in levels],
        "dates": [Point(x(i), _CHART_HEIGHT, labels[i]) for i in range(len(labels) - 1, -1, -every)],
    }
