"""Where a case's expected outputs come from: the reference config, its files, or its references."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from harness.core.case import Data, Reference
from harness.core.errors import Declined, SkipCase
from harness.core.failure import Failure, Outcome, says_out_of_memory
from harness.core.results import fault_of
from harness.core.text import generalise, shorten
from harness.runner.messages import Evaluation

STORED = "stored outputs"


class AllDeclined(Failure):
    """No reference takes the model, which is no fault of the case."""


def ask(
    references: Sequence[Reference], inputs: Sequence[Data], restart_clock: Callable[[], None] = lambda: None
) -> tuple[Reference, list[Data]]:
    """The first reference that can run on these inputs, and its outputs. Raises Failure."""
    errors: list[tuple[str, str]] = []
    declined = []
    for reference in references:
        if errors:
            restart_clock()
        try:
            return reference, list(reference.run(inputs))
        except (MemoryError, SkipCase):
            raise
        except Declined as reason:
            declined.append(f"{reference.engine or reference.name}: {reason}")
        except Exception as error:
            errors.append((reference.name, str(error) or type(error).__name__))
    if declined and not errors:
        raise AllDeclined("no reference", f"no reference can run it. {'; '.join(declined)}")
    if not errors:
        raise Failure("no reference", "the case has neither stored outputs nor a reference")
    message = "\n".join(f"{name}: {shorten(text, 1500)}" for name, text in errors)
    message = "\n".join([message, *declined])
    name, text = errors[0]
    outcome = Outcome.OUT_OF_MEMORY if says_out_of_memory(message) else Outcome.ERROR
    raise Failure(f"{name}: {generalise(text, keep_quoted=False)}", message, outcome)


def all_nan(outputs: Sequence[Sequence[Data]]) -> list[int]:
    """The outputs that are NaN throughout in each of these data sets."""
    return [
        number
        for number, values in enumerate(zip(*outputs, strict=True))
        if all(isinstance(value, np.ndarray) and value.size and (value != value).all() for value in values)
    ]


def outputs_of(answer: Evaluation) -> list[list[Data]]:
    """What the reference config gave for each data set. Raises Failure if it did not get that far."""
    result = answer.result
    if result.outcome == Outcome.PASS:
        return answer.outputs
    if result.outcome == Outcome.SKIPPED:
        raise Failure("", f"the reference config {result.config}: {result.message}", Outcome.SKIPPED)
    ending = f"{result.outcome} at {result.stage}" if result.outcome.failed else "it is only compiled"
    reason = ": ".join(filter(None, (result.config, ending, fault_of(result).signature)))
    raise Failure(
        reason, f"the reference config {result.config} gives no outputs: {ending}\n{result.message}"
    )
