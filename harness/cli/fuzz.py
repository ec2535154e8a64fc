"""Run cases that are drawn from a seed, and reduce each cause of failure that no list knows."""

from __future__ import annotations

import argparse
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness.cases import discover
from harness.cases.generated.source import KINDS, MOST_CASES
from harness.cases.suite import read_suite, suite_folders
from harness.cli import options, run, triage
from harness.cli.execution import conclude, ending_like_ctrl_c, execute, tell
from harness.cli.plan import Plan
from harness.core import text
from harness.core.errors import LoadError, UsageError
from harness.core.results import Outcome, Result, Run, RunWriter
from harness.runner.settings import available_cores
from harness.triage import Budget, Finding, Status
from harness.triage.causes import Causes, Found
from harness.triage.groups import write_index
from harness.triage.issue import title
from harness.xfail import Verdict
from harness.xfail.known import known_causes

SUITE = "fuzz"
_TIMEOUT = 40.0  # the cases are small, and one that hangs the compiler would use up a short budget
_DEFAULT_COUNT = 1500
_CASES_A_SECOND = 12  # more than a worker gets through
_SECONDS_TO_REDUCE = 20  # set aside from the budget for each failure, up to half of it


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("fuzzing").add_argument
    add(
        "--count",
        metavar="N",
        type=options.count,
        help=f"cases (default: {_DEFAULT_COUNT}, or as time allows)",
    )
    add("--budget", metavar="TIME", type=options.duration, help="for running and reducing, such as 90s or 1h")
    add("--op", metavar="OP", action="append", help="only these ONNX ops, and graphs around them")
    add("--kind", metavar="KIND", action="append", help=f"only cases of these kinds: {', '.join(KINDS)}")
    add("--aim", metavar="RUN", type=Path, help="start with what that run's coverage.csv has no case for")
    add("--no-triage", action="store_true", help="group the failures, and reduce none")
    triage.add_search_options(add)
    run.add_arguments(parser, targets=False)
    defaults = {"out": Path("reports/fuzz"), "timeout": _TIMEOUT}
    options.override(parser, defaults, {"timeout": f"for each stage of a case (default: {_TIMEOUT:.0f})"})


def main(args: argparse.Namespace) -> int:
    clock = _Clock(args.budget or math.inf, 0 if args.no_triage else _SECONDS_TO_REDUCE)
    planner: Callable[[], Plan] = partial(_make_plan, args, clock)
    if args.failed_in:
        args, planner = run.for_failures(args)
    else:
        args.set = [*(args.set or ()), *_settings(args)]
    if args.list:
        print("\n".join(f"{task.case.id}[{task.config.name}]" for task in planner().tasks))
        return 0
    with ExitStack() as held:
        done, plan = execute(args, planner, held)
        causes = _find_causes(args, done, plan, clock) if done.info.finished else None
        status = conclude(done, plan)
    _print_counts(done, causes)
    return status


class _Clock:
    def __init__(self, seconds: float, to_reduce: float) -> None:
        self._seconds, self._to_reduce, self._start = seconds, to_reduce, time.monotonic()
        self._signatures: set[tuple[str, str]] = set()
        self._compared = False

    @property
    def left(self) -> float:
        return self._start + self._seconds - time.monotonic()

    def enough(self, result: Result) -> bool:
        """However short the time is, a run goes on until it has a verdict."""
        self._compared |= result.outcome != Outcome.SKIPPED
        if result.outcome.failed:
            self._signatures.add((result.config, result.signature))
        return self._compared and self.left < min(self._to_reduce * len(self._signatures), self._seconds / 2)


def _settings(args: argparse.Namespace) -> list[tuple[str, str]]:
    """For the source. They go into each result's command, so that its case can be drawn again."""
    if args.aim and args.aim.resolve().is_relative_to(args.out.resolve()):
        raise UsageError(f"this run would replace {args.aim}, which it aims by; give it another --out")
    workers = args.jobs or available_cores()
    by_time = args.budget and min(math.ceil(args.budget * workers * _CASES_A_SECOND), MOST_CASES)
    chosen = {
        "count": args.count or by_time or _DEFAULT_COUNT,
        "op": ",".join(args.op or ()),
        "kind": ",".join(args.kind or ()),
        "aim": args.aim and args.aim.absolute(),
    }
    return [(key, str(value)) for key, value in chosen.items() if value]


def _make_plan(args: argparse.Namespace, clock: _Clock) -> Plan:
    # A list of this suite has entries of other seeds, which are not stale.
    [selection] = discover([str(suite_folders()[SUITE])], options.case_options(args))
    plan = run.make_plan(args, [replace(selection, whole=())])
    # All configs of a case run near each other, so that each has had its share when time is up.
    place = {case.id: number for number, case in enumerate(selection.cases)}
    plan.tasks.sort(key=lambda task: place[task.case.id])
    plan.enough = clock.enough
    return plan


def _find_causes(args: argparse.Namespace, done: Run, plan: Plan, clock: _Clock) -> Causes:
    """Also records each failure's cause in the results."""
    tasks = {task.key: task for task in plan.tasks}
    configs = {task.config.name: task.config for task in plan.tasks}
    folders = {name: args.xfail_dir or read_suite(path).xfail_dir for name, path in suite_folders().items()}
    known = {name: known_causes(folders, (name, *config.ancestors)) for name, config in configs.items()}

    def reduce(result: Result, folder: Path) -> Finding | str:
        if args.no_triage or clock.left <= 0:
            return "not reduced" if args.no_triage else "not reduced, as time was up"
        task = tasks[result.case, result.config]
        own = argparse.Namespace(**vars(args) | {"budget": Budget(seconds=clock.left)})
        try:
            finding = triage.reduce(own, task.case, task.config, [], folder, quiet=True)
        except (UsageError, LoadError) as error:
            return str(error)
        if finding.status == Status.INTERRUPTED:
            raise KeyboardInterrupt
        return finding

    causes = Causes(done.folder / "triage", known, reduce)
    failures = [r for r in done.results if r.outcome.failed and Verdict(r.verdict).unexpected]
    try:
        with ending_like_ctrl_c():
            for found in causes.sort(failures):
                tell(f"New cause {found.group.folder.name}: {_describe(found)}")
    except KeyboardInterrupt:
        done.info.finished = False
    for found in causes.found:
        for result in found.members:
            _record(found, result, done.folder)
    finished = done.info.finished
    with RunWriter(done.folder, done.info, done.results) as writer:
        if finished:
            writer.finish()
    if causes.new:
        write_index(done, done.folder / "triage", [found.group for found in causes.new])
    return causes


def _record(found: Found, result: Result, out: Path) -> None:
    if found.known_from:
        result.verdict = Verdict.EXPECTED_FAILURE.value
        result.notes.append(f"The list of {found.known_from} has this cause.")
    elif found.group.finding:
        result.remarks.append(f"Its cause is reduced in {found.group.folder.relative_to(out).as_posix()}.")


def _describe(found: Found) -> str:
    group = found.group
    if group.finding and not group.problem:
        return text.one_line(title(group.finding), 200)
    return text.one_line(
        f"{group.cause} on {group.example.config}, in {group.example.case}: {group.problem}", 300
    )


def _print_counts(done: Run, causes: Causes | None) -> None:
    dropped = {r.case: r.message for r in done.results if r.message.startswith("dropped: ")}
    reasons = Counter(
        text.one_line(message.split("\n")[0].split(": ")[1], 70) for message in dropped.values()
    )
    why = ", ".join(f"{reason} ({number:,})" for reason, number in reasons.most_common(5))
    drawn = text.count(len({result.case for result in done.results}), "case")
    print(f"\n{drawn} drawn, {len(dropped):,} dropped{f': {why}' if why else ''}.")
    if causes is None:
        return
    print(f"{text.count(len(causes.new), 'new cause')}, and {len(causes.found) - len(causes.new):,} known.")
    for found in causes.new:
        where = text.printable(str(found.group.folder)) if found.group.finding else "-"
        print(f"  {where}  {_describe(found)} ({text.count(len(found.members), 'case')})")
