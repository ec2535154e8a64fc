"""Bisection by flag, by release and by pass."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.bisect.search import fewest, first_bad
from harness.bisect.trials import Answer, Trials, ending
from harness.core.backend import Backend
from harness.core.bisection import Bisector
from harness.core.config import Config
from harness.core.errors import UsageError
from harness.core.results import Outcome, Result, Stage, fault_of

_LAST_PHASE = "end"


@dataclass
class Found:
    summary: str  # a sentence
    culprit: list[str] | str | None = None  # None: not found
    details: dict[str, object] = field(default_factory=dict)  # more keys of `bisect.json`
    commands: str = ""  # in the output folder


def bisector_of(config: Config) -> Bisector:
    if (bisector := config.backend.bisector()) is None:
        raise UsageError(f"the config {config.name} has no flags, releases or passes that can be searched")
    return bisector


def by_flag(trials: Trials, good: Config, bad: Config) -> Found:
    bisector = bisector_of(good)
    if good.kind != bad.kind or bad.backend.bisector() is None:
        raise UsageError(f"{good.name} and {bad.name} are different backends, with no flags between them")
    if not (changes := bisector.changes_to(bad.backend)):
        raise UsageError(f"{good.name} and {bad.name} have the same flags, so there is nothing to search")
    if not trials.follow(bad.name, bad.backend):
        return Found(f"It does not fail on {bad.name}.")
    if trials.ask(good.name, good.backend) != Answer.GOOD:
        return Found(f"It does not pass on {good.name} either: {trials.steps[-1].result}.")

    def is_bad(chosen: Sequence[str]) -> bool:
        label = (
            " ".join(chosen)
            if len(chosen) <= 2
            else f"{len(chosen)} changes, from {chosen[0]} to {chosen[-1]}"
        )
        return trials.ask(label, bisector.changed(bad.backend, chosen)) == Answer.BAD

    # A change that stands for others is opened into them, as far as the failure then stays.
    parts = {change: bisector.opened(bad.backend, change) for change in changes}
    depths = range(max(map(len, parts.values())))
    finer = (
        [each for change in changes for each in _at(parts[change], depth) or [change]] for depth in depths
    )
    finest = next((each for each in finer if is_bad(each)), changes)
    culprit = fewest(list(dict.fromkeys(finest)), is_bad)
    opened = [change for change in changes if any(each in culprit for way in parts[change] for each in way)]
    part = f", as {' and '.join(opened)} implies" if opened else ""
    summary = f"It passes on {good.name}, and fails once that has {' and '.join(culprit)}{part}."
    return Found(summary, culprit, {"changes": changes})


def _at(ways: Sequence[list[str]], depth: int) -> list[str]:
    return ways[depth] if depth < len(ways) else []


def by_release(trials: Trials, good: str, bad: str) -> Found:
    bisector = bisector_of(trials.config)
    first, *later = bisector.releases(good, bad)
    if not later:
        raise UsageError(f"--good and --bad are the same release, {first}")
    if not trials.follow(later[-1], bisector.at_release(later[-1])):
        return Found(f"It does not fail with {later[-1]}.")
    if trials.ask(first, bisector.at_release(first)) != Answer.GOOD:
        return Found(f"It does not pass with {first} either: {trials.steps[-1].result}.")

    def ask(index: int) -> Answer:
        try:
            return trials.ask(later[index], bisector.at_release(later[index]))
        except UsageError as error:
            return trials.note(later[index], Answer.SKIP, f"it cannot be installed: {error}")

    found = first_bad(len(later), ask)
    last_good, candidates = [first, *later][found.start], [later[index] for index in found]
    details: dict[str, object] = {"last_good": last_good, "candidates": candidates}
    if len(candidates) > 1:
        summary = f"It passes with {last_good}. The first bad release is one of {', '.join(candidates)}"
        return Found(f"{summary}: all but the last had to be skipped.", None, details)
    return Found(f"It passes with {last_good}, and fails from {candidates[0]} on.", candidates[0], details)


def by_pass(trials: Trials, good: Config | None, artifacts: Path, out: Path, timeout: float) -> Found:
    """Finds the compiler pass or phase at fault. Checks leave their artifacts under `artifacts`."""
    config = trials.config
    bisector, failure = bisector_of(config), trials.follow(config.name, config.backend)
    if failure is None:
        return Found(f"It does not fail on {config.name}.")
    if failure.stage in (Stage.RUN, Stage.COMPARE):
        return _by_phase(trials, bisector, {good.name: good.backend} if good else bisector.finishers())
    if failure.stage != Stage.COMPILE:
        return Found(f"It stops at {failure.stage}, before the compiler's first pass. Try harness triage.")
    if failure.outcome not in (Outcome.ERROR, Outcome.CRASH):
        return Found("It meets a limit, so no pass fails. With --dump-ir, harness run shows how far it gets.")
    trials.checks += 1
    if (found := bisector.failing_pass(artifacts / failure.artifacts, out, timeout)) is None:
        return Found("The compiler fails outside of any pass.")
    doubt = "" if found.shows else " Run alone, the pass does not fail: it depends on the passes before it."
    summary = f"The pass {found.name} fails. {found.file} holds the IR just before it.{doubt}"
    return Found(summary, found.name, {"ir": found.file}, found.command)


def _by_phase(trials: Trials, bisector: Bisector, finishers: Mapping[str, Backend]) -> Found:
    """Finds the first phase with a wrong result, by letting a config that passes compile the rest."""
    for name, finisher in finishers.items():
        if bisector.phases(finisher) and trials.ask(name, finisher) == Answer.GOOD:
            return _first_wrong_phase(trials, bisector, name, finisher)
    tried = f"It does not pass on {' or on '.join(finishers)}" if finishers else "No other target is known"
    return Found(f"{tried}, so no phase can be run apart. Give --good a config that passes, or try triage.")


def _first_wrong_phase(trials: Trials, bisector: Bisector, name: str, finisher: Backend) -> Found:
    phases = [*bisector.phases(finisher), _LAST_PHASE]

    def ask(index: int) -> Answer:
        return trials.ask(
            f"up to {phases[index]}, then {name}", bisector.handing_over(phases[index], finisher)
        )

    found = first_bad(len(phases), ask)
    phase, last_good = phases[found[-1]], phases[found.start - 1] if found.start else None
    where = "by the end of the compile" if phase == _LAST_PHASE else f"after the phase {phase}"
    summary = f"The result is wrong {where}" + (f", and still right after {last_good}" if last_good else "")
    summary += f", when the compile is finished by {name}."
    details: dict[str, object] = {"last_good": last_good, "finished_by": name, "dispatch": None}
    kernels = bisector.phase_with_kernels()
    if kernels not in phases[: found.start]:
        summary += " That is before the dispatches are fixed, so they cannot be compared one by one."
    elif differing := _differing_kernel(trials, bisector.handing_over(kernels, finisher, tracing=True)):
        details["dispatch"] = fault_of(differing).node
        summary += f" The dispatch that goes wrong is {details['dispatch']}: {differing.message}."
    return Found(summary, phase, details)


def _differing_kernel(trials: Trials, tracing: Backend) -> Result | None:
    result = trials.result_on(tracing)
    differs = result.outcome == Outcome.MISMATCH and bool(fault_of(result).node)
    trials.note("each dispatch beside the other's", Answer.BAD if differs else Answer.SKIP, ending(result))
    return result if differs else None
