"""Whether a case's outputs are right. Nothing else can make a pass."""

from __future__ import annotations

from collections.abc import Sequence

from harness.core.case import Case, Data, Subject
from harness.core.compare import compare
from harness.core.failure import Failure, Kind, Outcome
from harness.core.results import Result


class Judge:
    """Records what it finds in `result`. It keeps no hold on the subject, whose model may be large."""

    def __init__(self, case: Case, subject: Subject, result: Result) -> None:
        self._tolerance, self._property = case.tolerance or subject.tolerance, subject.property_check
        self._result, self._several = result, len(subject.data_sets) > 1
        result.property_check = self._property.name if self._property else ""
        result.tolerance = str(self._tolerance) if self._tolerance and self._tolerance.reason else ""
        self.start_over()

    @property
    def compares_values(self) -> bool:
        return self._property is None

    @property
    def weak(self) -> bool:
        """Whether every data set so far matched on outputs that say little."""
        return all(self._weak)

    def start_over(self) -> None:
        """Forgets what an earlier compile of the case gave."""
        self._weak: list[bool] = []
        self._result.max_error = None

    def check(self, number: int, inputs: Sequence[Data], actual: list[Data], expected: list[Data]) -> None:
        """Judges data set `number`. Raises Failure."""
        comparison = compare(actual, expected, self._tolerance, values=self.compares_values)
        if comparison.max_error is not None:
            self._result.max_error = max(comparison.max_error, self._result.max_error or 0.0)
        which = f"data set {number}: " if self._several else ""
        if not comparison.ok:
            raise Failure(
                comparison.signature, which + comparison.message, Outcome.MISMATCH, kind=Kind.OUTPUTS
            )
        if self._property and (wrong := self._property.check(inputs, actual, expected)):
            reason = f"property fails: {self._property.name}"
            raise Failure(reason, which + wrong, Outcome.MISMATCH, kind=Kind.PROPERTY)
        self._weak.append(comparison.weak)
