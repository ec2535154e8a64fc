"""Run suites, models or case folders on configs, judge them by the XFAIL lists, and write a report."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from harness import cli
from harness.cases import Selection, discover
from harness.cli import options, rerun, run_folder
from harness.cli.execution import conclude, execute
from harness.cli.plan import Plan, keyword_filter
from harness.core.errors import UsageError
from harness.core.nights import read_runs
from harness.core.options import ORIGINAL, VARIANTS
from harness.core.results import Outcome, Result
from harness.runner import Pool
from harness.runner.settings import available_cores


def add_arguments(parser: argparse.ArgumentParser, *, targets: bool = True) -> None:
    add = parser.add_argument
    if targets:
        add("targets", metavar="SUITE|PATH", nargs="*", help="a suite, a case id, a model file or a folder")
    else:
        parser.set_defaults(targets=[])
    add("-c", "--config", metavar="CONFIG", action="append", help="repeatable, or all (default: the suite's)")
    add("-k", dest="keyword", metavar="EXPR", default="", help="only cases that match, as in pytest")
    add("--shard", metavar="I/N", type=options.shard, help="only part I of N, counted from 1")
    add(
        "--failed-in",
        metavar="RUN",
        type=Path,
        help="only the cases and configs that did not pass in that run",
    )
    add("--list", action="store_true", help="print the cases and configs, and run nothing")
    add("--triage", action="store_true", help="then reduce one case for each cause of failure")
    options.add_config_options(add)
    options.add_selection_options(add)
    options.add_input_options(parser.add_argument_group("inputs and tolerances").add_argument)
    options.add_engine_options(parser)


def main(args: argparse.Namespace) -> int:
    typed = args
    planner: Callable[[], Plan] = partial(make_plan, args)
    if args.failed_in:
        args, planner = for_failures(args)
    if args.list:
        with Pool(options.settings(args, jobs=args.jobs or available_cores())) as pool:
            (plan := planner()).narrow(pool)
        print("\n".join(f"{task.case.id}[{task.config.name}]" for task in plan.tasks))
        return 0
    with ExitStack() as held:
        run, plan = execute(args, planner, held)
        plan.remarks += run_folder.idle_options(typed, run.results)
        status = conclude(run, plan, run_folder.unused_options(typed, run.results))
        # Triage that finds nothing to reduce does not change what the run found.
        wants_triage = args.triage and run.info.finished and any(each.outcome.failed for each in run.results)
        if wants_triage and cli.main(["triage", str(args.out.absolute())]) == cli.INTERRUPTED:
            return cli.INTERRUPTED
    return status


def make_plan(
    args: argparse.Namespace, selections: list[Selection] | None = None, only: set[str] | None = None
) -> Plan:
    """`only` holds texts of the form "<case id>[<config>]". Raises UsageError if there is nothing to run."""
    plan, matches = options.empty_plan(args), keyword_filter(args.keyword)
    selections = discover(args.targets, options.case_options(args)) if selections is None else selections
    for selection in selections:
        plan.add(selection, lambda text: matches(text) and (only is None or text in only))
    if not plan.tasks:
        cause = _why_empty(args, selections)
        raise UsageError(
            f"nothing to run: {cause if only is None else f'none of these failed in {args.failed_in}'}"
        )
    plan.smoke, plan.part = args.smoke, args.shard
    return plan


def _why_empty(args: argparse.Namespace, selections: list[Selection]) -> str:
    if not (found := sum(len(selection.cases) for selection in selections)):
        return (
            f"no case has the variant {' or '.join(args.variant)}" if args.variant else "no cases were found"
        )
    if args.keyword:
        return f"-k {args.keyword!r} matches none of the {found:,} cases"
    return f"{args.reference} would be compared with itself; give -c another config"


def for_failures(args: argparse.Namespace) -> tuple[argparse.Namespace, Callable[[], Plan]]:
    """The options of the run that `--failed-in` names, under those given now, and a way to its failures."""
    runs = read_runs([args.failed_in])
    latest = {(result.case, result.config): result for run in runs for result in run.results}
    failures: list[Result] = [result for result in latest.values() if result.outcome != Outcome.PASS]
    if not failures:
        raise UsageError(f"nothing to run: no case failed in {args.failed_in}")
    args = rerun.as_it_was_run(args, failures[0], add_arguments)
    args.config = args.config or list(dict.fromkeys(result.config for result in failures))
    args.variant = args.variant or list(
        dict.fromkeys(r.variant if r.variant in VARIANTS else ORIGINAL for r in failures)
    )
    lists = {suite: Path(folder) for run in runs for suite, folder in run.info.xfail_dirs.items()}

    def plan() -> Plan:
        chosen = options.case_options(args)
        selections = discover(args.targets, chosen) if args.targets else rerun.rediscover(failures, chosen)
        selections = [
            replace(each, xfail_dir=lists[each.suite])
            if each.suite in lists and lists[each.suite].is_dir()
            else each
            for each in selections
        ]
        return make_plan(args, selections, {f"{result.case}[{result.config}]" for result in failures})

    return args, plan
