"""Outputs that miss a computed reference: is it rounding, a choice the spec leaves open, or the reference?"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
import numpy as np

from harness.core.case import Data, Model, Reference, Tolerance
from harness.core.compare import WRONG_VALUES, compare
from harness.core.noise import Finding, Verdict, Yardstick, signal_of
from harness.core.rounding import CHOICE, SHORTCUT, STEPS, Rounding, WideFunction
from harness.core.text import one_line

_DRAWS = 8
_LEAST_DRAWS = 3  # before an error that is far beyond the noise is called a fault
_FAR_BEYOND = 100
_MOST_ELEMENTS = 300_000  # computed in a model that a second reference is asked about; those are slow


@dataclass
class Answer:
    findings: dict[int, Finding] = field(default_factory=dict)  # by output, but for the plainly wrong
    chosen: list[int] = field(default_factory=list)  # outputs that are right by another choice
    unanswered: str = ""  # why the model has no float64 run
    elements: int = 0  # that the model computes, if it has

    @property
    def excused(self) -> set[int]:
        """The outputs that miss the tolerance and show no fault."""
        return {*self.chosen, *self.findings} - {*self.having(Verdict.FAULT)}

    def having(self, verdict: Verdict) -> list[int]:
        return [index for index, finding in self.findings.items() if finding.verdict == verdict]


@dataclass(frozen=True)
class Question:
    """About one data set, on which outputs and reference agree in count, shape and dtype."""

    inputs: Sequence[Data]
    actual: Sequence[Data]
    expected: Sequence[Data]
    tolerance: Tolerance | None
    only_rounding: bool = False  # the reference is the user's choice, so float64 does not overrule it
    restart_clock: Callable[[], None] = lambda: None  # each run of the model gets a stage's time

    def ask(self, load: Callable[[], Model]) -> Answer:
        answer = Answer()
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                if wide := load().widened():
                    self._measure(wide, answer)
        except Exception as error:  # whatever stops the question leaves the mismatch as it is
            return Answer(unanswered=one_line(f"{type(error).__name__}: {error}", 300))
        return answer

    def _measure(self, wide: WideFunction, answer: Answer) -> None:
        self.restart_clock()
        exactly = Rounding(0, self.actual)
        exact, sticks, sound = wide(self.inputs, exactly), {}, []
        answer.elements = exactly.elements
        for index, (got, want, (centre, marks)) in enumerate(
            zip(self.actual, self.expected, exact, strict=True)
        ):
            comparison = compare([got], [want], self.tolerance)
            if not comparison.ok and CHOICE in marks and isinstance(want, np.ndarray):
                want = np.asarray(centre).astype(want.dtype)
                comparison = compare([got], [want], self.tolerance)
                answer.chosen += [index] * comparison.ok
            if comparison.ok:
                sound.append(signal_of(want))
            elif comparison.signature == WRONG_VALUES:
                with suppress(ValueError):
                    sticks[index] = Yardstick(got, want, centre, self.tolerance)
        # More draws only widen the allowance, so an output that has passed needs no more of them.
        for draw in range(1, _DRAWS + 1):
            if not sticks or (draw > _LEAST_DRAWS and all(_is_hopeless(answer.findings[i]) for i in sticks)):
                break
            self.restart_clock()
            drawn = wide(self.inputs, Rounding(draw, self.actual))
            beside = float(np.median([size for size in sound if size] or 0))
            for index, stick in list(sticks.items()):
                with suppress(ValueError):
                    stick.add(*drawn[index])
                found = stick.judge(beside=beside, only_rounding=self.only_rounding)
                answer.findings[index] = _of_output(found, index)
                if found.verdict == Verdict.ROUNDING:
                    sound.append(found.noise.signal)
                    del sticks[index]
        faults = (index for index in answer.having(Verdict.FAULT) if SHORTCUT in exact[index].marks)
        self._allow_shortcuts(wide, {index: sticks[index] for index in faults}, answer)

    def _allow_shortcuts(self, wide: WideFunction, sticks: dict[int, Yardstick], answer: Answer) -> None:
        """An error that a shortcut explains is no fault. Nor is it a pass: a fault could hide in it."""
        for draw in range(1, _LEAST_DRAWS + 1) if sticks else ():
            self.restart_clock()
            drawn = wide(self.inputs, Rounding(draw, self.actual, shortcuts=True))
            for index, stick in sticks.items():
                with suppress(ValueError):
                    stick.add(drawn[index].data, drawn[index].marks | {STEPS})
                if (found := stick.judge(beside=0, only_rounding=True)).verdict != Verdict.FAULT:
                    answer.findings[index] = _of_output(Finding(Verdict.INCONCLUSIVE, found.noise), index)

    def other_opinion(self, references: Sequence[Reference], answer: Answer) -> tuple[str, list[Data]] | None:
        """The name and the outputs of the first of these references that runs."""
        given = sum(getattr(value, "size", 0) for value in (*self.inputs, *self.expected))
        for reference in references if max(given, answer.elements) <= _MOST_ELEMENTS else ():
            self.restart_clock()
            with suppress(Exception):  # each engine has exception types of its own
                return reference.name, list(reference.run(self.inputs))
        return None


def _of_output(finding: Finding, index: int) -> Finding:
    return finding._replace(noise=msgspec.structs.replace(finding.noise, output=index))


def _is_hopeless(finding: Finding) -> bool:
    noise = finding.noise
    return finding.verdict == Verdict.FAULT and 0 < _FAR_BEYOND * noise.reference_error < noise.error
