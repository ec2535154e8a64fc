"""Reduce a failing model to the ops that its failure needs, or one model for each cause in a finished run."""

from __future__ import annotations

import argparse
import math
import os
import sys
import tempfile
from pathlib import Path

from harness.backends.config import configs_for
from harness.cases import discover
from harness.cli import INTERRUPTED, options, rerun, run_folder
from harness.cli.execution import ending_like_ctrl_c
from harness.core import text
from harness.core.case import Case
from harness.core.config import Config
from harness.core.errors import LoadError, UsageError
from harness.core.isolation import within_timeout
from harness.core.results import RESULTS_FILE, read_run
from harness.report import write_report
from harness.runner import Pool
from harness.runner.portable import Portable
from harness.triage import Budget, Finding, Options, Status, triage
from harness.triage.checks import DEFAULT_CHECKS, bug_of
from harness.triage.groups import Group, failure_groups, write_index
from harness.triage.issue import summary, title

DEFAULT_OUT = Path("reports/triage")
PEERS = ("native-cpu", "upstream-cpu", "native-cpu-o3", "native-vmvx", "native-jit")
_EXIT = {Status.REDUCED: 0, Status.OUT_OF_BUDGET: 0, Status.INTERRUPTED: INTERRUPTED}
_CASE_OPTIONS = ("--input", "--dim", "--set", "--seed", "--rtol", "--atol", "--entry", "--parameters")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="MODEL|RUN", help="a model file, a case folder, a case id, or a run's folder")
    add("-c", "--config", metavar="CONFIG", action="append", help="default: the first on which it fails")
    add("--out", "-o", metavar="DIR", type=Path, help=f"default: {DEFAULT_OUT}, or RUN/triage")
    add(
        "--budget",
        metavar="N|TIME",
        type=_budget,
        default=Budget(),
        help=f"for each model: a number of checks, or a time such as 90s or 10m (default: {DEFAULT_CHECKS})",
    )
    add_search_options(add)
    options.add_config_options(add)
    options.add_input_options(parser.add_argument_group("inputs and tolerances").add_argument)
    options.add_limit_options(parser.add_argument_group("running").add_argument)


def add_search_options(add: options.Add) -> None:
    add("--tries", metavar="N", type=options.count, default=1, help="for a failure that comes only sometimes")
    add(
        "--blame-on",
        metavar="CONFIG",
        action="append",
        help=f"run the reduced case on these, or on none (default: {', '.join(PEERS)})",
    )


def main(args: argparse.Namespace) -> int:
    target = Path(args.target)
    with ending_like_ctrl_c():
        if os.path.isfile(target / RESULTS_FILE) or target.name == RESULTS_FILE:
            return _triage_run(args)
        return _triage_model(args)


def _triage_model(args: argparse.Namespace) -> int:
    selections = discover([args.target], options.case_options(args))
    case = _only([case for selection in selections for case in selection.cases], args.target)
    out = args.out or DEFAULT_OUT
    for config in _configs(args, args.config or selections[0].default_configs, selections[0].rules):
        finding = reduce(args, case, config, selections[0].rules, out)
        print(summary(finding))
        if finding.status != Status.PASSES:
            print(f"\nFiles: {text.printable(str(out))}")
            break
    return _EXIT.get(finding.status, 1)


def _only(cases: list[Case], target: str) -> Case:
    if len(cases) != 1:
        raise UsageError(f"{target} holds {len(cases):,} cases; name one, or run them and triage that run")
    return cases[0]


def _configs(args: argparse.Namespace, words: list[str], rules: list[str]) -> list[Config]:
    names = [name for word in words for name in word.split(",")]
    known, chosen = configs_for(names, options.config_files(args))
    reference = options.one_config(args, args.reference).name if args.reference else ""
    if chosen == [reference] and words == args.config:
        raise UsageError(f"{reference} would be compared with itself; give -c another config")
    return [
        known[name].with_rules([*rules, *options.rule_specs(args)]) for name in chosen if name != reference
    ]


def reduce(
    args: argparse.Namespace, case: Case, config: Config, rules: list[str], out: Path, *, quiet: bool = False
) -> Finding:
    peers = _configs(args, [name for name in args.blame_on or PEERS if name != "none"], rules)
    with tempfile.TemporaryDirectory(prefix="harness-triage-", ignore_cleanup_errors=True) as scratch:
        # A cached answer would hide a failure that comes only sometimes, and a retry would go uncounted.
        settings = options.settings(args, cache=False, confirm=False, keep=True, out=Path(scratch))
        again = [word for word in settings.rerun_options if word.partition("=")[0] not in _CASE_OPTIONS]
        with run_folder.locked(out), Pool(settings) as pool, within_timeout(settings.timeout):
            again = Portable(settings, out).with_copies(config, again)
            progress = (lambda line: None) if quiet else _progress
            chosen = Options(args.budget, args.tries, peers, Path(scratch), again, progress)
            return triage(case, config, out, pool.evaluate, chosen)


def _progress(line: str) -> None:
    print(text.one_line(line, 200), file=sys.stderr, flush=True)


def _triage_run(args: argparse.Namespace) -> int:
    run = read_run(args.target)
    out = args.out or run.folder / "triage"
    names = [name for word in args.config or () for name in word.split(",")]
    ran = {result.config for result in run.results}
    others = _configs(args, [name for name in names if name not in ran], [])
    groups = failure_groups(run, out, [*names, *(config.name for config in others)])
    if not groups:
        print(f"{run.folder} has no failure of an importer or a compiler: nothing to reduce.")
        return 1
    try:
        for number, group in enumerate(groups, 1):
            _progress(f"cause {number} of {len(groups)}: {group.cause}, in {group.example.case}")
            _triage_group(args, group)
            write_index(run, out, groups)
            if group.finding and group.finding.status == Status.INTERRUPTED:
                return INTERRUPTED
    finally:
        if out.resolve() == (run.folder / "triage").resolve():  # where the report looks
            print(f"Report: {write_report([run], run.folder)}")
    return int(any(not g.finding or g.problem or g.finding.status not in _EXIT for g in groups))


def _triage_group(args: argparse.Namespace, group: Group) -> None:
    try:
        own = rerun.as_it_was_run(args, group.example, add_arguments)
        [selection] = rerun.rediscover([group.example], options.case_options(own))
        case, rules = _only(selection.cases, group.example.case), selection.rules
        [config] = _configs(own, [group.example.config], rules)
        group.finding = finding = reduce(own, case, config, rules, group.folder)
    except (UsageError, LoadError) as error:
        group.problem = str(error)
    else:
        if bug_of(finding.result) != bug_of(group.example):
            now = bug_of(finding.result) if finding.result.outcome.failed else finding.result.outcome
            group.problem = f"{case.id} now gives {now}"
    outcome = group.problem or f"{finding.status}: {title(finding)}"
    print(text.one_line(f"{group.folder}: {outcome}"), flush=True)


def _budget(word: str) -> Budget:
    try:
        return Budget(options.count(word)) if word.isdecimal() else Budget(math.inf, options.duration(word))
    except argparse.ArgumentTypeError:
        message = f"expected a number of checks, or a time such as 90s, not '{word}'"
        raise argparse.ArgumentTypeError(message) from None
