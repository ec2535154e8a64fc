"""A run's folder: `results.jsonl` and `run.json`. Everything after a run reads these and nothing else."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

FORMAT_VERSION = 1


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


@dataclass
class Result:
    """One case on one config: a line of `results.jsonl`."""

    case: str
    config: str
    outcome: Outcome
    stage: Stage
    suite: str = ""  # empty for a path given on the command line
    variant: str = ""  # "dynamic", "constant", a dtype; empty for the case as it is
    ops: list[str] = field(default_factory=list)
    opsets: dict[str, int] = field(default_factory=dict)
    signature: str = ""
    message: str = ""
    reproduce: str = ""  # shell commands, with stock tools where there is MLIR to give them
    artifacts: str = ""  # folder with the MLIR and inputs of a failure, relative to the run's folder
    reference: str = ""
    max_error: float | None = None
    weak: bool = False  # passed on outputs that are all equal or all NaN
    property_check: str = ""  # the property checked in place of values
    tolerance: str = ""  # an override of the default tolerance, with its reason
    timings: dict[str, float] = field(default_factory=dict)  # seconds, by stage
    peak_memory: int | None = None  # bytes
    verdict: str = ""  # how this compares with the XFAIL list


@dataclass
class RunInfo:
    """`run.json`."""

    toolchain: dict[str, str]  # package name to version
    architecture: str
    started: str  # ISO 8601, UTC
    command: list[str] = field(default_factory=list)
    configs: dict[str, dict[str, str]] = field(default_factory=dict)  # name to its frontend and target
    finished: bool = False
    format: int = FORMAT_VERSION
