"""Reports of runs: the terminal summary, the HTML page, tables and diffs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from harness.core.errors import UsageError
from harness.core.nights import as_nights
from harness.core.results import Run

__all__ = ["write_report"]


def write_report(runs: Sequence[Run], out: Path) -> Path:
    """Writes `index.html` and the tables into `out`, and returns the page. `runs` come oldest first."""
    # Imported here, so that the terminal summary and the diff do not wait for pandas.
    from harness.report.findings import Findings
    from harness.report.output import write_files

    if not runs:
        raise UsageError("there is no run to report on")
    return write_files(Findings(as_nights(runs), Path(out)))
