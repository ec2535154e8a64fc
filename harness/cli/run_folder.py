"""Taking a run's folder for oneself, and the checks by which a finished run may still be no proof."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from harness.cli import options
from harness.core import text
from harness.core.errors import UsageError
from harness.core.files import reporting_os_errors
from harness.core.results import RESULTS_FILE, Outcome, Result, RunInfo, RunWriter, Stage
from harness.report import remove_report
from harness.runner import artifacts
from harness.xfail import Verdict

_LOCK_FILE = ".harness.lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Locks a run's folder, or raises UsageError. The system frees the lock however this process ends."""
    lock = FileLock(folder / _LOCK_FILE, blocking=False)
    with reporting_os_errors(folder, "write to"):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise UsageError(
                f"{folder} is in use by another run. Wait for that one, or give this one another --out."
            ) from None
    try:
        yield
    finally:
        lock.release()


def start_writing(folder: Path, info: RunInfo, kept: Sequence[Result] = ()) -> RunWriter:
    """Replaces the earlier run. Its report goes first, or it would stand for a run that is cut short."""
    if (folder / RESULTS_FILE).exists():
        remove_report(folder)
    writer = RunWriter(folder, info, kept)
    artifacts.clear_earlier_run(folder, kept)
    return writer


def why_nothing_ran(results: Sequence[Result]) -> str:
    if not results or any(result.outcome != Outcome.SKIPPED for result in results):
        return ""
    reasons = list(dict.fromkeys(text.one_line(result.message, 300) for result in results))
    more = f" (and {text.count(len(reasons) - 1, 'other reason')})" if len(reasons) > 1 else ""
    return f"nothing ran: {reasons[0]}{more}. Every case was skipped."


def idle_options(args: argparse.Namespace, results: Sequence[Result]) -> list[str]:
    """Remarks on the options for MLIR modules, in a run that has none."""
    used = {word for result in results for word in result.options_used}
    given = [word for word, value in (("--entry", args.entry), ("--parameters", args.parameters)) if value]
    return [f"{word} has no effect: it is for MLIR files." for word in given if results and word not in used]


def unused_options(args: argparse.Namespace, results: Sequence[Result]) -> str:
    """Names each `--input` and `--dim` that no case took. The result then says nothing about it."""
    given = options.case_options(args)
    words = [*(f"--input {name}" for name in given.inputs), *(f"--dim {name}" for name in given.dims)]
    used = {word for result in results for word in result.options_used}
    if not (results and (unused := [word for word in words if word not in used])):
        return ""
    for result in results:  # a case that cannot be read might have, and it fails the run as it is
        unread = result.stage == Stage.LOAD and result.outcome.failed and Verdict(result.verdict).unexpected
        if unread and "--input" not in result.message and "--dim" not in result.message:
            return ""
    return f"no case used {' or '.join(unused)}: none has an input or a symbolic dimension of that name"
