"""Reports of runs: the terminal summary, the HTML page, tables and diffs."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from harness.core.errors import UsageError
from harness.core.files import reporting_os_errors
from harness.core.nights import as_nights
from harness.core.results import Run
from harness.report.links import COPIES

__all__ = ["write_report"]

REPORT_FILES = (
    *(
        "index.html",
        "report.md",
        "results.csv",
        "totals.csv",
        "causes.csv",
        "ops.md",
        "ops.csv",
        "coverage.csv",
    ),
    *("models.md", "models.csv", "models.junit.xml", "blockers.csv", "history.csv", "changes.csv"),
)


def write_report(runs: Sequence[Run], out: Path) -> Path:
    """Writes `index.html` and the tables into `out`, and returns the page. `runs` come oldest first."""
    # Imported here, so that the terminal summary and the diff do not wait for Jinja.
    from harness.report.findings import Findings
    from harness.report.output import write_files

    if not runs:
        raise UsageError("there is no run to report on")
    return write_files(Findings(as_nights(runs), Path(out)))


def remove_report(out: Path) -> None:
    """Removes what `write_report` may have written in `out`."""
    for name in REPORT_FILES:
        with reporting_os_errors(out / name, "remove"):
            (out / name).unlink(missing_ok=True)
    shutil.rmtree(out / COPIES, ignore_errors=True)
