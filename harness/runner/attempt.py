"""One case's stages inside a worker, from loading it to judging its outputs."""

from __future__ import annotations

import copy
import ctypes
import itertools
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from harness.core.backend import Backend
from harness.core.case import Data, Model, Reference, Shapes, Subject, shapes_of
from harness.core.errors import CannotRun, SkipCase
from harness.core.failure import Failure, Kind, Outcome, Stage, failure_from, names_no_op
from harness.core.isolation import within_timeout
from harness.core.options import recording_use
from harness.core.results import Result
from harness.runner import artifacts, expected
from harness.runner.checks import checks_of
from harness.runner.judge import Judge
from harness.runner.messages import Evaluation, Task
from harness.runner.settings import Settings
from harness.runner.timing import best_time

_M_PERTURB = -6
_MALLOPT = ctypes.CDLL(None).mallopt if platform.libc_ver()[0] == "glibc" else None


@dataclass(frozen=True)
class Build:
    """A model as the backend has imported it. A case has several if it is specialised on shapes."""

    imported: Any
    data_sets: range
    folder: Path


class Attempt:
    """Holds a case's data and what the backend made of its model, but not the model, which may be large."""

    _judge: Judge

    def __init__(
        self,
        task: Task,
        backend: Backend,
        settings: Settings,
        folder: Path,
        announce: Callable[[Result], None],
    ) -> None:
        self.task, self.folder = task, folder
        self._backend, self._settings, self._announce = backend, settings, announce
        self.result = task.blank_result(settings.rerun_options)
        self.builds: list[Build] = []
        self._rerun = self.result.reproduce
        self._inputs: list[Sequence[Data]] = []
        self._expected: list[list[Data]] = []
        self._outputs: list[list[Data]] = []
        self._excused: list[int] = []
        self._why_not_run = ""
        self._to_run = ""  # the commands for a failure from stage `run` on, where those differ
        self._feedback: dict[int, int] = {}
        self._references: Sequence[Reference] = ()  # kept only for calls with feedback
        self._why_no_pass = ""  # though it runs and nothing differs
        self._no_reference: Failure | None = None  # which counts only if the model compiles

    @contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        """Times the stage, and turns whatever it raises into a Failure at that stage."""
        self.result.stage = stage
        self._announce(self.result)
        start = time.perf_counter()
        try:
            with within_timeout(self._settings.timeout):
                yield
        except Failure as failure:
            failure.stage = failure.stage or stage
            raise
        except CannotRun:
            raise
        except (Exception, SystemExit) as error:
            converted = failure_from(error)
            converted.stage = stage
            raise converted from error
        finally:
            self.add_time(stage, time.perf_counter() - start)

    def add_time(self, name: str, seconds: float) -> None:
        self.result.timings[str(name)] = self.result.timings.get(name, 0.0) + seconds

    def prepare(self) -> None:
        """The stages before compiling. Raises Failure."""
        with self.stage(Stage.LOAD), recording_use(self.result.options_used):
            subject = self.task.case.load()
            self._adopt(subject)
            model = self._in_backends_format(subject)
        no_reference = None
        try:
            if not (self._why_not_run or self.task.as_reference):
                self._find_expected(subject)
        except expected.AllDeclined as declined:
            self._why_not_run, self._expected, self.result.reference = declined.message, [], ""
        except Failure as failure:
            if subject.is_ir:
                self._no_reference, self._why_not_run, self._expected = failure, failure.message, []
            else:
                no_reference = failure
        del subject  # a reference holds a copy of the weights
        try:
            with self.stage(Stage.IMPORT):
                self.builds = self._import(model)
        except Failure as failure:
            # An op that the reference does not know either is better reported as what it is.
            if no_reference is None or failure.outcome == Outcome.UNSUPPORTED:
                raise
        if no_reference is not None:
            raise no_reference

    def _adopt(self, subject: Subject) -> None:
        self._inputs = [data.inputs for data in subject.data_sets]
        self.result.ops, self.result.opsets = list(subject.ops), dict(subject.opsets)
        self._tolerance = self.task.case.tolerance or subject.tolerance
        self._judge = Judge(
            self.task.case,
            subject,
            self.result,
            self._backend.runs_on(),
            by_config=bool(self.task.answer),
            restart_clock=partial(self._announce, self.result),
        )
        self.result.remarks, self.result.facets = list(subject.remarks), subject.model.facets()
        if self.task.name in self.task.config.lists.not_run:
            self._why_not_run = "listed in skip_run_tests"
        else:
            self._why_not_run = subject.nothing_to_compare or (
                self._backend.cannot_run() if self._inputs else "there are no inputs to run it on"
            )

    def _in_backends_format(self, subject: Subject) -> Model:
        model, takes = subject.model, self._backend.takes
        if model.format in takes:
            return model
        for format in takes:
            if converted := model.converted(format, subject):
                return converted
        config = self.task.config.name
        raise SkipCase(f"{config} takes {' and '.join(takes)} models, and this one is {model.format}")

    def _find_expected(self, subject: Subject) -> None:
        answer = self.task.answer
        if answer and subject.is_ir and all(data.expected is not None for data in subject.data_sets):
            self.result.remarks.append("--reference has no effect: the MLIR has stored outputs")
        elif answer:
            with self.stage(Stage.REFERENCE):
                self._expected, self.result.reference = expected.outputs_of(answer), answer.result.config
            self._note_nans(subject)
            return
        own = self._backend.runs_on()
        references = [each for each in subject.references if not (own and each.engine == own)]
        if subject.feedback:
            self._feedback, self._references = subject.feedback, references
        for data in subject.data_sets:
            if data.expected is not None:
                self._expected.append(list(data.expected))
                self.result.reference = self.result.reference or expected.STORED
                continue
            with self.stage(Stage.REFERENCE):
                reference, outputs = expected.ask(
                    references, data.inputs, partial(self._announce, self.result)
                )
                if self._settings.time_inference and not self._expected:
                    self.result.timings["reference_inference"] = best_time(
                        partial(reference.run, data.inputs)
                    )
            self._expected.append(outputs)
            self.result.reference = reference.name
            self.result.remarks = list(
                dict.fromkeys([*self.result.remarks, *subject.model.remarks_on(outputs)])
            )
        self._note_nans(subject)

    def _note_nans(self, subject: Subject) -> None:
        if subject.is_ir and self.result.reference != expected.STORED:
            numbers = expected.all_nan(self._expected)
            self.result.remarks += [f"output {n} is NaN throughout, which shows nothing" for n in numbers]
            if numbers and len(numbers) == len(self._expected[0]):
                self._why_no_pass = (
                    "it runs, but every output is NaN throughout; give other inputs with --input"
                )

    def _import(self, model: Model) -> list[Build]:
        try:
            model = model.expecting(list(map(shapes_of, self._inputs)))
            return [self._build(model, range(len(self._inputs)), "any")]
        except Failure as failure:
            if not (failure.needs_shapes and self._inputs):
                raise
            builds: list[Build] = []
            for numbers, shapes in _runs_of_equal_shapes(self._inputs):
                if (fixed := model.specialised(shapes)) is None:
                    raise
                self.result.specialised = True
                builds.append(self._build(fixed, numbers, str(numbers.start)))
            return builds

    def _build(self, model: Model, data_sets: range, name: str) -> Build:
        folder = self.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        return Build(self._backend.import_model(model, folder), data_sets, folder)

    def check(self, build: Build, compiled: Any) -> None:
        """Runs a compiled build on its data sets, and has each judged. Raises Failure."""
        if not build.data_sets.start:
            self._outputs = []
            self._judge.start_over()
            self.result.module_size, self.result.dispatches = self._backend.measure(compiled)
        if self._why_not_run:
            return
        self.result.reproduce = self._to_run or self.result.reproduce
        with self.stage(Stage.RUN):
            function = self._backend.load(compiled, build.imported)
        for number in build.data_sets:
            if number and self._feedback:
                self._feed_back(number)
            inputs = self._inputs[number]
            if number != build.data_sets.start and self.result.artifacts:
                self.keep_artifacts(build, number)
            with self.stage(Stage.RUN), _dirty_memory():
                self._outputs.append(list(function(_copied(inputs))))
            if not self.task.as_reference:
                with self.stage(Stage.COMPARE):
                    try:
                        self._judge.check(number, inputs, self._outputs[-1], self._expected[number])
                    finally:
                        self._excused = self._judge.excused
        if self._settings.time_inference and not build.data_sets.start:
            with self.stage(Stage.RUN):
                self.result.timings["inference"] = best_time(partial(function, _copied(self._inputs[0])))

    def _feed_back(self, number: int) -> None:
        """The reference gets the same cache as the compiled model, so a call is judged on its own work."""
        inputs, last = list(self._inputs[number]), _copied(self._outputs[number - 1])
        for position, output in self._feedback.items():
            inputs[position] = last[output]
        self._inputs[number] = inputs
        with self.stage(Stage.REFERENCE):
            self._expected[number] = expected.ask(self._references, inputs)[1]

    def keep_artifacts(self, build: Build, number: int | None = None) -> None:
        """Called before the compiler is, and before each run, since a crash leaves no chance afterwards."""
        if self._settings.out is None or self.task.as_reference:
            return
        out, relative = self._settings.out.absolute(), artifacts.relative_folder(*self.task.key)
        at = build.data_sets.start if number is None else number
        inputs = self._inputs[at] if self._expected else None
        outputs = self._expected[at] if self._expected and self._judge.compares_values else None
        folder = out / relative
        with artifacts.writing(folder):
            if number is None:
                artifacts.make_empty(folder)
            commands = self._backend.write_artifacts(build.imported, folder, inputs, outputs)
            self._to_run = artifacts.command_text(commands, out) or self._rerun
            if number is None and not commands:
                commands = self._backend.compiling_commands(build.imported, folder)
            if not artifacts.seal(folder):
                return
            self.result.artifacts, self.result.rerun = relative, self._rerun
            self.result.reproduce = artifacts.command_text(commands, out) or self._rerun
            if self._settings.dump_ir and number is None:
                self._announce(self.result)
                self._backend.dump_ir(folder)

    def _checking_commands(self, out: Path, failure: Failure | None) -> str:
        """For the last data set that was compared. Stock tools would use thresholds of their own."""
        number = len(self._outputs) - 1
        outputs = self._outputs[number]
        suspects = set(range(len(outputs))).difference(self._judge.excused) if failure else set()
        checks = checks_of(outputs, self._expected[number], self._tolerance, suspects)
        if failure and not (failure.fault.kind == Kind.OUTPUTS and any(check.wrong for check in checks)):
            return ""
        build = next(build for build in self.builds if number in build.data_sets)
        with artifacts.writing(folder := out / self.result.artifacts):
            commands = self._backend.checking_commands(build.imported, folder, self._inputs[number], checks)
        return artifacts.command_text(commands, out)

    def finish(self, failure: Failure | None) -> Evaluation:
        """With no failure, every build has been through `check`."""
        result, settings, failure = self.result, self._settings, failure or self._no_reference
        if failure is not None:
            result.fail(failure, name_ops=names_no_op(failure.outcome, failure.stage))
        elif reason := self._why_not_run or self._why_no_pass:
            result.outcome, result.stage, result.message = Outcome.COMPILED, Stage.COMPILE, reason
        else:
            assert len(self._outputs) == len(self._inputs)
            result.outcome, result.stage, result.weak = Outcome.PASS, Stage.COMPARE, self._judge.weak
        if (
            not result.outcome.failed
            and settings.out
            and result.artifacts
            and not (settings.keep or settings.dump_ir)
        ):
            artifacts.remove(settings.out / result.artifacts)
            result.artifacts, result.reproduce = "", self._rerun
        if settings.out and result.artifacts and result.stage == Stage.COMPARE:
            commands = self._judge.compares_values and self._checking_commands(
                settings.out.absolute(), failure
            )
            result.reproduce = commands or (self._rerun if failure else result.reproduce)
        elif failure and result.stage == Stage.REFERENCE:  # which no stock tool asks
            result.reproduce = self._rerun
        return (
            Evaluation(result, self._outputs, self._expected, self._excused)
            if self.task.want_outputs
            else Evaluation(result)
        )


def _runs_of_equal_shapes(data_sets: Sequence[Sequence[Data]]) -> Iterator[tuple[range, Shapes]]:
    start = 0
    for shapes, run in itertools.groupby(map(shapes_of, data_sets)):
        yield range(start, start := start + len(list(run))), shapes


def _copied(inputs: Sequence[Data]) -> Sequence[Data]:
    """A backend may write to its inputs, which a property check or an expected output may share."""
    return copy.deepcopy(list(inputs))


@contextmanager
def _dirty_memory() -> Iterator[None]:
    """Has glibc scribble on new and freed memory, or an output never written could hold an earlier answer."""
    if _MALLOPT:
        _MALLOPT(_M_PERTURB, 0xA5)
    try:
        yield
    finally:
        if _MALLOPT:
            _MALLOPT(_M_PERTURB, 0)
