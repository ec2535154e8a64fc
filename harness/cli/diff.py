"""Show what changed between two runs. Exits 1 on a regression."""

from __future__ import annotations

import argparse
from pathlib import Path

from harness.core import text
from harness.core.errors import UsageError
from harness.core.files import write_atomically
from harness.core.results import read_runs
from harness.report.diff import SLOWDOWN_RATIO, Diff, diff_runs
from harness.report.merge import Merged, merge
from harness.report.terminal import Terminal

_ROWS_SHOWN = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", type=Path, help="a run's folder, or a folder of its shards")
    parser.add_argument("new", metavar="NEW", type=Path, help="the same, for the later run")
    parser.add_argument(
        "--slowdown",
        metavar="RATIO",
        type=float,
        default=SLOWDOWN_RATIO,
        help="list timings that grew by this factor or more (default: %(default)s)",
    )
    parser.add_argument("--all", action="store_true", help=f"show more than {_ROWS_SHOWN} rows of each kind")
    parser.add_argument("--markdown", metavar="FILE", type=Path, help="also write the tables as Markdown")


def main(args: argparse.Namespace) -> int:
    if not args.slowdown > 1:
        raise UsageError(f"--slowdown takes a ratio above 1, not {args.slowdown}")
    old, new = _read(args.old), _read(args.new)
    diff = diff_runs(old, new, args.slowdown)
    notes = [*old.gaps(), *new.gaps()]
    if not diff.compared:
        notes.append("The runs have no case and config in common.")
    limit = None if args.all else _ROWS_SHOWN
    if args.markdown:
        write_atomically(args.markdown, _as_markdown(diff, notes, limit))
    out = Terminal()
    for table in diff.tables():
        out.line(f"{table.title} ({len(table.rows):,})", "bold")
        out.table(table, limit)
        out.line()
    if limit and any(len(table.rows) > limit for table in diff.tables()):
        notes.append("--all shows every row.")
    for note in notes:
        out.line(note, "yellow")
    out.line(diff.summary(), "bold red" if diff.regressions else "bold green")
    return 1 if diff.regressions else 0


def _read(folder: Path) -> Merged:
    merged = merge(read_runs([folder]))
    if not merged.results:
        raise UsageError(f"{folder} holds no results to compare.")
    return merged


def _as_markdown(diff: Diff, notes: list[str], limit: int | None) -> str:
    paragraphs = [f"{text.markdown(line)}\n" for line in (diff.summary(), *notes)]
    tables = [f"## {table.title}\n\n{table.as_markdown(limit)}" for table in diff.tables()]
    return "\n".join(["# What changed\n", *paragraphs, *tables])
