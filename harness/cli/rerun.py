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
    """Merges `args` with the options that a result was run with. Where both set one, `args` wins."""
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
    paths: dict[tuple[str, ...], list[Result]] = defaultdict(list)
    for result in (result for result in by_case if not result.suite):
        paths[(result.variant,) if result.variant in VARIANTS else ()].append(result)
    found, cases = [], []
    for variants, group in paths.items():
        varied, targets = replace(chosen, variants=variants), [_words(result)[0] for result in group]
        found += discover(targets, varied)
        by_target: dict[str, list[Case]] = defaultdict(list)
        for case in found[-1].cases:
            by_target[case.target].append(case)
        for result, target in zip(group, targets, strict=True):
            # A Python file that could not be read was one case, and its cases now have targets of their own.
            held = by_target[target] or discover([target], varied)[0].cases
            cases.append(replace(_named(held, result.case), id=result.case))
    return selections + [replace(first, cases=cases) for first in found[:1]]


def _named(cases: list[Case], case_id: str) -> Case:
    name = case_id.rpartition("/")[2]
    found = [case for case in cases if case.id.rpartition("/")[2] == name] or cases
    if len(found) != 1:
        raise UsageError(f"{case_id} is no longer one case")
    return found[0]


def _words(result: Result) -> list[str]:
    """The arguments of the `harness run` command that a result records."""
    words = shlex.split(result.rerun or result.reproduce, posix=os.name != "nt")
    if words[:2] != ["harness", "run"] or len(words) < 3:
        raise UsageError(f"the result of {result.case} does not say how it was run")
    return words[2:]
