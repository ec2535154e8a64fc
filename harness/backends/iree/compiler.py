"""Two ways to IREE's compiler that take the same flags: its library in this process, or a program."""

from __future__ import annotations

import ctypes
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from harness.backends.mlir.diagnostics import compile_failure, without_dump
from harness.core.errors import CannotRun
from harness.core.failure import Failure, death, says_out_of_memory
from harness.core.results import Outcome
from harness.core.text import one_line

ELIDE_CONSTANTS = ("--mlir-elide-elementsattrs-if-larger=16", "--mlir-elide-resource-strings-if-larger=64")
# The heading of the dump is the only place where MLIR names the pass that failed.
_DIAGNOSTICS = ("--mlir-print-ir-after-failure", "--mlir-print-op-on-diagnostic=false", *ELIDE_CONSTANTS)
_LARGE_BYTES = 1 << 20
_MAX_LOG = 1 << 22
_MACHINE_TROUBLE = re.compile(
    r"No space left|Permission denied|Too many open|temporarily unavailable|exit code|quota exceeded"
)
# What the compiler says of a flag. After some of these it crashes, and after others it ignores the flag.
_REFUSALS = (
    *(
        "Unknown command line argument",
        r"for the --?[\w-]+ option: ",
        "is not a recognized (?:processor|feature)",
    ),
    *("Unknown (?:ROCM|HIP|Vulkan) target", "missing GPU target", "unregistered device alias"),
    *("backend not registered", r"createTargetMachine\(.*\) failed", "failed to open transform file"),
    "expected preprocessing pass pipeline",
)
_REFUSAL = re.compile(rf"^.*(?:{'|'.join(_REFUSALS)}).*$", re.MULTILINE)
_NOT_STARTED = (126, 127)  # a shell's exit status

# Many passes set up patterns for every loaded op, so a plugin that is not needed still costs time.
_INPUT_PLUGINS = ("input_stablehlo", "input_torch", "input_tosa")
_GPU_PLUGINS = {
    "hal_target_cuda": "cuda",
    "hal_target_metal_spirv": "metal",
    "hal_target_rocm": "hip|rocm|amdgpu",
    "hal_target_vulkan_spirv": "vulkan",
}


class CompileFailure(Failure):
    def __init__(self, log: str) -> None:
        failure = death(1, log) if says_out_of_memory(log) else compile_failure(log)
        super().__init__(failure.signature, failure.message, failure.outcome)
        self.fault, self.log = failure.fault, log
        if self.outcome == Outcome.ERROR and "error: " in log and not _MACHINE_TROUBLE.search(log):
            self.diagnostics = without_dump(log)


@dataclass(frozen=True)
class Step:
    source: Path
    out: Path
    start: str = ""  # phases, as for `--compile-from` and `--compile-to`; a Program always runs them all
    stop: str = ""
    foreign: bool = True  # the source may hold torch, TOSA or StableHLO ops
    batch: bool = False  # a crash is to be survived, since it says nothing about any one case


class Compiler(Protocol):
    def compile(self, step: Step) -> None:
        """Raises Failure."""


class Program:
    def __init__(self, program: str, flags: Sequence[str], *, eliding: bool = True) -> None:
        """`eliding` leaves large constants out of whatever IR is printed, the output included."""
        self._program, self._flags = program, flags
        self._printing = [flag for flag in _DIAGNOSTICS if eliding or flag not in ELIDE_CONSTANTS]

    def compile(self, step: Step) -> None:
        with tempfile.TemporaryFile() as log:
            command = [self._program, *self._flags, *self._printing, str(step.source), "-o", str(step.out)]
            try:
                code = subprocess.call(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            except OSError as error:
                raise CannotRun(f"the compiler {self._program} cannot be started: {error.strerror}") from None
            log.seek(0)
            text = _excerpt(log)
        if code in _NOT_STARTED:
            raise CannotRun(f"the compiler {self._program} cannot be started: {one_line(text, 300)}")
        _check_for_refusal(text, self._flags, step)
        if fatal_signal := signal_behind(code):
            raise death(-fatal_signal, text)
        if code or not step.out.exists():
            raise CompileFailure(text or f"exit status {code} and no output")


def _check_for_refusal(log: str, flags: Sequence[str], step: Step) -> None:
    if (refusal := _REFUSAL.search(log, 0, 1 << 16)) and not _names_targets(step.source):
        said = one_line(refusal[0].rpartition("error: ")[2], 300)
        quoted = re.findall(r"""['"]([^'"\s]+)['"]""", said)
        named = [flag for flag in flags if any(flag.endswith(word) for word in quoted)] or flags
        raise CannotRun(f"the compiler refuses a flag: {said}\n  in {' '.join(named)}")


def _excerpt(log: IO[bytes]) -> str:
    """The start of a log and its first error, which a compile with threads prints after all its IR dumps."""
    text = log.read(_MAX_LOG) + log.readline(_MAX_LOG)
    if b"error: " not in text:
        text += next((line for line in log if b"error: " in line), b"")
    return text.decode(errors="replace")


def signal_behind(code: int) -> int:
    """The signal that an exit status stands for, or 0.

    A wrapper passes a signal on as 128 + N if it is a shell script, and as 256 - N if it is Python.
    """
    if code < 0:
        return -code
    return code - 128 if 128 < code < 160 else 256 - code if 224 < code < 255 else 0


class Library:
    """IREE's compiler as a library. It fixes this process's flags for good.

    A session knows only some of the flags, so they are all set as a command line, which LLVM reads once.
    """

    def __init__(self, flags: Sequence[str], log: Path) -> None:
        from iree.compiler.api import ctypes_dl

        self._api, self._log, self._flags = ctypes_dl, log, flags
        ctypes_dl._initializeGlobalCL("iree-compile", *flags, *_DIAGNOSTICS)
        self._may_drop_plugins = not any(flag.startswith("--iree-plugin") for flag in flags)
        self._unused_targets = [
            plugin for plugin, words in _GPU_PLUGINS.items() if not re.search(words, " ".join(flags))
        ]

    def compile(self, step: Step) -> None:
        if step.batch and sys.platform == "linux":
            self._in_child(step)
            return
        try:
            self._here(step)
        except CompileFailure as failure:
            _check_for_refusal(failure.log, self._flags, step)
            raise

    def _in_child(self, step: Step) -> None:
        """Compiles in a child process.

        The child has none of this process's threads, so it must not use the compiler's pool.
        """
        log_start = self._log.stat().st_size
        if (child := os.fork()) == 0:
            try:
                self._here(step)
                os._exit(0)
            finally:
                os._exit(1)
        if os.waitpid(child, 0)[1]:
            raise CompileFailure(self._read_log(log_start))

    def _here(self, step: Step) -> None:
        api, log_start = self._api, self._log.stat().st_size
        small = step.batch or step.source.stat().st_size < _LARGE_BYTES
        with api.Session() as session:
            with suppress(ValueError):  # before IREE 3.14, a session does not know this flag
                session.set_flags(*(f"--iree-plugin=-{name}" for name in self._idle_plugins(step, small)))
            if small:  # threads would cost more than they save
                session.context.enable_multithreading(False)
            with session.invocation() as invocation:
                invocation.enable_console_diagnostics()
                for end, phase in (("From", step.start), ("To", step.stop)):
                    if phase:
                        set_phase = getattr(api._dylib, f"ireeCompilerInvocationSetCompile{end}Phase")
                        set_phase(ctypes.c_void_p(invocation._inv_p), phase.encode())
                source = api.Source.open_file(session, str(step.source))
                if not (invocation.parse_source(source) and invocation.execute()):
                    raise CompileFailure(self._read_log(log_start))
                with api.Output.open_file(str(step.out)) as output:
                    write = invocation.output_ir_bytecode if step.stop else invocation.output_vm_bytecode
                    try:
                        write(output)
                    except ValueError as error:
                        raise CompileFailure(f"{self._read_log(log_start)}\nerror: {error}") from None
                    output.keep()

    def _idle_plugins(self, step: Step, small: bool) -> list[str]:
        """The compiler's plugins that this step does not need.

        A large module keeps the input plugins, so that the frontends' compile times can be compared.
        """
        if not self._may_drop_plugins or _names_targets(step.source):
            return []
        return [*self._unused_targets, *(_INPUT_PLUGINS if small and not step.foreign else ())]

    def _read_log(self, offset: int) -> str:
        with self._log.open("rb") as file:
            file.seek(offset)
            return _excerpt(file)


def _names_targets(source: Path) -> bool:
    """Whether the MLIR itself names a device.

    A user's own MLIR may ask for a device that the flags do not.
    """
    return source.suffix == ".mlir" and source.is_file() and b"#hal." in source.read_bytes()
