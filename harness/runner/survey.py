"""Finds, inside a worker, what a case exercises."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from harness.core.case import Exercise, shapes_of
from harness.core.compare import compare
from harness.core.failure import Failure, Stage
from harness.runner.attempt import Attempt
from harness.runner.messages import Evaluation

# A larger model is chosen only for an op that no smaller one has, so lowering it would be wasted.
_MOST_OPS_LOWERED = 2
_KERNELS_FOR_AN_OP = 2


def survey(attempt: Attempt) -> Evaluation:
    try:
        with attempt.stage(Stage.LOAD):
            subject = attempt.task.case.load()
            weak = bool(subject.data_sets) and all(
                data.expected is not None and compare(data.expected, data.expected, None).weak
                for data in subject.data_sets
            )
            kernels = _KERNELS_FOR_AN_OP * len(subject.ops)
            exercise = Exercise(list(subject.ops), subject.model.facets(), [], kernels, weak)
    except Failure:
        return Evaluation(attempt.result)
    if len(subject.ops) <= _MOST_OPS_LOWERED:
        with suppress(Failure), attempt.stage(Stage.IMPORT):
            shapes = [shapes_of(data.inputs) for data in subject.data_sets]
            forms, kernels = subject.model.expecting(shapes).forms()
            exercise = replace(exercise, forms=forms, kernels=kernels)
    return Evaluation(attempt.result, exercise=exercise)
