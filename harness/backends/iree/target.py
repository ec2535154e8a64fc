"""IREE as a target: any of its backends, chosen by flags."""

from __future__ import annotations

import hashlib
import mmap
import platform
import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from iree.compiler import ir

from harness.backends.iree import batches, builds, commands, run_module
from harness.backends.iree import compiler as iree_compiler
from harness.backends.iree.compiler import CompileFailure, Step
from harness.backends.mlir.base import FlatFunction, Module, Target
from harness.core.backend import BatchFailure, Binary, Check
from harness.core.dtypes import DTYPES, dtype_of, signless_name
from harness.core.failure import Failure, Outcome
from harness.core.store import Store
from harness.formats.mlir import iree_runtime, mlir_files

_KERNEL_NAME = re.compile(rb"_dispatch_(\d+)")
_RETYPING_FLAG = re.compile(r"--iree-input-(?:de|pro)mote-(\w+)-to-(\w+)(?:=(?:true|1))?")


class IreeTarget(Target):
    def __init__(
        self, flags: Sequence[str], compiler: str, device: str, log: Path | None, runtime: str = ""
    ) -> None:
        """`compiler` and `runtime` are programs to run in place of the libraries. A worker has a `log`."""
        self._flags, self._own_compiler, self._device = flags, compiler, device
        self._runtime = runtime
        self._program = compiler or builds.installed_program()
        self._in_process = log is not None and not compiler
        self._compiler: iree_compiler.Compiler = (
            iree_compiler.Library(flags, log)
            if log is not None and self._in_process
            else iree_compiler.Program(self._program, flags)
        )

    def check_flags(self) -> None:
        """Raises CannotRun for bad flags. It asks the program, as the library crashes on some values."""
        store, key = Store("good-flags-1"), hashlib.sha256(ascii(self._identity).encode()).hexdigest()
        if self._in_process and not (self._identity and store.read(key)):
            with tempfile.TemporaryDirectory() as scratch, suppress(Failure):
                (source := Path(scratch, "empty.mlir")).write_text("func.func @main() { return }")
                program = iree_compiler.Program(self._program, self._flags)
                program.compile(Step(source, source.with_suffix(".vmfb")))
                store.write(key, b"good")

    def identity(self) -> str:
        return self._identity

    @cached_property
    def _identity(self) -> str:
        flags = self._flags
        if builds.why_unknown(self._own_compiler, flags):
            return ""
        host = platform.node() if any(flag.endswith("=host") for flag in flags) else platform.machine()
        return "\n".join([builds.build_identity(self._program, flags), *flags, host])

    def count_kernels(self, binary: Binary) -> int:
        """Counts a module's kernels by their exported names."""
        with binary.path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return len(set(_KERNEL_NAME.findall(content)))

    def compile(self, module: Module, out: Path) -> Binary:
        self._compiler.compile(Step(self._readable(module.path), out, foreign=module.foreign))
        return Binary(out, module.entry)

    def _readable(self, source: Path) -> Path:
        """The source in a form that the config's compiler can read.

        Another build of the compiler is likelier to read our text than our bytecode.
        """
        return mlir_files.portable_copy(source, source.parent) if self._own_compiler else source

    def compile_batch(self, modules: Sequence[Module], out: Path) -> list[Binary]:
        alike = batches.first_alike(modules)
        distinct = sorted(set(alike))
        try:
            self._compile_joined([modules[position] for position in distinct], out)
        except BatchFailure as failure:
            blamed = {distinct[place] for place in failure.suspects if place < len(distinct)}
            suspects = [position for position, first in enumerate(alike) if first in blamed]
            raise BatchFailure(suspects, early=failure.early) from None
        names = [batches.batch_symbol(distinct.index(first), modules[first].entry) for first in alike]
        return [Binary(out, name, shared=True) for name in names]

    def _compile_joined(self, modules: Sequence[Module], out: Path) -> None:
        source, foreign = out.with_suffix(".mlirbc"), any(module.foreign for module in modules)
        paths = [module.path for module in modules]
        try:
            batches.join(paths, source)
        except (ValueError, ir.MLIRError):
            raise BatchFailure from None
        if foreign and self._in_process:
            # Most failures show in this step, and the rest is quicker without the input dialects loaded.
            converted = out.with_name("converted.mlirbc")
            self._batch_step(Step(source, converted, stop="input", batch=True), paths)
            # A cast that is left over fails only in the very last pass.
            if suspects := batches.positions_holding(converted, "unrealized_conversion_cast"):
                raise BatchFailure(suspects, early=True)
            self._batch_step(Step(converted, out, start="input", foreign=False, batch=True), paths)
        else:
            self._batch_step(Step(self._readable(source), out, foreign=foreign, batch=True), paths)

    def _batch_step(self, step: Step, paths: Sequence[Path]) -> None:
        try:
            self._compiler.compile(step)
        except Failure as failure:
            log = failure.log if isinstance(failure, CompileFailure) else ""
            early = bool(step.stop or (log and "hal.executable" not in log))  # before any kernel is compiled
            raise BatchFailure(batches.positions_blamed(log, paths), early=early) from None

    def load(self, binary: Binary, module: Module) -> FlatFunction:
        if self._runtime:
            function: FlatFunction = partial(self._call_program, binary, module)
        else:
            function = iree_runtime.load(binary, self._device, module.parameters)
        retyped = self._retyping(module)
        if not retyped:
            return function

        def call(inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
            outputs = function([_retype(array, retyped) for array in inputs])
            for i, declared in enumerate(map(dtype_of, module.result_types[: len(outputs)])):
                if declared is not None and declared in retyped and outputs[i].dtype == retyped[declared]:
                    outputs[i] = outputs[i].astype(declared)
            return outputs

        return call

    def _call_program(self, binary: Binary, module: Module, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        with tempfile.TemporaryDirectory() as folder:
            return run_module.call(self.program_call(binary, module, inputs, Path(folder)), Path(folder))

    def program_call(
        self, binary: Binary, module: Module, inputs: Sequence[np.ndarray], folder: Path
    ) -> list[str]:
        """The `iree-run-module` command for a compiled module. Writes the inputs to `folder`."""
        if not (stock := self.run_commands(folder, replace(module, entry=binary.entry), inputs, [])):
            message = "iree-run-module cannot take these arguments"
            raise Failure(message, message, Outcome.UNSUPPORTED)
        program = self._runtime or builds.installed_program("iree-run-module")
        return [
            program,
            f"--module={binary.path}",
            *(word for word in stock[0][1:] if not word.startswith("--module=")),
        ]

    def _retyping(self, module: Module) -> dict[np.dtype, np.dtype]:
        """The element types that flags such as demoting i64 change in the entry function's signature.

        The torch dialect has none, since its interface is fixed before those flags apply.
        """
        if any(result.startswith("!torch.") for result in module.result_types):
            return {}
        matches = (match for flag in self._flags if (match := _RETYPING_FLAG.fullmatch(flag)))
        return {DTYPES[match[1]]: DTYPES[match[2]] for match in matches}

    def compile_command(self, source: Path) -> list[str]:
        return commands.compile_command(self._own_compiler or "iree-compile", source, self._flags)

    def dump_ir(self, source: Path, dump: Path) -> None:
        # By the program and not the library, so that the dump survives a crash.
        printing = ("--mlir-print-ir-after-all", "--mlir-disable-threading", *iree_compiler.ELIDE_CONSTANTS)
        with dump.open("wb") as file:
            command = [self._program, *self.compile_command(source)[1:], *printing]
            subprocess.call(command, stdout=file, stderr=file)

    def run_commands(
        self, folder: Path, module: Module, inputs: Sequence[np.ndarray], checks: Sequence[Check]
    ) -> list[list[str]]:
        retyped = self._retyping(module)
        checks = [
            replace(
                check,
                expected=_retype(check.expected, retyped),
                actual=None if check.actual is None else _retype(check.actual, retyped),
            )
            for check in checks
        ]
        return commands.run_commands(
            self._runtime or "iree-run-module",
            folder,
            module,
            self._device,
            [_retype(x, retyped) for x in inputs],
            checks,
        )


def _retype(array: np.ndarray, retyped: dict[np.dtype, np.dtype]) -> np.ndarray:
    signless = DTYPES.get(signless_name(array.dtype) or "")
    return array.astype(retyped[signless]) if signless is not None and signless in retyped else array
