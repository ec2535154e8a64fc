"""The `command` kind: a program that reads `model.onnx` and `input_N.npy`, and writes `output_N.npy`."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Self

from harness.backends.programs import find_program
from harness.core.backend import Backend, Check, Function
from harness.core.case import Data
from harness.core.errors import SkipCase, UsageError
from harness.core.failure import Failure, Kind, Outcome, signal_name
from harness.core.schema import Table
from harness.core.text import shorten

if TYPE_CHECKING:
    from harness.formats.onnx.model import OnnxModel

_FIELD = re.compile(r"\{(model|inputs|outputs)\}")
_LOG_BYTES = 1800  # of the end of each stream


@dataclass
class CommandBackend(Backend):
    run: tuple[str, ...]  # the program and its arguments

    @classmethod
    def from_table(cls, table: Table, base: Self | None, folder: Path, where: str) -> Self:
        backend = super().from_table(table, base, folder, where)
        if "run" in table:
            if not backend.run or any("\0" in word for word in backend.run):
                raise UsageError(f"{where}: 'run' must be a program and its arguments")
            program, *arguments = backend.run
            program = find_program(program, folder, f"{where}: the program")
            backend.run = (program, *(_anchored(word, folder) for word in arguments))
        return backend

    def imports(self) -> Sequence[str]:
        return ("harness.backends.npy_files",)

    def programs(self) -> Sequence[Path]:
        return [Path(word) for word in self.run if os.path.isabs(word) and os.path.isfile(word)]

    def import_model(self, model: OnnxModel, folder: Path) -> OnnxModel:  # type: ignore[override]
        graph = model.proto.graph
        for value in (*graph.input, *graph.output):
            if (kind := value.type.WhichOneof("value")) not in ("tensor_type", None):
                noun = kind.removesuffix("_type").replace("_", " ")
                raise SkipCase(f"a .npy file holds one tensor, and the type of '{value.name}' is {noun}")
        return model

    def compile(self, imported: OnnxModel, folder: Path) -> Function:
        file = imported.write(folder)  # a copy, as the expected outputs may lie beside the original
        return partial(self._call, imported, file)

    def _call(self, model: OnnxModel, file: Path, inputs: Sequence[Data]) -> list[Data]:
        """Runs the program on one data set, in new folders, so that an earlier call's files cannot count."""
        from harness.backends import npy_files

        with tempfile.TemporaryDirectory(dir=file.parent.parent, ignore_cleanup_errors=True) as name:
            folder = Path(name)
            npy_files.write(folder / "inputs", "input", inputs)
            (folder / "outputs").mkdir()
            # Files and not pipes, which a process left in the background would hold open.
            with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as errors:
                words = self._words(file, folder)
                code = subprocess.call(words, stdin=subprocess.DEVNULL, stdout=out, stderr=errors)
                if code:
                    raise _failure(code, _tail(out), _tail(errors), model)
            types = [value.type.tensor_type.elem_type for value in model.proto.graph.output]
            return npy_files.read_outputs(folder / "outputs", types)

    def _words(self, model: Path, folder: Path) -> list[str]:
        paths = {"model": model, "inputs": folder / "inputs", "outputs": folder / "outputs"}
        return [self.run[0], *(_FIELD.sub(lambda field: str(paths[field[1]]), word) for word in self.run[1:])]

    def write_artifacts(
        self,
        imported: OnnxModel,
        folder: Path,
        inputs: Sequence[Data] | None,
        expected: Sequence[Data] | None,
    ) -> list[list[str]]:
        from harness.backends import npy_files

        if not (folder / "model.onnx").exists():
            imported.write(folder)
        if inputs is None:
            return []
        npy_files.write(folder / "inputs", "input", inputs)
        if expected is not None:
            npy_files.write(folder / "expected", "output", expected)
        (folder / "outputs").mkdir(exist_ok=True)
        return [self._words(folder / "model.onnx", folder)]

    def checking_commands(
        self, imported: OnnxModel, folder: Path, inputs: Sequence[Data], checks: Sequence[Check]
    ) -> list[list[str]]:
        from harness.backends import npy_files

        wrong = [number for number, check in enumerate(checks) if check.wrong]
        comparisons = [
            npy_files.comparing_command(folder, number, checks[number])
            for number in wrong or range(len(checks))
        ]
        return [self._words(folder / "model.onnx", folder), *comparisons] if all(comparisons) else []


def _anchored(word: str, folder: Path) -> str:
    """A word such as `run.py` that names a file beside the config file becomes its full path."""
    looks_like_path = "." in word or os.sep in word
    return str(folder / word) if looks_like_path and os.path.isfile(folder / word) else word


def _tail(log: IO[bytes]) -> str:
    log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES))
    return log.read().decode(errors="replace").strip()


def _failure(code: int, output: str, errors: str, model: OnnxModel) -> Failure:
    """The failure of a program that exited badly. Its signature has the last line of standard error."""
    how = signal_name(-code) if code < 0 else f"exit status {code}"
    reason = model.reason_in(errors.rpartition("\n")[2])
    message = shorten("\n".join(filter(None, (f"the command ended with {how}", output, errors))))
    return Failure(reason, message, Outcome.CRASH if code < 0 else Outcome.ERROR, kind=Kind.DEATH, signal=how)
