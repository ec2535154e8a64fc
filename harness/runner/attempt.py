"""One case on its way through the stages, inside a worker."""

from __future__ import annotations

import ctypes
import platform
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from harness.backends.mlir.diagnostics import generalise, says_out_of_memory, shorten, with_ops
from harness.backends.mlir.frontends import import_model
from harness.core.backend import Binary, Failure, Module, Target
from harness.core.case import Data, PropertyCheck, Reference, Subject, Tolerance
from harness.core.compare import compare
from harness.core.errors import LoadError, SkipCase, UndefinedOp, UsageError
from harness.core.results import Outcome, Result, Stage
from harness.runner import artifacts
from harness.runner.messages import Evaluation, Task
from harness.runner.settings import Settings
from harness.runner.timing import best_time

_M_PERTURB = -6
_MALLOPT = ctypes.CDLL(None).mallopt if platform.libc_ver()[0] == "glibc" else None


class Attempt:
    """Holds a case's data and the path of its MLIR, but not its model, which may be large."""

    module: Module

    def __init__(
        self, task: Task, target: Target, settings: Settings, folder: Path, announce: Callable[[Result], None]
    ) -> None:
        self.task, self.folder = task, folder
        self._target, self._settings, self._announce = target, settings, announce
        self.result = task.blank_result(settings.rerun_options)
        self._rerun = self.result.reproduce
        self._inputs: list[Sequence[Data]] = []
        self._expected: list[list[Data]] = []
        self._outputs: list[list[Data]] = []
        self._tolerance: Tolerance | None = None
        self._property: PropertyCheck | None = None
        self._data_set = 0

    @contextmanager
    def stage(self, stage: Stage) -> Iterator[None]:
        """Times the stage, and turns whatever it raises into a Failure."""
        self.result.stage = stage
        self._announce(self.result)
        start = time.perf_counter()
        try:
            yield
        except Failure:
            raise
        except (Exception, SystemExit) as error:
            raise _as_failure(error) from error
        finally:
            self.add_time(stage, time.perf_counter() - start)

    def add_time(self, name: str, seconds: float) -> None:
        self.result.timings[str(name)] = self.result.timings.get(name, 0.0) + seconds

    def prepare(self) -> None:
        """The stages before compiling."""
        with self.stage(Stage.LOAD):
            subject = self.task.case.load()
            self._adopt(subject)
        self.folder.mkdir()
        try:
            if not self._why_not_run():
                self._find_expected(subject)
        except Failure:
            self._raise_if_unsupported(subject)
            raise
        with self.stage(Stage.IMPORT):
            self.module = import_model(subject.model, self.task.config, self.folder)

    def _adopt(self, subject: Subject) -> None:
        self._inputs = [data.inputs for data in subject.data_sets]
        self._tolerance = self.task.case.tolerance or subject.tolerance
        self._property = subject.property_check
        self.result.ops, self.result.opsets = list(subject.ops), dict(subject.opsets)
        self.result.property_check = self._property.name if self._property else ""
        self.result.tolerance = str(self._tolerance) if self._tolerance and self._tolerance.reason else ""

    def _why_not_run(self) -> str:
        if self.task.name in self.task.config.lists.not_run:
            return "listed in skip_run_tests"
        return self._target.absent_device() if self._inputs else "there are no inputs to run it on"

    def _find_expected(self, subject: Subject) -> None:
        for data in subject.data_sets:
            if data.expected is None:
                with self.stage(Stage.REFERENCE):
                    self._expected.append(self._ask(subject.references, data.inputs))
            else:
                self._expected.append(list(data.expected))
                self.result.reference = self.result.reference or "stored outputs"

    def _ask(self, references: Sequence[Reference], inputs: Sequence[Data]) -> list[Data]:
        failures = []
        for reference in references:
            try:
                outputs = list(reference.run(inputs))
            except (MemoryError, SkipCase):
                raise
            except Exception as error:
                failures.append((reference.name, str(error) or type(error).__name__))
                continue
            self.result.reference = reference.name
            if self._settings.time_inference and not self._expected:
                self.result.timings["reference_inference"] = best_time(partial(reference.run, inputs))
            return outputs
        if not failures:
            raise Failure("no reference", "the case has neither stored outputs nor a reference")
        message = "\n".join(f"{name}: {shorten(text, 1500)}" for name, text in failures)
        name, text = failures[0]
        outcome = Outcome.OUT_OF_MEMORY if says_out_of_memory(message) else Outcome.ERROR
        raise Failure(f"{name}: {generalise(text, keep_quoted=False)}", message, outcome)

    def _raise_if_unsupported(self, subject: Subject) -> None:
        """An op that the reference does not know either is better reported as what it is."""
        try:
            with self.stage(Stage.IMPORT):
                import_model(subject.model, self.task.config, self.folder)
        except Failure as failure:
            if failure.outcome == Outcome.UNSUPPORTED:
                raise
        self.result.stage = Stage.REFERENCE

    def check(self, binary: Binary) -> None:
        """Runs and compares every data set. Only this can make a pass. Raises Failure."""
        self._outputs, self.result.max_error = [], None
        if reason := self._why_not_run():
            self.result.outcome, self.result.stage = Outcome.COMPILED, Stage.COMPILE
            self.result.message = reason
            return
        with self.stage(Stage.RUN):
            function = self._target.load(binary, self.module)
        weak = []
        for index, inputs in enumerate(self._inputs):
            self._data_set = index
            with self.stage(Stage.RUN):
                arguments = self.module.convention.pack(inputs)
                with _dirty_memory():
                    self._outputs.append(self.module.convention.unpack(function(arguments)))
            with self.stage(Stage.COMPARE):
                weak.append(self._compare(inputs, self._outputs[-1], self._expected[self._data_set]))
        if self._settings.time_inference:
            with self.stage(Stage.RUN):
                arguments = self.module.convention.pack(self._inputs[0])
                self.result.timings["inference"] = best_time(partial(function, arguments))
        self.result.outcome, self.result.stage, self.result.weak = Outcome.PASS, Stage.COMPARE, all(weak)

    def _compare(self, inputs: Sequence[Data], actual: list[Data], expected: list[Data]) -> bool:
        """Whether the match is weak."""
        comparison = compare(actual, expected, self._tolerance, values=self._property is None)
        if comparison.max_error is not None:
            self.result.max_error = max(comparison.max_error, self.result.max_error or 0.0)
        signature, message = comparison.signature, comparison.message
        if comparison.ok and self._property and (wrong := self._property.check(inputs, actual, expected)):
            signature, message = f"property fails: {self._property.name}", wrong
        elif comparison.ok:
            return comparison.weak
        which = f"data set {self._data_set}: " if len(self._inputs) > 1 else ""
        raise Failure(signature, which + message, Outcome.MISMATCH)

    def keep_artifacts(self) -> None:
        """Called before the compiler is, since a crash leaves no chance afterwards."""
        if self._settings.out is None:
            return
        relative = artifacts.relative_folder(self.result.case, self.result.config)
        source, commands = artifacts.write(
            self._settings.out.absolute() / relative, self.module, self._target, self._stock_data()
        )
        self.result.artifacts, self.result.reproduce = relative, commands or self._rerun
        self.result.rerun = self._rerun
        if self._settings.dump_ir:
            self._announce(self.result)
            self._target.dump_ir(source, source.with_name(artifacts.IR_DUMP))

    def _stock_data(self) -> tuple[list[np.ndarray], list[np.ndarray]] | None:
        if not self._expected:
            return None
        try:
            arguments = self.module.convention.pack(self._inputs[self._data_set])
        except Exception:  # the run stage reports it
            return None
        expected = self._expected[self._data_set]
        tensors = [value for value in expected if isinstance(value, np.ndarray)]
        comparable = self._property is None and len(tensors) == len(expected) == len(self.module.result_types)
        return arguments, tensors if comparable else []

    def finish(self, failure: Failure | None, *, want_outputs: bool) -> Evaluation:
        result, settings = self.result, self._settings
        if failure is not None:
            if self._data_set and result.artifacts:
                self.keep_artifacts()
            result.outcome, result.stage = failure.outcome, failure.stage or result.stage
            result.signature, result.message = failure.signature, failure.message
            if result.stage in (Stage.RUN, Stage.COMPARE) or result.outcome == Outcome.CRASH:
                result.signature = with_ops(result.signature, result.ops)
        elif settings.out and result.artifacts and not (settings.keep or settings.dump_ir):
            artifacts.remove(settings.out / result.artifacts)
            result.artifacts, result.reproduce = "", self._rerun
        return Evaluation(result, self._outputs, self._expected) if want_outputs else Evaluation(result)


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


def _as_failure(error: BaseException) -> Failure:
    text = str(error)
    if isinstance(error, SkipCase):
        return Failure("", text, Outcome.SKIPPED)
    if isinstance(error, MemoryError) or says_out_of_memory(text):
        return Failure("allocation failed", f"an allocation failed: {text}", Outcome.OUT_OF_MEMORY)
    if isinstance(error, LoadError | UsageError):
        cause = text.partition(": ")[2] if _starts_with_file(text) else text
        outcome = Outcome.UNSUPPORTED if isinstance(error, UndefinedOp) else Outcome.ERROR
        return Failure(generalise(cause, keep_quoted=False), shorten(text), outcome)
    kind, frame = type(error).__name__, traceback.extract_tb(error.__traceback__)[-1]
    place = f"raised in {frame.name}, {frame.filename}:{frame.lineno}"
    return Failure(f"{kind}: {generalise(text, keep_quoted=False)}", f"{kind}: {shorten(text)}\n{place}")


def _starts_with_file(message: str) -> bool:
    start, separator, _ = message.partition(": ")
    return bool(separator) and ("/" in start or "\\" in start or "." in start[-8:])
