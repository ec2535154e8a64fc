"""The last step for a model that is not the compiler's own input: reducing the IR that it was imported as."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from harness.core.case import Case, Subject
from harness.core.config import Config
from harness.core.results import Result
from harness.core.specimen import Specimen
from harness.runner import Evaluation
from harness.triage.checks import Budget, Checks, Evaluate, OutOfBudget, bug_of
from harness.triage.reduction import reduce
from harness.triage.search import Failing, Search

_CHECKS = 20
_SMALL_ENOUGH = 2  # one op, with one in its body


@dataclass(frozen=True)
class ReducedIr:
    specimen: Specimen
    result: Result
    original_ops: int


def size_of(specimen: Specimen) -> int:
    return sum(1 + len(node.inner) for node in specimen.graph.nodes.values())


def ir_checks_after(spent: int, budget: float) -> float:
    """A triage that has found its op within 20 checks stays within them. A longer one gets 20 more."""
    return min(budget, _CHECKS if spent <= _CHECKS else spent + _CHECKS) - spent


class IrSearch:
    def __init__(
        self, evaluate: Evaluate, config: Config, left: Budget, progress: Callable[[str], None]
    ) -> None:
        def check(case: Case, config: Config) -> Evaluation:
            return evaluate(replace(case, id=f"ir-{case.id}"), config)

        self._budget = left
        self.checks = Checks(check, config, self._budget, lambda line: progress(f"IR {line}"))
        self._search: Search | None = None
        self._original_ops = 0

    def run(self, case: Case, failure: Evaluation, model: Subject) -> None:
        """`case` holds the IR of the model, and the inputs on which it gave `failure`.

        The IR is judged by its own references, so a fault of the importer is gone at the first check.
        """
        if self._budget.checks < 2 or self._budget.seconds <= 0:
            return
        self.checks.bug = bug_of(failure.result)
        subject = case.load()
        specimen = subject.model.specimen(subject.data_sets[0].inputs if subject.data_sets else (), None)
        if (
            specimen is None
            or subject.model.format == model.model.format
            or size_of(specimen) <= _SMALL_ENOUGH
        ):
            return
        search = Search(self.checks, Failing(specimen, failure), model.tolerance)
        with suppress(OutOfBudget):
            if search.attempt(specimen, "as imported"):
                self._search, self._original_ops = search, size_of(specimen)
                reduce(search)

    def found(self) -> ReducedIr | None:
        """None unless it is smaller than the IR as imported."""
        if self._search is None or size_of(self._search.best) >= self._original_ops:
            return None
        return ReducedIr(self._search.best, self._search.failing.evaluation.result, self._original_ops)
