"""From a plan to a run's folder. `harness run` and `harness sweep` differ only in their defaults."""

from __future__ import annotations

import argparse
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from harness.cli import INTERRUPTED, options, run_folder
from harness.cli.plan import Plan
from harness.core import text
from harness.core.errors import UsageError
from harness.core.results import RESULTS_FILE, Result, Run, RunInfo, read_run
from harness.report import write_report
from harness.report.conclusion import UNEXPECTED
from harness.report.terminal import print_summary, progress
from harness.runner import Pool, resume
from harness.runner.last_time import LastTime
from harness.runner.settings import available_cores
from harness.xfail import Verdict


def execute(
    args: argparse.Namespace, make_plan: Callable[[], Plan], held: ExitStack | None = None
) -> tuple[Run, Plan]:
    """Runs the plan with the options of `harness run`, and writes its results to `args.out`.

    That folder stays locked until `held` is closed, so that the caller can go on writing there.
    """
    settings = options.settings(args, jobs=args.jobs or available_cores(), out=args.out.absolute())
    # The pool comes first, so that the workers' imports overlap with discovery.
    with ending_like_ctrl_c(), ExitStack() as own, Pool(settings) as pool:
        plan = make_plan()
        plan.narrow(pool)
        info = plan.run_info(args.command_line)
        info.limits = {
            "timeout": settings.timeout,
            "memory": settings.memory_limit,
            "budget": settings.budget(),
        }
        of_cases = resume.case_digests(task.case for task in plan.tasks)
        digests = resume.task_digests(plan.tasks, settings, of_cases)
        # Nothing in the folder is touched before there is a machine that can run the configs.
        pool.check_all(plan.tasks)
        with _on_cluster(args, plan, pool):
            (held or own).enter_context(run_folder.locked(args.out))
            run = Run(args.out, info, _kept_results(args, info, digests))
            _record(plan, run, pool, digests, LastTime(plan.tasks, of_cases))
    return run, plan


def _kept_results(args: argparse.Namespace, info: RunInfo, digests: resume.Digests) -> list[Result]:
    if args.fresh or not (args.resume or args.resume_unfinished) or not (args.out / RESULTS_FILE).is_file():
        return []
    try:
        earlier = read_run(args.out)
    except UsageError as error:
        raise UsageError(f"{error}\nGive --fresh to start over.") from None
    if earlier.info.finished and not args.resume:
        return []
    kept = resume.still_valid(earlier, info, digests, tell)
    if kept:
        info.started = earlier.info.started
        tell(f"Resuming: {len(kept):,} of {text.count(len(digests), 'result')} kept. --fresh starts over.")
    if others := sum((result.case, result.config) not in digests for result in earlier.results):
        tell(f"Left out, as this command does not select them: {text.count(others, 'earlier result')}.")
    return kept


@contextmanager
def _on_cluster(args: argparse.Namespace, plan: Plan, pool: Pool) -> Iterator[None]:
    """With `--scheduler`, the pool's jobs go to the workers of that Dask cluster."""
    if not args.scheduler:
        yield
        return
    from harness.runner.cluster import Cluster

    configs = {task.config for task in plan.tasks} | {pool.settings.reference}
    if own := next((config for config in configs if config and config.backend.programs()), None):
        raise UsageError(f"config {own.name} names a program on this machine, so it cannot use --scheduler")
    with Cluster(
        args.scheduler, pool.settings, tell, jobs=args.jobs, memory_limit=args.memory_limit
    ) as cluster:
        cluster.wait_for_workers()
        pool.machines = cluster.machines
        yield


def _record(plan: Plan, run: Run, pool: Pool, digests: resume.Digests, last: LastTime) -> None:
    done = {(result.case, result.config) for result in run.results}
    tasks = [task for task in plan.tasks if task.key not in done]
    for result in run.results:
        plan.judge(result)  # the lists may have changed since
    writer = run_folder.start_writing(run.folder, run.info, run.results)
    with writer, progress(len(tasks)) as advance, suppress(KeyboardInterrupt):
        for result in pool.run_all(tasks, last):
            result.digest = digests[result.case, result.config]
            plan.judge(result)
            writer.write(result)
            run.results.append(result)
            advance(result)
            if plan.enough(result):
                break
        writer.finish()
    last.update((result for result in run.results if result.case not in plan.drawn), UNEXPECTED)


def conclude(run: Run, plan: Plan, unused: str = "") -> int:
    """Prints the summary, writes the report, and gives the exit status. `unused` tells of idle options."""
    problem = run.info.finished and (run_folder.why_nothing_ran(run.results) or (not plan.shard and unused))
    if plan.shard and not plan.tasks:
        print(f"Shard {plan.shard} has no cases, so nothing was compared.")
    elif not problem:  # another shard may have used them
        print_summary(run, [*plan.notes(run.info), *filter(None, [unused])])
    elif any(result.outcome.failed for result in run.results):
        print_summary(run, plan.notes(run.info))
    if run.results:
        print(f"Report: {write_report([run], run.folder)}")
    if not run.info.finished:
        return INTERRUPTED
    if problem:
        raise UsageError(problem)
    return int(any(Verdict(result.verdict).unexpected for result in run.results))


@contextmanager
def ending_like_ctrl_c() -> Iterator[None]:
    """CI systems cancel a job with SIGTERM."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def tell(line: str) -> None:
    print(text.one_line(line, 1000), file=sys.stderr, flush=True)
