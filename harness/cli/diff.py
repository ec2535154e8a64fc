"""Show what changed between two runs, nights or configs. Exits 1 on a regression or an incomplete run."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from harness.core import text
from harness.core.errors import UsageError
from harness.core.files import write_atomically
from harness.core.night import Night
from harness.core.nights import read_last_night, read_nights
from harness.report.diff import SLOWDOWN_RATIO, Diff, diff_results
from harness.report.history import History, version_changes, versions_of
from harness.report.terminal import Terminal

_ROWS_SHOWN = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("old", metavar="OLD", type=Path, help="a run's folder, a folder of its shards, or a folder of nights")
    add("new", metavar="NEW", type=Path, nargs="?", help="the later one (default: the last night in OLD)")
    add(
        "-c",
        "--config",
        metavar="CONFIG",
        action="append",
        default=[],
        help="only this config; given twice, compares the first config with the second",
    )
    add(
        "--slowdown",
        metavar="RATIO",
        type=float,
        default=SLOWDOWN_RATIO,
        help="list timings that grew by this factor or more (default: %(default)s)",
    )
    add("--all", action="store_true", help=f"show more than {_ROWS_SHOWN} rows of each kind")
    add("--markdown", metavar="FILE", type=Path, help="also write the tables as Markdown")


def main(args: argparse.Namespace) -> int:
    if not args.slowdown > 1:
        raise UsageError(f"--slowdown takes a ratio above 1, not {args.slowdown}")
    if len(args.config) > 2 or len(set(args.config)) < len(args.config):
        raise UsageError(
            f"-c takes one config, or two different ones to compare, not {', '.join(args.config)}"
        )
    old, new, old_is_whole = _read_sides(args.old, args.new, two_configs=len(args.config) == 2)
    # A shard that is named may be compared with the same shard, without the others.
    named = {run.folder for run in old.runs + new.runs} <= {args.old, args.new}
    one_shard = named and len({run.info.shard for run in old.runs + new.runs}) == 1
    old_gaps, new_gaps = (list(side.gaps(other_shards=not one_shard)) for side in (old, new))
    names = [side.name if old.name != new.name else str(side.folder) for side in (old, new)]
    if args.config:
        first, second = args.config[0], args.config[-1]
        old, new = _one_config(old, first, second), _one_config(new, second, second)
        names = [f"{first} in {names[0]}", f"{second} in {names[1]}"]
    diff = diff_results(old.results, new.results, args.slowdown)
    if not diff.compared:
        raise UsageError(f"nothing to compare between {names[0]} and {names[1]}: {_why_nothing(old, new)}")
    diff.toolchain = version_changes(versions_of(old), versions_of(new))
    if new_gaps:
        diff.not_run, diff.removed = diff.removed, []
    incomplete = bool(new_gaps or (old_gaps and not old_is_whole))
    notes = list(dict.fromkeys([*old_gaps, *new_gaps]))
    if incomplete:
        notes.append("The comparison is incomplete, and may hide a regression.")
    if names[0] == names[1]:
        notes.append("Both sides are the same run.")
    _show(args, diff, f"From {names[0]} to {names[1]}.", notes, failed=bool(diff.regressions or incomplete))
    return int(bool(diff.regressions or incomplete))


def _read_sides(old_path: Path, new_path: Path | None, *, two_configs: bool) -> tuple[Night, Night, bool]:
    """The old and the new night to compare, and whether the old one's gaps could all be filled.

    In a folder of nights the new one is the last, and the old one is the night before it, with results from
    earlier nights where it lacks some.
    """
    new = read_last_night(new_path or old_path)
    if not new.results:
        raise UsageError(" ".join([f"{new.folder} holds no results to compare.", *new.gaps()]))
    same_folder = new_path is None or new_path.resolve() == old_path.resolve()
    if two_configs and same_folder:
        return new, new, False
    nights, newer = read_nights([old_path], brief=True), _run_folders(new)
    history = History(takewhile(lambda night: newer.isdisjoint(_run_folders(night)), nights))
    if not history.nights:
        if new_path and same_folder:
            return new, new, False
        raise UsageError(
            f"{old_path} has no night before {new.name} to compare it with. "
            "Give two runs, or two configs with -c A -c B."
        )
    if not history.results:
        raise UsageError(" ".join([f"{old_path} holds no results to compare.", *history.latest.gaps()]))
    return replace(history.latest, results=history.results), new, any(not n.gaps for n in history.nights)


def _run_folders(night: Night) -> set[Path]:
    return {run.folder.resolve() for run in night.runs}


def _one_config(night: Night, config: str, paired_as: str) -> Night:
    results = {(case, paired_as): result for (case, own), result in night.results.items() if own == config}
    if not results:
        known = ", ".join(sorted({own for _, own in night.results}))
        raise UsageError(f"{night.folder} has no results on config {config}. It has {known}.")
    return replace(night, results=results)


def _why_nothing(old: Night, new: Night) -> str:
    if old.results.keys() & new.results.keys():
        return "every case that they have in common was skipped on one side or both."
    ours, theirs = (sorted({config for _, config in side.results}) for side in (old, new))
    if set(ours).isdisjoint(theirs):
        return (
            f"they have no config in common ({', '.join(ours)} and {', '.join(theirs)}). "
            f"To compare two configs, add -c {ours[0]} -c {theirs[0]}."
        )
    return f"they have no case in common (the first are {min(old.results)[0]} and {min(new.results)[0]})."


def _show(args: argparse.Namespace, diff: Diff, sides: str, notes: Sequence[str], *, failed: bool) -> None:
    limit = None if args.all else _ROWS_SHOWN
    tables = diff.tables()
    if args.markdown:
        paragraphs = [f"{text.markdown(line)}\n" for line in (sides, diff.summary(), *notes)]
        sections = [f"## {table.title}\n\n{table.as_markdown(limit)}" for table in tables]
        write_atomically(args.markdown, "\n".join(["# What changed\n", *paragraphs, *sections]))
    out = Terminal()
    for table in tables:
        out.line(f"{table.title} ({len(table.rows):,})", "bold")
        out.table(table, limit)
        out.line()
    if limit and any(len(table.rows) > limit for table in tables):
        out.line("--all shows every row.", "yellow")
    out.line(sides)
    for note in notes:
        out.line(note, "yellow")
    out.line(diff.summary(), "bold red" if failed else "bold green")
