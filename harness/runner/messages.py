"""What the controller and a worker send each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.core.case import Case, Data, Exercise
from harness.core.config import Config
from harness.core.options import VARIANTS
from harness.core.results import Outcome, Result, Stage
from harness.core.text import shell_line

RERUN_OUT = "reports/rerun"


@dataclass
class Evaluation:
    """A result with the values behind it, a list for each data set that got that far."""

    result: Result
    outputs: list[list[Data]] = field(default_factory=list)
    expected: list[list[Data]] = field(default_factory=list)
    excused: list[int] = field(default_factory=list)  # the last data set's outputs that differ by no fault
    exercise: Exercise | None = None  # the answer to a survey


@dataclass(frozen=True)
class Task:
    case: Case
    config: Config
    alone: bool = False  # kept out of batches, as a known failure is
    want_outputs: bool = False  # its Evaluation comes back with the values
    as_reference: bool = False  # it is run for its outputs, which are compared with nothing
    answer: Evaluation | None = field(default=None, compare=False)  # of the case on the reference config
    listed_error: str | None = None  # the signature of the compile error that is expected; empty for any
    survey: bool = False  # it is only asked what it exercises

    @property
    def name(self) -> str:
        return self.case.listed_as()

    @property
    def key(self) -> tuple[str, str]:
        return self.case.id, self.config.name

    def blank_result(self, rerun_options: Sequence[str]) -> Result:
        case, rerun = self.case, self.rerun_command(rerun_options)
        return Result(
            case.id, self.config.name, Outcome.ERROR, Stage.LOAD, case.suite, case.variant, reproduce=rerun
        )

    def rerun_command(self, options: Sequence[str], target: str = "") -> str:
        """The `harness run` command that repeats this task.

        It has an `--out` of its own, or it would replace the run that it came from.
        """
        case = self.case
        in_id = case.suite and (not target or target.endswith(f"::{case.id}"))
        variant = [f"--variant={case.variant}"] if case.variant in VARIANTS and not in_id else []
        words = [target or case.target or case.id, "-c", self.config.name, *variant, *options]
        return shell_line(["harness", "run", *words, f"--out={RERUN_OUT}"])


@dataclass(frozen=True)
class Began:
    """A stage starts. Should the worker die, `draft` is the result, but for the cause."""

    position: int | None  # in the list of tasks; None while a batch compiles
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
    problem: str = ""  # why the worker cannot serve its config, or cannot go on
