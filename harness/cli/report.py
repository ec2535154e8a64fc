"""Write the HTML report and its tables, for one run, its shards, or a history of nights."""

from __future__ import annotations

import argparse
from pathlib import Path

from harness.core.errors import UsageError
from harness.core.files import write_atomically
from harness.core.nights import read_nights
from harness.report.changes import changes_table
from harness.report.junit import junit_xml
from harness.report.models import models_table
from harness.report.terminal import Terminal
from harness.report.totals import totals_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs", metavar="RUN", type=Path, nargs="+", help="a run's folder, or a folder of shards or of nights"
    )
    add("--out", "-o", metavar="DIR", type=Path, help="where to write (default: the last RUN)")
    add("--op-table", metavar="FILE", type=Path, help="also write the Markdown op table here")
    add("--junit", metavar="FILE", type=Path, help="also write every result as JUnit XML")


def main(args: argparse.Namespace) -> int:
    # Imported here, so that --help does not wait for Jinja.
    from harness.report.findings import Findings
    from harness.report.output import write_files

    last = args.runs[-1]
    found = Findings(
        read_nights(args.runs, brief=True), args.out or (last.parent if last.is_file() else last)
    )
    if args.junit and (found.results or found.gaps):
        write_atomically(args.junit, junit_xml(list(found.latest.results.values()), found.gaps))
    if not found.results:
        named = ", ".join(map(str, args.runs))
        raise UsageError(" ".join([f"{named}: there are no results to report on.", *found.gaps]))
    page = write_files(found)
    if args.op_table:
        _copy_op_table(page.with_name("ops.md"), args.op_table)
    out = Terminal()
    if found.models:
        out.table(models_table(found.models), limit=200)
        out.line()
    out.table(totals_table(found.results))
    out.line()
    if found.several_nights:
        news = {
            key: found.changes[key] for group in found.change_sections["Last night"] for key in group.keys
        }
        if news:
            out.table(changes_table(news, found.history).only("case", "config", "change", "now"), limit=20)
            out.line()
        out.line(" ".join([found.changes_sentence(), *found.arrivals.values()]), "bold")
    out.line(found.compared_sentence)
    for note in found.notes:
        out.line(note, "yellow")
    out.line(f"Report: {page}")
    return 0


def _copy_op_table(source: Path, destination: Path) -> None:
    if not source.exists():
        raise UsageError(f"{destination} is left as it is: these results hold no op cases.")
    write_atomically(destination, source.read_text(encoding="utf-8"))
