"""Regenerate the XFAIL lists from a run."""

from __future__ import annotations

import argparse
from pathlib import Path

from harness.core import text
from harness.core.errors import UsageError
from harness.core.files import write_atomically
from harness.core.nights import read_nights
from harness.core.results import Run
from harness.xfail.update import ListUpdate, plan_updates


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    summary = "make the lists agree with a run, touching only the cases that ran"
    update = actions.add_parser("update", help=summary, description=summary)
    update.add_argument("runs", metavar="RUN", type=Path, nargs="+", help="a run's output folder")
    update.add_argument(
        "--xfail-dir", metavar="DIR", type=Path, help="the folder of lists (default: the one the run used)"
    )
    update.add_argument(
        "--architecture-only",
        action="store_true",
        help="record what differs as entries that hold only on the run's architecture",
    )
    update.add_argument(
        "--prune", action="store_true", help="also remove entries of cases that are not in the run"
    )
    update.add_argument(
        "--check", action="store_true", help="write nothing, and exit 1 if a list would change"
    )


def main(args: argparse.Namespace) -> int:
    nights = list(read_nights(args.runs))
    runs = [run for night in nights for run in night.runs]
    for run in runs:
        if args.prune and not run.info.finished:
            raise UsageError(f"{run.folder} stopped early, so --prune would remove cases that still exist.")
    if args.prune and (gap := next(nights[-1].gaps(), None)):
        raise UsageError(f"{gap} So --prune would remove cases that still exist.")
    updates = plan_updates(
        runs,
        lambda run, suite: args.xfail_dir or _default_folder(run, suite),
        architecture_only=args.architecture_only,
        prune=args.prune,
    )
    if not updates:
        print("No case ran, so the lists stay as they are.")
    changed = False
    for update in updates:
        content = update.new_text()
        changed |= content is not None
        if content is not None and not args.check:
            write_atomically(update.path, content)
        _print_update(update, changed=content is not None, written=not args.check)
    return int(changed and args.check)


def _default_folder(run: Run, suite: str) -> Path:
    """The folder that the run used or, for a run from another machine, the suite's own."""
    folder = Path(run.info.xfail_dirs[suite]) if run.info.xfail_dirs.get(suite) else None
    if folder is None or not folder.parent.is_dir():
        folder = _suite_folder(suite)
    if folder is None:
        what = f"suite {suite!r} has" if suite else "cases given as paths have"
        raise UsageError(f"{run.folder}: {what} no folder of lists. Name one with --xfail-dir DIR.")
    if folder.resolve().is_relative_to(Path(__file__).resolve().parents[1]):
        raise UsageError(
            f"the lists of {suite} are the installed package's, and read-only. "
            f"Copy {folder} to a folder of your own, and name that with --xfail-dir DIR."
        )
    return folder


def _suite_folder(suite: str) -> Path | None:
    from harness.cases.suite import read_suite, suite_folders

    folder = suite_folders().get(suite)
    return read_suite(folder).xfail_dir if folder else None


def _print_update(update: ListUpdate, *, changed: bool, written: bool) -> None:
    counts = [
        f"{update.counts[kind]:,} {kind}" for kind in ("added", "changed", "removed") if update.counts[kind]
    ]
    state = "unchanged" if not changed else "written" if written else "out of date"
    entries = text.count(sum(len(group.cases) for group in update.xfails.groups), "entry", "entries")
    groups = text.count(len(update.xfails.groups), "group")
    print(text.printable(f"{update.path}: {', '.join([state, *counts])}; {entries} in {groups}"))
    for note in update.notes:
        print(f"  {text.one_line(note)}")
