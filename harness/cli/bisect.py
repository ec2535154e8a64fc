"""Find what breaks a case: the flags between two configs, an IREE release, a compiler pass or a commit."""

from __future__ import annotations

import argparse
import json
import re
import tempfile
from pathlib import Path

from harness.backends.config import configs_for
from harness.bisect import hunts, record
from harness.bisect.trials import Answer, Trials, ending, judge
from harness.cases import discover
from harness.cli import options
from harness.cli.execution import ending_like_ctrl_c, tell
from harness.core import text
from harness.core.case import Case
from harness.core.config import Config
from harness.core.errors import UsageError
from harness.core.files import read_text, reporting_os_errors, write_atomically
from harness.core.results import Result, read_run
from harness.core.schema import validate
from harness.runner import Pool

DEFAULT_OUT = Path("reports/bisect")
_RELEASE = re.compile(r"v?\d+\.\d+[\w.]*")
_FOR_GIT = {Answer.GOOD: 0, Answer.BAD: 1, Answer.SKIP: 125}
_STOP_GIT = 128  # with any lower status, `git bisect run` would go on and take the commit for bad


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="CASE", help="a model file, a case folder or a case id")
    add("--good", metavar="A", help="a config on which the case passes, or an IREE release number")
    add("--bad", metavar="B", help="a config on which it fails, or an IREE release number")
    add("-c", "--config", metavar="CONFIG", help="the config to try releases, passes or a commit with")
    add(
        "--same-as",
        metavar="RUN",
        type=Path,
        help="for `git bisect run`: exit 1 on the failure in this run or triage, 0 on a pass, else 125",
    )
    add("--out", "-o", metavar="DIR", type=Path, default=DEFAULT_OUT, help="default: %(default)s")
    options.add_config_options(add)
    options.add_input_options(parser.add_argument_group("inputs and tolerances").add_argument)
    options.add_limit_options(parser.add_argument_group("running").add_argument)


def main(args: argparse.Namespace) -> int:
    with ending_like_ctrl_c():
        return _one_commit(args) if args.same_as else _search(args)


def _search(args: argparse.Namespace) -> int:
    by, (case, rules) = _kind_of_search(args), _case(args)
    config = _config(args, args.bad if by == "flag" else args.config, rules)
    good = _config(args, args.good, rules) if args.good and by != "release" else None
    with reporting_os_errors(args.out, "write"):
        args.out.mkdir(parents=True, exist_ok=True)
        for earlier in (record.RECORD, record.REPORT):
            (args.out / earlier).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(prefix="harness-bisect-", ignore_cleanup_errors=True) as scratch:
        # A cached answer would be that of a compiler which may have been rebuilt since.
        settings = options.settings(args, cache=False, out=Path(scratch) if by == "pass" else None)
        with Pool(settings) as pool:
            trials = Trials(case, config, pool.run, tell)
            if by == "release":
                found = hunts.by_release(trials, args.good, args.bad)
            elif good and by == "flag":
                found = hunts.by_flag(trials, good, config)
            else:
                found = hunts.by_pass(trials, good, Path(scratch), args.out, settings.timeout)
    record.write_record(args.out, found, trials, {"by": by, "good": args.good, "bad": args.bad})
    write_atomically(args.out / record.REPORT, report := record.report(found, trials))
    print(text.printable(f"{report}\nFiles: {args.out}"))
    return int(found.culprit is None)


def _kind_of_search(args: argparse.Namespace) -> str:
    known = configs_for((), options.config_files(args))[0]
    releases = [bool(_RELEASE.fullmatch(end)) and end not in known for end in (args.good, args.bad) if end]
    if releases == [True, True] and args.config:
        return "release"
    if releases == [False, False] and not args.config:
        return "flag"
    if args.config and not args.bad and not any(releases):
        return "pass"
    raise UsageError(
        "give two configs as --good and --bad; or two release numbers as those, with -c CONFIG; "
        "or -c CONFIG alone, to find the pass"
    )


def _case(args: argparse.Namespace) -> tuple[Case, list[str]]:
    """The one case that the command names, and the rule files of its suite."""
    selections = discover([args.target], options.case_options(args))
    cases = [case for selection in selections for case in selection.cases]
    if len(cases) != 1:
        raise UsageError(f"{args.target} holds {len(cases):,} cases; name one of them")
    return cases[0], selections[0].rules


def _config(args: argparse.Namespace, name: str, rules: list[str]) -> Config:
    config = options.one_config(args, name).with_rules(rules)
    if reason := config.missing():
        raise UsageError(f"{config.name}: {reason}")
    return config


def _one_commit(args: argparse.Namespace) -> int:
    try:
        if args.good or args.bad or not args.config:
            raise UsageError("--same-as goes with -c CONFIG, and with neither --good nor --bad")
        case, rules = _case(args)
        failure = _recorded_failure(args.same_as, case, args.config)
        config, settings = _config(args, args.config, rules), options.settings(args, cache=False)
    except UsageError as error:
        tell(f"harness: error: {error}")
        return _STOP_GIT
    try:
        with Pool(settings) as pool:
            result = pool.run(case, config)
        answer, seen = judge(result, failure), ending(result)
    except UsageError as error:  # as when this commit lacks one of the flags
        answer, seen = Answer.SKIP, str(error)
    print(text.one_line(f"{answer}: {seen}", 400))
    return _FOR_GIT[answer]


def _recorded_failure(path: Path, case: Case, config: str) -> Result:
    files = [path, path / record.RECORD, path / "triage.json"]
    if file := next((file for file in files if file.suffix == ".json" and file.is_file()), None):
        try:
            results = [validate(json.loads(read_text(file)), Result, file, ignore_unknown=True)]
        except ValueError as error:
            raise UsageError(f"{file}: not JSON: {error}") from None
    else:
        name = case.id.rpartition("/")[2]
        ran = read_run(path).results
        results = [r for r in ran if r.case == case.id] or [
            r for r in ran if r.case.rpartition("/")[2] == name
        ]
    failures = [result for result in results if result.outcome.failed]
    failures = [result for result in failures if result.config == config] or failures
    if len({ending(result) for result in failures}) != 1:
        raise UsageError(f"{path} holds {'several failures' if failures else 'no failure'} of {case.id}")
    return failures[0]
