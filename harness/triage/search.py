"""The smallest failing model so far, and the rule by which a candidate takes its place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from harness.core import text
from harness.core.case import Data, Tolerance
from harness.core.compare import compare
from harness.core.graph import Graph
from harness.core.results import Cause, Stage
from harness.core.specimen import Specimen
from harness.runner import Evaluation
from harness.runner.expected import STORED
from harness.triage.checks import Checks, bug_of


class Failing(NamedTuple):
    specimen: Specimen
    evaluation: Evaluation


class Search:
    def __init__(self, checks: Checks, start: Failing, tolerance: Tolerance | None, tries: int = 1) -> None:
        assert checks.bug is not None
        self.checks, self.bug, self.tolerance, self._tries = checks, checks.bug, tolerance, tries
        self.failing = start  # replaced in one step, so that Ctrl-C finds it whole
        self._stored = start.evaluation.result.reference == STORED
        self.follows_causes = False  # whether wrong numbers are followed back through a change of signature
        self.minimal = False
        self.spread = ""  # a node whose result is wrong only with ops from outside its piece of the model
        self.rounding = ""  # the evidence, once the wrong numbers look like rounding error
        self.needs: dict[str, None] = {}  # what the failure went away without
        self.effects: list[Cause] = []  # what the bug that is followed shows as, further on
        self.untried = 0  # candidates that could not be made
        self._tried: set[str] = set()

    @property
    def best(self) -> Specimen:
        return self.failing.specimen

    @property
    def graph(self) -> Graph:
        return self.best.graph

    def keep(self, nodes: Sequence[str], label: str, outputs: Sequence[str] | None = None) -> bool:
        """Whether the model is now cut down to these nodes."""
        outputs = self.graph.boundary(nodes) if outputs is None else outputs
        if len(nodes) == len(self.graph) and list(outputs) == self.graph.outputs:
            return False
        return self.attempt(self.best.cut(nodes, outputs), label)

    def attempt(self, candidate: Specimen | None, label: str) -> bool:
        """Whether the candidate shows the same bug, and so is the best now."""
        if candidate is not None and candidate.key() in self._tried:
            return False
        for _ in range(self._tries):
            evaluation = self.look(candidate, label)
            if candidate is None or evaluation is None:
                self.untried += 1
                return False
            if self.checks.same(evaluation.result):
                self.minimal = False
                self.failing = Failing(candidate, evaluation)
                break
        assert candidate is not None
        self._tried.add(candidate.key())
        return self.best is candidate

    def turn_to(self, cause: Cause, candidate: Specimen | None, label: str) -> bool:
        """Whether the candidate shows this cause of the bug, which is then followed in its place."""
        effect, self.checks.bug = self.bug, cause
        try:
            found = self.attempt(candidate, label)
        finally:
            self.bug = self.checks.bug = bug_of(self.failing.evaluation.result)
        if found:
            self.checks.unlist(cause)
            self.effects.append(effect)
        return found

    def look(self, candidate: Specimen | None, label: str) -> Evaluation | None:
        """Checks a candidate, and leaves the best as it is."""
        must_run = self.bug.stage in (Stage.RUN, Stage.COMPARE)
        if candidate is None or (must_run and not candidate.runnable) or (case := candidate.case()) is None:
            return None
        case = replace(case, id=f"check-{self.checks.count + 1}", tolerance=self.tolerance)
        case = replace(case, outputs_computed=self.has_computed_outputs(candidate))
        evaluation = self.checks.run(case, f"{label}, {text.count(len(candidate.graph), 'node')}")
        self.checks.list_if_other(evaluation.result, candidate.ops(), list(candidate.graph.nodes))
        return evaluation

    def has_computed_outputs(self, candidate: Specimen) -> bool:
        """Whether a reference gave its expected outputs, so that rounding does not count as the failure."""
        return not self._stored or bool(candidate.reference())

    def wrong_outputs(self) -> list[str]:
        evaluation = self.failing.evaluation
        pairs = enumerate(zip(self.graph.outputs, compared(evaluation), strict=False))
        return [
            name
            for index, (name, (got, want)) in pairs
            if index not in evaluation.excused and not compare([got], [want], self.tolerance).ok
        ]


def compared(evaluation: Evaluation) -> list[tuple[Data, Data]]:
    """Each actual output with the expected one, on the data set where the check ended."""
    if not evaluation.outputs:
        return []
    return list(zip(evaluation.outputs[-1], evaluation.expected[len(evaluation.outputs) - 1], strict=False))
