"""A failure as data, made where it happens. Its signature is rendered from that data."""

from __future__ import annotations

import re
import signal
import traceback
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import Any

import msgspec

from harness.core.errors import LoadError, SkipCase, UndefinedOp, UsageError
from harness.core.text import generalise, shorten

_MAX_OPS_NAMED = 3
_LOG_TAIL = 4000
_LAST_WORDS = re.compile(r"Assertion [`'\"].*failed|LLVM ERROR: .*|UNREACHABLE executed|what\(\): .*")
_NO_MEMORY = re.compile(
    r"bad_alloc|out of memory|failed to allocate|can't allocate memory|cannot allocate memory"
    r"|RESOURCE_EXHAUSTED.*(?:alloc|memory)",
    re.IGNORECASE,
)
_LACKING = re.compile(r"\bunsupported\b|(?:\bnot|n't) (?:yet )?(?:support|implement)", re.IGNORECASE)


class Outcome(StrEnum):
    PASS = "pass"
    COMPILED = "compiled"
    UNSUPPORTED = "unsupported"
    ERROR = "error"
    MISMATCH = "mismatch"
    CRASH = "crash"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out-of-memory"
    SKIPPED = "skipped"

    @property
    def failed(self) -> bool:
        return self not in (Outcome.PASS, Outcome.COMPILED, Outcome.SKIPPED)


class Stage(StrEnum):
    LOAD = "load"
    REFERENCE = "reference"
    IMPORT = "import"
    LOWER = "lower"
    COMPILE = "compile"
    RUN = "run"
    COMPARE = "compare"


class Kind(StrEnum):
    """What sort of thing went wrong. The outcome says how a run counts it."""

    ERROR = "error"  # a message or an exception, of which no more is known
    NO_LOWERING = "no-lowering"
    INVALID_MODEL = "invalid-model"
    DIAGNOSTIC = "diagnostic"  # a compiler's own error
    DEATH = "death"  # a process ended by a signal or an exit
    LIMIT = "limit"  # of time or memory
    OUTPUTS = "outputs"  # they differ from the expected ones
    PROPERTY = "property"  # a property check failed


class Fault(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is known of a failure. It is the `fault` of a line in `results.jsonl`."""

    kind: str  # a Kind
    reason: str = ""  # without the names, paths and sizes that differ between two cases with one cause
    op: str = ""  # the op type that was being handled
    node: str = ""
    pass_name: str = msgspec.field(default="", name="pass")
    signal: str = ""  # such as "SIGSEGV", or "exit status 3"
    ops: tuple[str, ...] = ()  # all op types of the case that the failure names
    in_frontend: bool = False  # in a pass of the compiler that belongs to the importer

    @property
    def signature(self) -> str:
        """The text that failures are grouped by. It has no names or sizes, so it survives a reduction."""
        return ": ".join(part for part in (self.pass_name, self.op, self.signal, self.reason) if part)

    def among(self, ops: Iterable[str]) -> Fault:
        """A copy whose `ops` also has those of a case's op types that the signature mentions."""
        text = self.signature
        named = (op for op in ops if op in text and re.search(rf"(?<!\w){re.escape(op)}(?!\w)", text))
        return msgspec.structs.replace(self, ops=tuple(dict.fromkeys((*self.ops, *named))))


class Failure(Exception):
    """Ends a case. `details` are the other fields of a Fault. With no stage, it is the one in progress."""

    diagnostics = ""  # the compiler's, if the same input will always give them; only these are cached
    certain = False  # no bad moment of the machine can have caused it, so the cache is believed
    needs_shapes = False  # the importer could go on if it knew the shapes of the inputs

    def __init__(
        self,
        reason: str,
        message: str,
        outcome: Outcome = Outcome.ERROR,
        stage: Stage | None = None,
        *,
        kind: Kind = Kind.ERROR,
        **details: Any,
    ) -> None:
        super().__init__(message)
        self.fault = Fault(str(kind), reason, **details)
        self.message, self.outcome, self.stage = message, outcome, stage

    @property
    def signature(self) -> str:
        return self.fault.signature

    def in_pass(self, name: str, stage: Stage | None = None) -> Failure:
        """Records the pass or pipeline in which this failure happened, and returns the failure."""
        self.fault = msgspec.structs.replace(self.fault, pass_name=name)
        self.message, self.stage = f"in {name}, {self.message}", stage or self.stage
        return self


def with_ops(signature: str, ops: Sequence[str]) -> str:
    """Adds a small model's op types to a failure that names no op, such as a mismatch or a signal."""
    kinds = sorted(set(ops) - {"Constant"})
    return f"{signature} [in {', '.join(kinds)}]" if 0 < len(kinds) <= _MAX_OPS_NAMED else signature


def names_no_op(outcome: Outcome, stage: Stage | None) -> bool:
    """Such a failure's signature says what went wrong, and only the ops of its case say where."""
    return stage in (Stage.RUN, Stage.COMPARE) or outcome == Outcome.CRASH


def without_ops(signature: str) -> str:
    """Undoes `with_ops`. What is left stays the same as a model is cut down."""
    return re.sub(r" \[in [^\[\]]*\]$", "", signature)


def says_out_of_memory(text: str) -> bool:
    return _NO_MEMORY.search(text) is not None


def says_unsupported(text: str) -> bool:
    """Whether a runtime's own message says that it lacks something, and not that something went wrong."""
    return _LACKING.search(text) is not None


def death(exit_code: int, log: str) -> Failure:
    """The failure of a process that ended by itself. A negative code is a signal."""
    how = signal_name(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
    tail = shorten(log[-_LOG_TAIL:])
    if says_out_of_memory(log):
        return out_of_memory(f"an allocation failed ({how})\n{tail}")
    if how == "SIGKILL":
        message = "killed by SIGKILL, which is how the system ends a process when memory runs out"
        return out_of_memory(message, "killed by the system")
    last_words = _LAST_WORDS.search(log)
    reason, message = generalise(last_words[0]) if last_words else "", f"the process died with {how}\n{tail}"
    return Failure(reason, message.strip(), Outcome.CRASH, kind=Kind.DEATH, signal=how)


def out_of_memory(message: str, reason: str = "allocation failed") -> Failure:
    return Failure(reason, message, Outcome.OUT_OF_MEMORY, kind=Kind.LIMIT)


def failure_from(error: BaseException) -> Failure:
    """The failure that an exception in a case, a reference or a backend stands for."""
    text = str(error)
    if isinstance(error, SkipCase):
        return Failure("", text, Outcome.SKIPPED)
    if isinstance(error, MemoryError) or says_out_of_memory(text):
        return out_of_memory(f"an allocation failed: {text}")
    if isinstance(error, LoadError | UsageError):
        reason = generalise(text.partition(": ")[2] if _starts_with_file(text) else text, keep_quoted=False)
        if isinstance(error, UndefinedOp):
            return Failure(reason, shorten(text), Outcome.UNSUPPORTED, kind=Kind.NO_LOWERING)
        return Failure(reason, shorten(text))
    name, frame = type(error).__name__, traceback.extract_tb(error.__traceback__)[-1]
    place = f"raised in {frame.name}, {frame.filename}:{frame.lineno}"
    return Failure(f"{name}: {generalise(text, keep_quoted=False)}", f"{name}: {shorten(text)}\n{place}")


def _starts_with_file(message: str) -> bool:
    start, separator, _ = message.partition(": ")
    return bool(separator) and ("/" in start or "\\" in start or "." in start[-8:])


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
