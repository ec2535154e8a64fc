"""Whether a case's outputs are right. Nothing else can make a pass."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Callable, Sequence
from itertools import dropwhile

import msgspec
import numpy as np

from harness.core.case import Case, Data, Subject
from harness.core.compare import Comparison, compare, wrong_elements
from harness.core.difference import describe
from harness.core.failure import Failure, Kind, Outcome, Stage
from harness.core.measures import Difference, Noise
from harness.core.noise import Verdict
from harness.core.results import Result
from harness.core.second_question import Answer, Question

OPEN_CHOICE = "the right elements are selected, in an order that the spec leaves open"


class Judge:
    """Records what it finds in `result`. It keeps no hold on the subject, whose model may be large."""

    def __init__(
        self,
        case: Case,
        subject: Subject,
        result: Result,
        engine: str = "",
        *,
        by_config: bool = False,
        restart_clock: Callable[[], None] = lambda: None,
    ) -> None:
        """`engine` is what the backend runs on. `by_config`: another config gives the expected outputs."""
        self._case, self._by_config, self._restart_clock = case, by_config, restart_clock
        self._tolerance, self._property = case.tolerance or subject.tolerance, subject.property_check
        self._result, self._several = result, len(subject.data_sets) > 1
        # Stored outputs and a tolerance with a reason are the author's word.
        doubt = not (self._property or (self._tolerance and self._tolerance.reason))
        stored_first = subject.is_ir and all(data.expected is not None for data in subject.data_sets)
        computed = (by_config and not stored_first) or case.outputs_computed
        self._open_to_doubt = [doubt and (computed or data.expected is None) for data in subject.data_sets]
        independent = (each.name for each in subject.references if not (engine and each.engine == engine))
        # The later references of IR have too much in common with the compiler to be a second opinion.
        self._references = [] if computed or subject.is_ir else list(independent)
        self._reloaded: Subject | None = None
        self._asked: tuple[bytes, Answer] | None = None  # a failure in a batch comes again alone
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
        self.excused: list[int] = []  # outputs of the last data set that miss the tolerance and are no fault
        self._result.property_check = self._property.name if self._property else ""
        self._result.max_error = self._result.noise = self._result.difference = None

    def check(self, number: int, inputs: Sequence[Data], actual: list[Data], expected: list[Data]) -> None:
        """Judges data set `number`. Raises Failure."""
        comparison = compare(actual, expected, self._tolerance, values=self.compares_values)
        if comparison.max_error is not None:
            self._result.max_error = max(comparison.max_error, self._result.max_error or 0.0)
        self._which, self.excused = f"data set {number}: " if self._several else "", []
        try:
            if not comparison.ok:
                question = Question(
                    inputs, actual, expected, self._tolerance, self._by_config, self._restart_clock
                )
                self._explain(question, comparison, self._open_to_doubt[number])
        except Failure:
            self._reloaded = None
            raise
        if number == len(self._open_to_doubt) - 1:
            self._reloaded = None
        if self._property and (wrong := self._property.check(inputs, actual, expected)):
            reason = f"property fails: {self._property.name}"
            raise Failure(reason, self._which + wrong, Outcome.MISMATCH, kind=Kind.PROPERTY)
        self._weak.append(comparison.weak)

    def _explain(self, question: Question, comparison: Comparison, open_to_doubt: bool) -> None:
        """Returns only if every output that missed the tolerance has been found right."""
        answer = self._answer(question) if open_to_doubt and comparison.failures else Answer()
        doubtful, disputed = answer.having(Verdict.INCONCLUSIVE), answer.having(Verdict.DISPUTED)
        self.excused = sorted(answer.excused.difference(disputed if self._by_config else ()))
        wrong = {index: each for index, each in comparison.failures.items() if index not in self.excused}
        if wrong or not comparison.failures:
            self._result.noise = None
            remark = self._second_opinion(question, answer, list(wrong)) if open_to_doubt else ""
            raise self._mismatch(question, comparison, wrong, answer, remark)
        if disputed:
            noise = answer.findings[disputed[0]].noise
            raise self._disagreement("the model in float64", comparison.failures[noise.output].message)
        if doubtful:
            self._result.noise = noise = answer.findings[doubtful[0]].noise
            message = (
                f"{self._which}{comparison.failures[noise.output].message}\n"
                f"inconclusive: rounding alone moves this output enough to hide a wrong op ({noise}). "
                "Give inputs on which the model is stable, stored outputs, or a tolerance."
            )
            raise Failure(
                "inconclusive: rounding noise would hide a wrong op", message, stage=Stage.REFERENCE
            )
        if answer.chosen:
            self._result.property_check = OPEN_CHOICE
        noises = [self._result.noise, *(answer.findings[i].noise for i in answer.having(Verdict.ROUNDING))]
        self._result.noise = max(filter(None, noises), key=_closeness, default=None)

    def _subject(self) -> Subject:
        self._reloaded = self._reloaded or self._case.load()
        return self._reloaded

    def _answer(self, question: Question) -> Answer:
        key = hashlib.sha256(pickle.dumps((self._which, question.actual))).digest()
        if self._asked is None or self._asked[0] != key:
            self._asked = key, question.ask(lambda: self._subject().model)
        return self._asked[1]

    def _second_opinion(self, question: Question, answer: Answer, wrong: list[int]) -> str:
        """What to add to a mismatch. Raises Failure if another reference agrees with the compiled model."""
        later = list(dropwhile(self._result.reference.__ne__, self._references))[1:]
        others = [each for each in self._subject().references if each.name in later] if later else []
        if not (opinion := question.other_opinion(others, answer)):
            return ""
        name, theirs = opinion

        def agree(one: Sequence[Data], other: Sequence[Data]) -> Comparison:
            only = [
                [x if not wrong or i in wrong else None for i, x in enumerate(each)] for each in (one, other)
            ]
            return compare(only[0], only[1], self._tolerance)

        if (between := agree(theirs, question.expected)).ok:
            return f"{name} agrees with {self._result.reference}"
        if agree(question.actual, theirs).ok:
            raise self._disagreement(name, between.message)
        return f"{name} agrees with neither {self._result.reference} nor the compiled model"

    def _disagreement(self, other: str, details: str) -> Failure:
        reason = f"the references disagree: {self._result.reference} and {other}"
        message = f"{self._which}{reason}, with which the compiled model agrees\n{details}"
        return Failure(reason, message, stage=Stage.REFERENCE)

    def _mismatch(
        self, question: Question, whole: Comparison, wrong: dict[int, Comparison], answer: Answer, remark: str
    ) -> Failure:
        lines = [each.message for each in wrong.values()] or [whole.message]
        if wrong and (difference := self._difference(question, min(wrong), answer)):
            self._result.difference = difference
            lines.insert(1, str(difference))
        if answer.having(Verdict.DISPUTED):
            lines.append(
                f"the model in float64 agrees with this config, and not with {self._result.reference}"
            )
        if answer.unanswered:
            lines.append(
                f"rounding is not ruled out, as the model does not run in float64: {answer.unanswered}"
            )
        signature = next(iter(wrong.values()), whole).signature
        message = self._which + "\n".join(filter(None, [*lines, remark]))
        return Failure(signature, message, Outcome.MISMATCH, kind=Kind.OUTPUTS)

    def _difference(self, question: Question, index: int, answer: Answer) -> Difference | None:
        got, want = question.actual[index], question.expected[index]
        if not isinstance(want, np.ndarray) or want.dtype.kind in "OSUT":
            return None
        got, finding = np.asarray(got), answer.findings.get(index)
        wrong = wrong_elements(got, want, self._tolerance)
        if finding is None or finding.unexplained is None:
            return describe(index, got, want, wrong)
        # Rounding puts elements of its own out of tolerance, which would blur the fault's pattern.
        beyond = wrong & finding.unexplained.reshape(want.shape)
        found = describe(index, got, want, beyond if beyond.any() else wrong)
        return msgspec.structs.replace(
            found, noise=finding.noise if finding.verdict == Verdict.FAULT else None
        )


def _closeness(noise: Noise) -> float:
    """Of several passes by rounding, a result shows the one that came nearest to failing."""
    return noise.error / noise.reference_error if noise.reference_error else 0.0
