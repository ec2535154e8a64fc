"""Loading the cases of an earlier run again, from the `harness run` command in each result."""

from __future__ import annotations

import argparse
import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from harness.cases import Selection, discover
from harness.cli import options
from harness.core.case import Case
from harness.core.errors import UsageError
from harness.core.options import VARIANTS, CaseOptions
from harness.core.results import Result


def as_it_was_run(
    args: argparse.Namespace, result: Result, add_arguments: Callable[[argparse.ArgumentParser], None]
) -> argparse.Namespace:
    """`args`, filled up with the options that the result was run with. What `args` sets comes on top."""
    parser = argparse.ArgumentParser(exit_on_error=False)
    add_arguments(parser)
    try:
        recorded, _ = parser.parse_known_args(_words(result))
    except argparse.ArgumentError as error:
        raise UsageError(f"the command of {result.case} cannot be read: {error}") from None
    merged = argparse.Namespace(**vars(args))
    for name in options.RERUN_OPTIONS:
        given, earlier = getattr(args, name, None), getattr(recorded, name, None)
        if isinstance(given, list):
            setattr(merged, name, [*(earlier or ()), *given])
        elif given == parser.get_default(name):
            setattr(merged, name, earlier)
    return merged


def rediscover(results: Sequence[Result], chosen: CaseOptions) -> list[Selection]:
    """The cases of these results, under the ids that they had."""
    by_case = {result.case: result for result in results}.values()
    in_suites = [_words(result)[0] for result in by_case if result.suite]
    chosen = replace(chosen, variants=(), sample=None)
    selections = discover(in_suites, chosen) if in_suites else []
    paths: dict[str, list[Selection]] = defaultdict(list)
    for result in (result for result in by_case if not result.suite):
        variants = (result.variant,) if result.variant in VARIANTS else ()
        paths[result.case] += discover(_words(result)[:1], replace(chosen, variants=variants))
    cases = [replace(_named(found[0], case_id), id=case_id) for case_id, found in paths.items()]
    return selections + [replace(found[0], cases=cases) for found in list(paths.values())[:1]]


def _named(selection: Selection, case_id: str) -> Case:
    name = case_id.rpartition("/")[2]
    found = [case for case in selection.cases if case.id.rpartition("/")[2] == name] or selection.cases
    if len(found) != 1:
        raise UsageError(f"{case_id} is no longer one case")
    return found[0]


def _words(result: Result) -> list[str]:
    """The target, and then the options."""
    words = shlex.split(result.rerun or result.reproduce, posix=os.name != "nt")
    if words[:2] != ["harness", "run"] or len(words) < 3:
        raise UsageError(f"the result of {result.case} does not say how it was run")
    return words[2:]
