"""Reproducing a failure, and taking its model into a form that can be cut."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from harness.core.case import Case, Data, Subject
from harness.core.compare import compare
from harness.core.config import Config
from harness.core.errors import UsageError
from harness.core.results import Outcome, Stage
from harness.core.specimen import Specimen
from harness.runner import Evaluation
from harness.runner.expected import STORED
from harness.triage.checks import Checks, reached_toolchain

RUNS = 3  # of a model that passes, before triage says so


def run_as_given(checks: Checks, case: Case) -> Evaluation:
    """Runs the case unchanged. Raises UsageError if it does not get as far as the importer."""
    evaluation = checks.run(case, "the model as given")
    result = evaluation.result
    if result.outcome == Outcome.SKIPPED:
        raise UsageError(f"{case.id} cannot run on {result.config}: {result.message}")
    if not reached_toolchain(result):
        raise UsageError(f"{case.id} stops at {result.stage}, before any compiler: {result.message}")
    checks.list_if_other(result, result.ops, [])
    return evaluation


def load(case: Case, config: Config) -> Subject:
    """Loads the case in this process. Call it only after a worker has loaded it safely."""
    config.load_rules()
    subject = case.load()
    return replace(subject, tolerance=case.tolerance or subject.tolerance)


def specimens_of(subject: Subject, failure: Evaluation) -> Iterator[Specimen]:
    """A specimen for each data set on which the case may have failed. None if its format cannot be cut."""
    if not subject.data_sets and (specimen := subject.model.specimen((), None)):
        yield specimen
    for index in _suspect_data_sets(failure, len(subject.data_sets)):
        data = subject.data_sets[index]
        expected = failure.expected[index] if index < len(failure.expected) else data.expected
        if specimen := subject.model.specimen(data.inputs, expected):
            yield specimen


def _suspect_data_sets(failure: Evaluation, count: int) -> range:
    result, done = failure.result, len(failure.outputs)
    if result.outcome == Outcome.MISMATCH:
        return range(done - 1, done)
    if result.stage == Stage.RUN and result.outcome != Outcome.ERROR:
        return range(count)  # a worker that dies takes its outputs with it
    return range(count)[done : done + 1]


def wrong_stored_outputs(specimen: Specimen, failure: Evaluation, subject: Subject) -> str:
    """The reference that agrees with the compiled model, if no reference agrees with the stored outputs."""
    result = failure.result
    if result.outcome != Outcome.MISMATCH or result.reference != STORED or result.property_check:
        return ""
    opinions = specimen.opinions()

    def agreeing(outputs: list[Data]) -> list[str]:
        return [name for name, theirs in opinions.items() if compare(outputs, theirs, subject.tolerance).ok]

    if agreeing(failure.expected[len(failure.outputs) - 1]):
        return ""
    return next(iter(agreeing(failure.outputs[-1])), "")
