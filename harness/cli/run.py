"""Run suites, models or case folders on configs, judge them by the XFAIL lists, and write a report."""

from __future__ import annotations

import argparse
import importlib
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.cases import discover
from harness.cli import INTERRUPTED, options
from harness.cli.plan import Plan, keyword_filter
from harness.core.errors import UsageError
from harness.core.results import Outcome, Run, RunWriter
from harness.report import write_report
from harness.report.terminal import print_summary, progress
from harness.runner import Pool, artifacts
from harness.runner.chunks import LongCases
from harness.runner.settings import available_cores
from harness.xfail import Verdict


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("targets", metavar="SUITE|PATH", nargs="*", help="a suite, a case id, a model file or a folder")
    add("-c", "--config", metavar="CONFIG", action="append", help="repeatable, or all (default: the suite's)")
    add("-k", dest="keyword", metavar="EXPR", default="", help="only cases that match, as in pytest")
    add("-n", "--jobs", metavar="JOBS", type=options.jobs, help="workers (default: auto, one a core)")
    add("--out", "-o", metavar="DIR", type=Path, default=options.DEFAULT_OUT, help="default: %(default)s")
    add("--shard", metavar="I/N", type=options.shard, help="only part I of N, counted from 1")
    add("--list", action="store_true", help="print the cases and configs, and run nothing")
    options.add_config_options(add)
    options.add_selection_options(add)
    options.add_input_options(parser.add_argument_group("inputs and tolerances").add_argument)
    running = parser.add_argument_group("running").add_argument
    options.add_limit_options(running)
    options.add_pipeline_options(running)


def main(args: argparse.Namespace) -> int:
    if args.list:
        print("\n".join(f"{task.case.id}[{task.config.name}]" for task in make_plan(args).tasks))
        return 0
    settings = options.settings(args, jobs=args.jobs or available_cores(), out=args.out.absolute())
    # The pool comes first, so that the workers' imports overlap with discovery.
    with ending_like_ctrl_c(), Pool(settings) as pool:
        plan = make_plan(args)
        pool.check_all(plan.tasks)
        run = _execute(plan, pool, args)
    return conclude(run, plan)


def make_plan(args: argparse.Namespace) -> Plan:
    """Raises UsageError if there is nothing to run."""
    plan, keep = options.empty_plan(args), keyword_filter(args.keyword)
    selections = discover(args.targets, options.case_options(args))
    for selection in selections:
        plan.add(selection, keep)
    if not plan.tasks:
        found = sum(len(selection.cases) for selection in selections)
        cause = f"-k {args.keyword!r} matches none of the {found:,} cases" if found else "no cases were found"
        raise UsageError(f"nothing to run: {cause}")
    if args.shard:
        plan.keep_shard(*args.shard)
    return plan


def _execute(plan: Plan, pool: Pool, args: argparse.Namespace) -> Run:
    run, long_cases = Run(args.out, plan.run_info(args.command_line), []), LongCases()
    chunks = long_cases.schedule(plan.tasks, pool.settings.batch, pool.settings.jobs)
    artifacts.clear_earlier_run(args.out)
    # pandas takes about as long to import as one case takes to compile, so the two overlap.
    threading.Thread(target=importlib.import_module, args=("harness.report.output",)).start()
    with RunWriter(run.folder, run.info) as writer, progress(len(plan.tasks)) as advance:
        try:
            for result in pool.run_chunks(chunks):
                plan.judge(result)
                writer.write(result)
                run.results.append(result)
                advance(result)
            writer.finish()
        except KeyboardInterrupt:
            pass
    long_cases.update(run.results)
    return run


def conclude(run: Run, plan: Plan) -> int:
    """Prints the summary, writes the report, and gives the exit status."""
    print_summary(run, plan.notes(run.info))
    if run.results:
        print(f"Report: {write_report([run], run.folder)}")
    if not run.info.finished:
        return INTERRUPTED
    if all(result.outcome == Outcome.SKIPPED for result in run.results) and any(
        task.config.missing() for task in plan.tasks
    ):
        raise UsageError(f"nothing ran: {run.results[0].message}")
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
