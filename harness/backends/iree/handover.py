"""A compile that one config begins and another finishes, to find the phase and the dispatch that go wrong."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from harness.backends.iree import run_module
from harness.backends.iree.builds import installed_program
from harness.backends.iree.compiler import Program, Step
from harness.backends.iree.target import IreeTarget
from harness.backends.mlir.backend import MlirBackend
from harness.backends.mlir.base import Module
from harness.core.backend import Binary, Function
from harness.core.case import Data
from harness.core.failure import Failure, Kind, Outcome
from harness.core.files import read_text
from harness.formats.mlir import mlir_files

_DEVICE = re.compile(r"(util\.global private @__device_0 = ).*")
_PROBE = "func.func @f(%x: tensor<1xf32>) -> tensor<1xf32> { return %x : tensor<1xf32> }"
_TRACE = re.compile(r"^=== (?:\S+::)?(\S+) outputs ===\n((?:.+\n)*)", re.MULTILINE)
_NUMBER = re.compile(r"[-+]?(?:nan|inf|\d+\.?\d*(?:e[-+]?\d+)?)", re.IGNORECASE)
_PRINTED_ERROR = 1e-5  # a trace has six digits


@dataclass
class Handover(MlirBackend):
    """A backend that begins a compile with its own settings, and has another config finish it."""

    phase: str = ""
    finisher: MlirBackend = field(default_factory=MlirBackend)
    tracing: bool = False

    def start(self, log: Path | None) -> None:
        super().start(None)
        self._finishing = self.finisher.iree_target(None)

    def identity(self) -> str:
        return ""

    def compile(self, imported: Module, folder: Path) -> Binary:
        source = mlir_files.portable_copy(imported.path, folder)
        tracing = ["--iree-flow-trace-dispatch-tensors"] if self.tracing else []
        half = _compile(self, source, folder / "half.mlir", f"--compile-to={self.phase}", *tracing)
        if self.tracing:
            _compile(self, half, folder / "own.vmfb", f"--compile-from={self.phase}")
        (folder / "probe.mlir").write_text(_PROBE, encoding="utf-8")
        printing = ("--compile-to=flow", "--mlir-print-local-scope")
        probe = _compile(self.finisher, folder / "probe.mlir", folder / "device.mlir", *printing)
        if device := _DEVICE.search(read_text(probe)):  # the IR names its device from an early phase on
            half.write_text(_DEVICE.sub(lambda _: device[0], read_text(half), count=1), encoding="utf-8")
        finished = _compile(self.finisher, half, folder / "module.vmfb", f"--compile-from={self.phase}")
        return Binary(finished, imported.entry)

    def load(self, compiled: Binary, imported: Module) -> Function:
        function, convention = self._finishing.load(compiled, imported), imported.convention

        def call(inputs: Sequence[Data]) -> Sequence[Data]:
            arguments = convention.pack(inputs)
            if self.tracing:
                own = replace(compiled, path=compiled.path.with_name("own.vmfb"))
                ours = _trace(self.iree_target(None), own, imported, arguments)
                _compare_traces(ours, _trace(self._finishing, compiled, imported, arguments))
            return convention.unpack(function(arguments))

        return call


def _compile(backend: MlirBackend, source: Path, out: Path, *flags: str) -> Path:
    compiler = Program(backend.compiler or installed_program(), [*backend.all_flags, *flags], eliding=False)
    compiler.compile(Step(source, out))
    return out


def _trace(
    target: IreeTarget, binary: Binary, module: Module, arguments: Sequence[np.ndarray]
) -> list[tuple[str, np.ndarray]]:
    """Each dispatch as it ran, with the numbers in its results."""
    with tempfile.TemporaryDirectory() as folder:
        log = run_module.run(target.program_call(binary, module, arguments, Path(folder))).stderr
    return [
        (
            name,
            np.array(
                [n for line in values.splitlines() for n in _NUMBER.findall(line.partition("=")[2])], float
            ),
        )
        for name, values in _TRACE.findall(log)
    ]


def _compare_traces(ours: Sequence[tuple[str, np.ndarray]], theirs: Sequence[tuple[str, np.ndarray]]) -> None:
    """Names the dispatch at which the error grows most, since rounding creeps and a fault jumps."""
    so_far, jumps = _PRINTED_ERROR, []
    for (name, got), (other, want) in zip(ours, theirs, strict=False):
        if name != other:  # the two have taken different branches, so the fault lies before
            break
        error = _relative_error(got, want)
        jumps.append((error / so_far, name, error))
        so_far = max(so_far, error)
        if np.isinf(error):
            break
    jump, name, error = max(jumps, key=lambda each: each[0], default=(0.0, "", 0.0))
    if jump > 1:
        size = (
            "in their NaNs, infinities or sizes" if np.isinf(error) else f"by {error:.2g} of their magnitude"
        )
        raise Failure(
            "a dispatch differs", f"its results differ {size}", Outcome.MISMATCH, kind=Kind.OUTPUTS, node=name
        )


def _relative_error(got: np.ndarray, want: np.ndarray) -> float:
    finite = np.isfinite(want)
    if got.shape != want.shape or not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return np.inf
    if not np.isfinite(got[finite]).all():
        return np.inf
    difference = np.abs(got[finite] - want[finite]).max(initial=0.0)
    return float(difference and difference / max(np.abs(want[finite]).max(), np.abs(got[finite]).max()))
