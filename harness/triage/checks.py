"""Compile-and-run checks on one config: the only way to the compiler, so that each is counted."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from harness.core.case import Case
from harness.core.config import Config
from harness.core.results import Cause, Result, Stage, fault_of
from harness.runner import Evaluation

Evaluate: TypeAlias = Callable[[Case, Config], Evaluation]

DEFAULT_CHECKS = 200


def bug_of(result: Result) -> Cause:
    """The outcome, stage and signature that identify a failure while its model is cut down."""
    return Cause(result.outcome, result.stage, fault_of(result).signature)


def reached_toolchain(result: Result) -> bool:
    return result.stage not in (Stage.LOAD, Stage.REFERENCE)


@dataclass(frozen=True)
class Budget:
    checks: float = DEFAULT_CHECKS
    seconds: float = math.inf


class OutOfBudget(Exception):
    pass


@dataclass(frozen=True)
class OtherFailure:
    bug: Cause
    message: str
    ops: list[str]
    nodes: list[str]  # of the smallest model that showed it


class Checks:
    def __init__(
        self, evaluate: Evaluate, config: Config, budget: Budget, progress: Callable[[str], None]
    ) -> None:
        self._evaluate, self._config, self._budget, self._progress = evaluate, config, budget, progress
        self._start = time.monotonic()
        self._others: dict[tuple[Cause, str], OtherFailure] = {}
        self.count = 0
        self.bug: Cause | None = None  # the first failure seen, which is the one to follow

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._start

    @property
    def others(self) -> list[OtherFailure]:
        return list(self._others.values())

    def run(self, case: Case, label: str) -> Evaluation:
        """Compiles and runs one candidate, as one check. Raises OutOfBudget, but never on the first check."""
        if self.count and (self.count >= self._budget.checks or self.seconds >= self._budget.seconds):
            raise OutOfBudget
        self.count += 1
        evaluation = self._evaluate(case, self._config)
        result = evaluation.result
        verdict = "the same failure" if self.same(result) else str(bug_of(result))
        if self.bug is None and result.outcome.failed:
            self.bug = bug_of(result)
        shown = verdict if result.outcome.failed else result.outcome
        self._progress(f"check {self.count} ({self.seconds:.0f} s) {label}: {shown}")
        return evaluation

    def same(self, result: Result) -> bool:
        return bug_of(result) == self.bug

    def list_other(self, other: OtherFailure, place: str = "") -> None:
        """Records another failure with its smallest model. `place` separates those with one signature."""
        known = self._others.get((other.bug, place))
        if known is None or not known.nodes or 0 < len(other.nodes) < len(known.nodes):
            self._others[other.bug, place] = other

    def unlist(self, bug: Cause) -> None:
        self._others.pop((bug, ""), None)

    def list_if_other(self, result: Result, ops: Sequence[str], nodes: Sequence[str]) -> None:
        if result.outcome.failed and reached_toolchain(result) and not self.same(result):
            self.list_other(OtherFailure(bug_of(result), result.message, list(ops), list(nodes)))
