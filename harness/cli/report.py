"""Write the HTML report and its tables, for one run, its shards, or a history of runs."""

from __future__ import annotations

import argparse
from pathlib import Path

from harness.core.errors import UsageError
from harness.core.files import write_atomically
from harness.core.results import read_runs
from harness.report import write_report
from harness.report.junit import junit_xml
from harness.report.merge import merge
from harness.report.models import model_results, models_table
from harness.report.terminal import Terminal
from harness.report.totals import totals_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", metavar="RUN", type=Path, nargs="+", help="a run's folder, or a folder of runs"
    )
    parser.add_argument(
        "--out", "-o", metavar="DIR", type=Path, help="where to write (default: the last RUN)"
    )
    parser.add_argument("--op-table", metavar="FILE", type=Path, help="also write the Markdown op table here")
    parser.add_argument("--junit", metavar="FILE", type=Path, help="also write every result as JUnit XML")


def main(args: argparse.Namespace) -> int:
    runs = read_runs(args.runs)
    merged = merge(runs)
    results = list(merged.results.values())
    if not results:
        raise UsageError(f"{', '.join(map(str, args.runs))}: there are no results to report on.")
    page = write_report(
        runs, args.out or (args.runs[-1].parent if args.runs[-1].is_file() else args.runs[-1])
    )
    if args.op_table:
        _copy_op_table(page.with_name("ops.md"), args.op_table)
    if args.junit:
        write_atomically(args.junit, junit_xml(results))
    out = Terminal()
    if models := model_results(results, runs):
        out.table(models_table(models), limit=200)
        out.line()
    out.table(totals_table(results))
    out.line()
    for gap in merged.gaps():
        out.line(gap, "yellow")
    out.line(f"Report: {page}")
    return 0


def _copy_op_table(source: Path, destination: Path) -> None:
    if not source.exists():
        raise UsageError(f"{destination} is left as it is: these results hold no op cases.")
    write_atomically(destination, source.read_text(encoding="utf-8"))
