"""Trying one case on variations of a config, and telling the failure that is followed from any other."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from harness.core.backend import Backend
from harness.core.case import Case
from harness.core.config import Config
from harness.core.errors import UsageError
from harness.core.results import Cause, Outcome, Result, Stage, fault_of


class Answer(StrEnum):
    GOOD = "good"
    BAD = "bad"
    SKIP = "skip"  # it cannot tell, as when the case fails in another way first


def judge(result: Result, failure: Result) -> Answer:
    """Whether a result is good, shows the same `failure`, or has to be skipped.

    Compilers reword their errors, so the same pass failing on the same ops counts as the same failure.
    """
    if not result.outcome.failed:
        before_run = failure.stage not in (Stage.RUN, Stage.COMPARE)
        cleared = result.outcome == Outcome.PASS or (result.outcome == Outcome.COMPILED and before_run)
        return Answer.GOOD if cleared else Answer.SKIP
    got, wanted = fault_of(result), fault_of(failure)
    # Passes are renamed, and some records have the signature and not its parts.
    words = [(fault.op, fault.signal, fault.reason) for fault in (got, wanted)]
    same_words = words[0] == words[1] or got.signature == wanted.signature
    same_place = bool(wanted.pass_name and wanted.ops) and (got.pass_name, got.ops) == (
        wanted.pass_name,
        wanted.ops,
    )
    same = (result.outcome, result.stage) == (failure.outcome, failure.stage) and (same_words or same_place)
    return Answer.BAD if same else Answer.SKIP


def ending(result: Result) -> str:
    if result.outcome.failed:
        return str(Cause.of(result))
    return f"{result.outcome}: {result.message}" if result.message else str(result.outcome)


@dataclass(frozen=True)
class Step:
    tried: str
    answer: Answer
    result: str


@dataclass
class Trials:
    case: Case
    config: Config  # the bad one, whose name and rules every variation has
    run: Callable[[Case, Config], Result]
    progress: Callable[[str], None] = lambda line: None
    failure: Result | None = None
    steps: list[Step] = field(default_factory=list)
    checks: int = 0  # compiles

    def result_on(self, backend: Backend) -> Result:
        self.checks += 1
        return self.run(self.case, replace(self.config, backend=backend))

    def follow(self, label: str, backend: Backend) -> Result | None:
        """The first check, which shows the failure to follow. None if the case does not fail."""
        result = self.result_on(backend)
        if result.outcome == Outcome.SKIPPED or result.stage in (Stage.LOAD, Stage.REFERENCE):
            raise UsageError(f"{self.case.id} gets to no compiler on {label}: {result.message}")
        self.failure = result if result.outcome.failed else None
        self.note(label, Answer.BAD if self.failure else Answer.GOOD, ending(result))
        return self.failure

    def ask(self, label: str, backend: Backend) -> Answer:
        """Runs the case on a backend, and records the answer.

        If the compiler refuses a flag, that is a skip.
        """
        assert self.failure is not None
        try:
            result = self.result_on(backend)
        except UsageError as error:
            return self.note(label, Answer.SKIP, str(error))
        return self.note(label, judge(result, self.failure), ending(result))

    def note(self, label: str, answer: Answer, result: str) -> Answer:
        self.steps.append(Step(label, answer, result))
        self.progress(f"{label}: {answer} ({result})")
        return answer
