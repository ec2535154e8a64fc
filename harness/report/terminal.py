"""The progress bar and the summary of a run. Users' text is printed as `Text`, never as markup."""

from __future__ import annotations

import shlex
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from harness.core import text
from harness.core.results import Cause, Outcome, Result, Run, group_by_cause
from harness.report.conclusion import UNEXPECTED, as_expected, compared, compared_sentence
from harness.report.models import model_results, models_table
from harness.report.table import Table
from harness.report.totals import totals_table
from harness.xfail import Verdict

_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 30
_ANNOUNCED_FROM = 2  # results; the summary follows a single one at once
_MOST_ANNOUNCED = 50
_GROUPS_SHOWN = 8
_CASES_SHOWN = 5
_EXPLAINED_IN_FULL = 4  # up to this many failures each get their message and command
_MESSAGE_LINES = 25
_OUTCOME_STYLES = {Outcome.PASS: "green", Outcome.COMPILED: "cyan", Outcome.SKIPPED: "dim"}


class Terminal:
    """Standard output. In a log or a pipe, lines keep their length."""

    def __init__(self) -> None:
        self._console = Console(highlight=False, markup=False, emoji=False)
        if not self._console.is_terminal:
            self._console.width = sys.maxsize

    def line(self, line: str = "", style: str = "") -> None:
        self._console.print(self._text(line, style), soft_wrap=True)

    def heading(self, line: str, style: str = "") -> None:
        self.line()
        self.line(line, f"bold {style}")

    def table(self, table: Table, limit: int | None = None) -> None:
        """Prints a table without breaking a cell. On a narrow screen, the first column becomes headings."""
        body = [
            [
                self._text(text.one_line(cell), _style(value))
                for value, cell in zip(values, cells, strict=True)
            ]
            for values, cells in zip(table.rows, table.shown(limit), strict=False)
        ]
        titles = [text.one_line(column.title) for column in table.columns]
        head = [[self._text(title, "dim") for title in titles]]
        stacked = sum(width + 2 for width in _widths(head + body)) - 2 > self._console.width
        if stacked:
            head = [[self._text(title.rpartition(" ")[part], "dim") for title in titles] for part in (0, 2)]
            head = [row for row in head if any(row)]
        widths = _widths(head + body)
        heading = None
        for number, row in enumerate(head + body):
            if stacked and number >= len(head) and row[0].plain != heading:
                heading = row[0].plain
                self.line(heading, "bold")
            for cell, column, width in zip(row, table.columns, widths, strict=True):
                cell.align("right" if column.number else "left", width)
            line = Text(" ").join([Text(), *row[1:]]) if stacked else Text("  ").join(row)
            line.rstrip()
            self._console.print(line, soft_wrap=True)
        self.more(len(table.rows) - len(body))

    def more(self, left_out: int, indent: str = "") -> None:
        if left_out > 0:
            self.line(f"{indent}and {left_out:,} more", "dim")

    def _text(self, line: str, style: str = "") -> Text:
        encoding = self._console.encoding
        return Text(text.printable(line).encode(encoding, "backslashreplace").decode(encoding), style)


def _style(value: object) -> str:
    return _OUTCOME_STYLES.get(value, "red") if isinstance(value, Outcome) else ""


def _widths(rows: Sequence[Sequence[Text]]) -> list[int]:
    return [max(cell.cell_len for cell in column) for column in zip(*rows, strict=True)]


@contextmanager
def progress(total: int) -> Iterator[Callable[[Result], None]]:
    """Yields `advance(result)`. Shows a bar on a terminal's standard error, and else a line now and then.

    The first unexpected results are printed there as they arrive.
    """
    console = Console(stderr=True)
    tally: Counter[str] = Counter()
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    # No refresh thread: a worker forked while it held the console's lock would hang on its first write.
    bar = Progress(
        *columns,
        console=console,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task("", total=total)
    live = console.is_interactive
    shown = time.monotonic()

    def advance(result: Result) -> None:
        nonlocal shown
        tally[
            "failed" if result.outcome.failed else "passed" if result.outcome == "pass" else result.outcome
        ] += 1
        if result.verdict in UNEXPECTED:
            tally["unexpected"] += 1
            if total >= _ANNOUNCED_FROM and tally["unexpected"] <= _MOST_ANNOUNCED:
                cause = f": {text.one_line(str(Cause.of(result)), 200)}" if result.outcome.failed else ""
                line = text.printable(f"{result.verdict} {_name(result)}{cause}")
                console.print(Text(line, "red"), soft_wrap=True)
        if time.monotonic() - shown < (_REDRAW_SECONDS if live else _LOG_SECONDS):
            return
        shown = time.monotonic()
        done = tally.total() - tally["unexpected"]
        words = ("passed", "compiled", "failed", "skipped", "unexpected")
        status = ", ".join(f"{tally[word]} {word}" for word in words if tally[word])
        if live:
            bar.update(task, completed=done, description=status, refresh=True)
        else:
            print(f"{done}/{total}: {status}", file=sys.stderr, flush=True)

    if live:
        with bar:
            yield advance
    else:
        yield advance


def print_summary(run: Run, notes: Sequence[str] = ()) -> None:
    """What differs from the lists, the totals and `notes`, with the conclusion last, where the eye lands."""
    out = Terminal()
    results = sorted(run.results, key=lambda result: (result.case, result.config))
    by_verdict: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        by_verdict[result.verdict].append(result)
    unexpected = [result for result in results if result.verdict in UNEXPECTED]
    in_full = sum(result.outcome.failed for result in unexpected) <= _EXPLAINED_IN_FULL
    for verdict in Verdict:
        if by_verdict[verdict] and (verdict.unexpected or verdict == Verdict.CHANGED_SIGNATURE):
            _print_verdict(out, run, verdict, by_verdict[verdict], in_full=in_full and verdict.unexpected)
    if len(results) <= _EXPLAINED_IN_FULL and (known := by_verdict[Verdict.EXPECTED_FAILURE]):
        _print_verdict(out, run, Verdict.EXPECTED_FAILURE, known, in_full=True)
    if models := model_results(results, [run]):
        out.line()
        out.table(models_table(models), limit=200)
    out.line()
    out.table(totals_table(results))
    out.line()
    for note in (*_caveats(results), *notes):
        out.line(note, "yellow")
    _print_conclusion(out, run, unexpected)


def _print_verdict(
    out: Terminal, run: Run, verdict: Verdict, results: list[Result], *, in_full: bool
) -> None:
    out.heading(f"{verdict.label} ({len(results):,})", "red" if verdict.unexpected else "yellow")
    if verdict == Verdict.UNEXPECTED_PASS:
        _print_cases(out, results, indent="  ", limit=2 * _CASES_SHOWN)
    elif in_full:
        for result in results:
            _print_failure(out, run, result)
    else:
        groups = group_by_cause(results)
        for cause, group in list(groups.items())[:_GROUPS_SHOWN]:
            out.line(f"  {len(group):,} x {text.one_line(str(cause), 200)}")
            _print_cases(out, group, indent="      ", limit=_CASES_SHOWN if len(groups) <= 4 else 2)
        if len(groups) > _GROUPS_SHOWN:
            out.line(f"  and {text.count(len(groups) - _GROUPS_SHOWN, 'more cause')}", "dim")


def _print_cases(out: Terminal, results: list[Result], *, indent: str, limit: int) -> None:
    for result in results[:limit]:
        listed = f"  listed as {text.one_line(result.expected, 120)}" if result.expected else ""
        out.line(f"{indent}{_name(result)}{listed}")
    out.more(len(results) - limit, indent)


def _print_failure(out: Terminal, run: Run, result: Result) -> None:
    out.line(f"  {_name(result)}  {text.one_line(str(Cause.of(result)), 200)}", "bold")
    if result.expected:
        out.line(f"    listed as {text.one_line(result.expected, 200)}")
    for note in (*result.notes, *result.links):
        out.line(f"    note: {text.one_line(note, 500)}", "yellow")
    lines = result.message.splitlines()
    for line in lines[:_MESSAGE_LINES]:
        out.line(f"    {line[:500]}")
    out.more(len(lines) - _MESSAGE_LINES, "    ")
    if result.reproduce:
        out.line(f"    in {run.folder}:", "dim")
    for line in result.reproduce.splitlines():
        out.line(f"    {line}", "cyan")


def _name(result: Result) -> str:
    return text.one_line(f"{result.case} [{result.config}]")


def _caveats(results: Sequence[Result]) -> Iterator[str]:
    """What the totals alone would hide."""
    reasons = (r.message.partition("\n")[0] for r in results if r.outcome == Outcome.SKIPPED)
    skips = Counter(text.one_line(reason, 200) for reason in reasons)
    for reason, number in skips.most_common(3):
        yield f"{number:,} skipped: {reason}"
    only_compiled = (f"only compiled: {r.message}" for r in results if r.outcome == Outcome.COMPILED)
    for notes in (only_compiled, (note for result in results for note in result.notes)):
        for note, number in Counter(notes).most_common(3):
            yield f"{text.count(number, 'result')}, {text.one_line(note, 300)}"
    if weak := sum(result.weak and result.outcome == Outcome.PASS for result in results):
        yield f"{text.count(weak, 'weak pass', 'weak passes')}: the outputs are all equal or all NaN."
    if rounded := sum(result.by_rounding for result in results):
        passes = text.count(rounded, "pass", "passes")
        yield f"{passes} by rounding: outside the tolerance, but within the reference's own noise."
    if specialised := sum(result.specialised for result in results):
        yield f"{specialised:,} specialised: compiled for each data set's shapes, as a rank is open."


def _print_conclusion(out: Terminal, run: Run, unexpected: Sequence[Result]) -> None:
    total = text.count(len(run.results), "result")
    out.line(compared_sentence(run.results), "" if compared(run.results) else "yellow")
    if not run.info.finished:
        out.line(f"The run stopped early, after {total}.", "bold yellow")
    if unexpected:
        verdicts = Counter(result.verdict for result in unexpected)
        labels = ", ".join(
            f"{verdict.label} {verdicts[verdict]:,}" for verdict in Verdict if verdicts[verdict]
        )
        out.line(f"{len(unexpected):,} of {total} unexpected: {labels}.", "bold red")
        if all(result.suite or "" in run.info.xfail_dirs for result in unexpected):
            out.line(f"To accept them: harness xfail update {shlex.quote(str(run.folder))}")
    elif as_expected(run.results, complete=run.info.finished):
        out.line(f"{total}, all as expected.", "bold green" if compared(run.results) else "bold yellow")
