"""The HTML page: one file, with its style, script and data inside."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from importlib import resources
from typing import NamedTuple
from urllib.parse import urlencode

import jinja2

from harness.core import text
from harness.core.results import Outcome
from harness.core.toolchain import COMPILER_PACKAGE
from harness.report.blame import blame_table
from harness.report.coverage import AS_IT_IS, Score
from harness.report.explorer import explorer_data
from harness.report.findings import Findings
from harness.report.models import models_table
from harness.report.pass_rates import chart, minute, nights_table
from harness.report.totals import outcomes_by_config, pass_rate, stable_id
from harness.xfail import Verdict

_ROWS_SHOWN = 500  # of a table that the result list or a CSV file has in full
# Each list is joined in this order. The scripts share one scope.
_STYLES = ("base", "tables", "results", "nights", "phone")
_SCRIPTS = ("elements", "data", "address", "nights", "panel", "causes", "results", "tables", "grid", "start")


class View(NamedTuple):
    """A tab of the page."""

    id: str  # in the address, so the same in every report
    title: str
    template: str  # in assets/views
    content: object = True  # a view with none is left out


def _views(found: Findings) -> list[View]:
    """The tabs that have something to show. The page opens on the first."""
    views = [
        View("changes", "Changes", "changes.html", found.several_nights),
        View("totals", "Totals", "totals.html"),
        View("results", "Results", "results.html"),
        *(View(m.title.lower().replace(" ", "-"), m.title, "ops.html", m) for m in found.op_matrices),
        View("models", "Models", "models.html", found.models),
        View("blockers", "Blockers", "blockers.html", found.blockers),
        View("configs", "Configs", "configs.html", len(found.configs) > 1 and found.causes),
        View("history", "History", "history.html", found.several_nights),
        View("runs", "Run", "runs.html"),
    ]
    return [view for view in views if view.content]


@cache
def _environment() -> jinja2.Environment:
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
        "minute": minute,
        "shade": _shade,
        "query": partial(urlencode, errors="replace"),
    }
    environment.globals |= {
        "explore": _explore,
        "stable_id": stable_id,
        "pass_rate": pass_rate,
        "AS_IT_IS": AS_IT_IS,
    }
    return environment


def render_page(found: Findings, downloads: Sequence[str]) -> str:
    verdicts = Counter(result.verdict for result in found.results)
    outcomes = {result.outcome for result in found.results}
    return (
        _environment()
        .get_template("page.html")
        .render(
            found=found,
            views=_views(found),
            limit=_ROWS_SHOWN,
            compiler=COMPILER_PACKAGE if any(map(found.history.uses_mlir, found.configs)) else "",
            totals=outcomes_by_config(found.results),
            outcomes=[outcome for outcome in Outcome if outcome in outcomes],
            verdicts={verdict: verdicts[verdict] for verdict in Verdict if verdicts[verdict]},
            caveats=_caveats(found),
            models=models_table(found.models),
            blame=blame_table(found.blames),
            nights=nights_table(found.history.nights, found.pass_rates),
            chart=chart(found.history.nights, found.pass_rates),
            downloads=downloads,
            data=explorer_data(found),
            styles=_joined("styles/{}.css", _STYLES),
            scripts=_joined("scripts/{}.js", _SCRIPTS),
        )
    )


def _joined(pattern: str, names: Sequence[str]) -> str:
    assets = resources.files("harness.report") / "assets"
    return "\n".join(assets.joinpath(pattern.format(name)).read_text(encoding="utf-8") for name in names)


def _explore(**filters: object) -> str:
    """A link to the result list with these filters."""
    return f"#results?{urlencode(filters, errors='replace')}"


def _shade(score: Score) -> str:
    if not score.ran:
        return "unknown"
    if not score.failed:
        return "compiled" if score.compiled else "all"
    return "some" if score.passed else "none"


def _caveats(found: Findings) -> dict[str, int]:
    """Passes that prove less than the others."""
    passes = [result for result in found.results if result.outcome == Outcome.PASS]
    numbers = {
        "weak": sum(result.weak for result in passes),
        "rounding": sum(result.by_rounding for result in passes),
        "property-checked": sum(bool(result.property_check) for result in passes),
        "specialised": sum(result.specialised for result in passes),
        "tolerance override": sum(bool(result.tolerance) for result in passes),
    }
    return {flag: number for flag, number in numbers.items() if number}
