"""Run models largest first within a memory budget, here or on a Dask cluster. A killed sweep resumes."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from harness import cli
from harness.cli import options
from harness.cli import run as run_command
from harness.cli.plan import Plan
from harness.core import text
from harness.core.errors import UsageError
from harness.core.results import Run, RunWriter
from harness.report.terminal import progress
from harness.runner import Pool, Settings, artifacts
from harness.runner.cluster import Cluster
from harness.runner.jobs import make_jobs
from harness.runner.machines import USABLE_SHARE, Machine, ThisMachine
from harness.runner.resume import Checkpoint
from harness.runner.schedule import Schedule
from harness.runner.settings import available_cores, total_memory

Machines: TypeAlias = Callable[[], Sequence[Machine]]

_HELP = {
    "targets": "a suite, a case id, a model file or a folder (default: models)",
    "timeout": "for each stage of a case (default: 1800)",
    "memory_limit": "for one case, such as 800M or 4G (default: the budget)",
    "time_inference": argparse.SUPPRESS,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run_command.add_arguments(parser)
    parser.set_defaults(out=Path("reports/sweep"), timeout=1800.0, time_inference=True)
    for action in parser._actions:
        action.help = _HELP.get(action.dest, action.help)
    add = parser.add_argument_group("sweeping").add_argument
    add(
        "--memory-budget",
        metavar="SIZE",
        type=options.size,
        help="for all cases that run at once on a machine, such as 12G (default: 80%% of its memory)",
    )
    add("--fresh", action="store_true", help="start over, and do not resume an unfinished sweep in --out")
    add("--triage", action="store_true", help="then reduce one case for each cause of failure")
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")


def main(args: argparse.Namespace) -> int:
    args.targets = args.targets or ["models"]
    if args.list:
        return run_command.main(args)
    settings = options.settings(args, jobs=args.jobs or available_cores(), out=args.out.absolute())
    with run_command.ending_like_ctrl_c():
        plan = run_command.make_plan(args)
        run = Run(args.out, plan.run_info(args.command_line), [])
        limits = [args.timeout, args.memory_budget, args.memory_limit]
        checkpoint = Checkpoint(args.out, plan.tasks, limits)
        run.results = [] if args.fresh else checkpoint.still_valid(_tell)
        for result in run.results:
            plan.judge(result)  # the lists may have changed since
        # Nothing in the folder is touched before there is a machine that can run the configs.
        with _machines(args, plan, settings) as machines:
            checkpoint.begin(run.info, run.results)
            _execute(plan, run, machines, settings)
    status = run_command.conclude(run, plan)
    if args.triage and run.info.finished and any(result.outcome.failed for result in run.results):
        # Triage that finds nothing to reduce does not change what the sweep found.
        return (
            cli.INTERRUPTED if cli.main(["triage", str(args.out.absolute())]) == cli.INTERRUPTED else status
        )
    return status


@contextmanager
def _machines(args: argparse.Namespace, plan: Plan, settings: Settings) -> Iterator[Machines]:
    if args.scheduler and (own := next((t.config for t in plan.tasks if t.config.compiler), None)):
        raise UsageError(f"config {own.name} names a compiler on this machine, so it cannot use --scheduler")
    with Pool(settings) as pool:
        pool.check_all(plan.tasks)
        if not args.scheduler:
            here = ThisMachine(
                pool, args.memory_budget or int(total_memory() * USABLE_SHARE), args.memory_limit
            )
            yield lambda: [here]
            return
    with Cluster(
        args.scheduler,
        settings,
        _tell,
        jobs=args.jobs,
        budget=args.memory_budget,
        memory_limit=args.memory_limit,
    ) as cluster:
        cluster.wait_for_workers()
        yield cluster.machines


def _execute(plan: Plan, run: Run, machines: Machines, settings: Settings) -> None:
    done = {(result.case, result.config) for result in run.results}
    tasks = [task for task in plan.tasks if (task.case.id, task.config.name) not in done]
    if done:
        _tell(
            f"Resuming: {len(done):,} of {text.count(len(plan.tasks), 'result')} kept. --fresh starts over."
        )
    else:
        artifacts.clear_earlier_run(run.folder)
    with (
        RunWriter(run.folder, run.info, resume=True) as writer,
        progress(len(tasks)) as advance,
        suppress(KeyboardInterrupt),
    ):
        jobs = make_jobs(tasks, settings.batch, max(1, sum(machine.slots for machine in machines())))
        for result in Schedule(machines, settings.rerun_options).run(jobs):
            plan.judge(result)
            writer.write(result)
            run.results.append(result)
            advance(result)
        writer.finish()


def _tell(line: str) -> None:
    print(text.one_line(line, 1000), file=sys.stderr, flush=True)
