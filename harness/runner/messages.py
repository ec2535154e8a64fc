"""What the controller and a worker send each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.backends.config import Config
from harness.core.case import Case, Data
from harness.core.results import Outcome, Result, Stage
from harness.runner.artifacts import rerun_command


@dataclass(frozen=True)
class Task:
    case: Case
    config: Config
    alone: bool = False  # kept out of batches, as a known failure is
    memory_limit: int | None = None  # its share of a budget, in place of the settings' limit

    @property
    def name(self) -> str:
        return self.case.id.rpartition("/")[2]

    def blank_result(self, rerun_options: Sequence[str]) -> Result:
        case, config = self.case, self.config.name
        rerun = rerun_command(case, config, rerun_options)
        return Result(case.id, config, Outcome.ERROR, Stage.LOAD, case.suite, case.variant, reproduce=rerun)


@dataclass(frozen=True)
class Job:
    tasks: list[Task]  # all on the worker's config
    want_outputs: bool = False


@dataclass
class Evaluation:
    """A result with the values behind it, a list for each data set that got that far."""

    result: Result
    outputs: list[list[Data]] = field(default_factory=list)
    expected: list[list[Data]] = field(default_factory=list)


@dataclass(frozen=True)
class Began:
    """A stage starts. Should the worker die, `draft` is the result, but for the cause."""

    position: int | None  # in the job; None while a batch compiles
    draft: Result | None = None


@dataclass(frozen=True)
class Finished:
    position: int
    evaluation: Evaluation


@dataclass(frozen=True)
class Importing:
    """Python is loading packages, which is no part of a case's time."""

    modules: list[str]  # those worth loading once for all workers


@dataclass(frozen=True)
class Idle:
    problem: str = ""  # why the worker cannot serve its config
