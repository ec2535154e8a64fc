"""A run's folder: `results.jsonl` and `run.json`. Everything after a run reads these and nothing else."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec

from harness.core.errors import UsageError
from harness.core.failure import Failure, Fault, Kind, Outcome, Stage, with_ops, without_ops
from harness.core.files import read_text, reporting_os_errors, write_atomically
from harness.core.measures import Difference, Noise
from harness.core.schema import validate, versioned
from harness.core.toolchain import current_architecture, current_toolchain, source_digest

FORMAT_VERSION = 1
RESULTS_FILE = "results.jsonl"
INFO_FILE = "run.json"
TRIAGE_INDEX_FORMAT = 1  # of `triage/index.json`, which triage writes and the report reads


@dataclass
class Result:
    """One case on one config: a line of `results.jsonl`. Readers ignore keys that they do not know."""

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
    reproduce: str = ""  # shell commands to give in the run's folder, with stock tools where there are any
    rerun: str = ""  # the `harness run` command for the user's own files, where `reproduce` is another
    artifacts: str = ""  # folder with the MLIR and inputs of a failure, relative to the run's folder
    reference: str = ""
    max_error: float | None = None
    noise: Noise | None = None  # of a pass by the rounding rule, or a case that it finds inconclusive
    difference: Difference | None = None  # of a mismatch in values
    weak: bool = False  # passed on outputs that are all equal or all NaN
    property_check: str = ""  # the property checked in place of values
    tolerance: str = ""  # an override of the default tolerance, with its reason
    timings: dict[str, float] = field(default_factory=dict)  # seconds, by stage; see docs/reports.md
    cached: bool = False  # the compiler's answer came from the cache, so the compile time says nothing
    peak_memory: int | None = None  # bytes
    verdict: str = ""  # how this compares with the XFAIL list
    expected: str = ""  # what the list says of this case, where the result differs from it
    notes: list[str] = field(default_factory=list)  # of the list's entry for this case
    links: list[str] = field(default_factory=list)  # likewise
    fault: Fault | None = None  # read it through `fault_of`
    specialised: bool = False  # compiled for the shapes of each data set, as the model leaves a rank open
    module_size: int | None = None  # bytes of the compiled module, if it was compiled alone
    dispatches: int | None = None  # the kernels in that module
    remarks: list[str] = field(default_factory=list)  # on how it was run, such as with made-up weights
    options_used: list[str] = field(default_factory=list)  # such as "--dim batch"; see `mark_used`
    facets: dict[str, list[str]] = field(default_factory=dict)  # by op: its dtypes, attributes and so on
    digest: str = ""  # of the case, its files and its config, by which `--resume` knows that it still holds

    @property
    def by_rounding(self) -> bool:
        """Whether it misses the tolerance, and passes by the rounding rule."""
        return self.outcome == Outcome.PASS and self.noise is not None

    def fail(self, failure: Failure, *, name_ops: bool = False) -> None:
        """Records how the case ended. `name_ops` is for failures that name no op of their own."""
        self.outcome, self.stage, self.message = failure.outcome, failure.stage or self.stage, failure.message
        if self.outcome.failed:
            self.fault = failure.fault.among(self.ops)
            self.signature = with_ops(failure.signature, self.ops if name_ops else ())


class Cause(NamedTuple):
    """What failures are grouped by."""

    outcome: Outcome
    stage: Stage
    signature: str

    @classmethod
    def of(cls, result: Result) -> Cause:
        return cls(result.outcome, result.stage, result.signature)

    def __str__(self) -> str:
        return f"{self.outcome} at {self.stage}" + (f": {self.signature}" if self.signature else "")

    def describe(self) -> str:
        """Where it is no failure, the stage says nothing."""
        return str(self) if self.outcome.failed else self.outcome.value


def group_by_cause(results: Iterable[Result]) -> dict[Cause, list[Result]]:
    """The failures, largest group first."""
    groups: dict[Cause, list[Result]] = {}
    for result in results:
        if result.outcome.failed:
            groups.setdefault(Cause.of(result), []).append(result)
    return dict(sorted(groups.items(), key=lambda item: (-len(item[1]), item[0])))


def fault_of(result: Result) -> Fault:
    """A result's fault. For one that was stored without, what its signature and message still tell."""
    if result.fault is not None:
        return result.fault
    reason, refused = without_ops(result.signature), result.outcome == Outcome.UNSUPPORTED
    return Fault(
        str(Kind.NO_LOWERING if refused else Kind.ERROR),
        reason,
        ops=tuple(op for op in result.ops if refused and f"\n  {op} " in result.message),
        in_frontend=result.stage == Stage.COMPILE and bool(_STORED_FRONTEND_FAULT.search(reason)),
    ).among(result.ops)


_STORED_FRONTEND_FAULT = re.compile(r"\b(?:onnx|torch|aten)\.\w|\bConvertTorch")


@dataclass
class RunInfo:
    """`run.json`."""

    toolchain: dict[str, str] = field(default_factory=dict)  # package name to version
    architecture: str = ""
    started: str = ""  # ISO 8601, UTC
    command: list[str] = field(default_factory=list)
    configs: dict[str, dict[str, str]] = field(default_factory=dict)  # name to its frontend and target
    finished: bool = False
    format: int = FORMAT_VERSION
    shard: str = ""  # "I/N" for one part of a sharded run
    xfail_dirs: dict[str, str] = field(default_factory=dict)  # suite ("" for paths) to the lists it used
    ancestors: dict[str, list[str]] = field(default_factory=dict)  # a config to those that it extends
    source: str = ""  # a hash of the harness's code
    limits: dict[str, float] = field(default_factory=dict)  # of time and memory


@dataclass
class Run:
    folder: Path
    info: RunInfo
    results: list[Result]


def current_run_info(command: Sequence[str], configs: Mapping[str, Mapping[str, str]]) -> RunInfo:
    """`configs` maps each config's name to its "frontend" and "target"."""
    return RunInfo(
        toolchain=current_toolchain(),
        architecture=current_architecture(),
        started=datetime.now(UTC).isoformat(timespec="milliseconds"),
        command=list(command),
        configs={name: dict(parts) for name, parts in configs.items()},
        source=source_digest(),
    )


class RunWriter:
    """Writes each result as it comes, so that a killed run keeps them all.

    The folder's earlier results are replaced by those in `kept`.
    """

    def __init__(self, folder: Path, info: RunInfo, kept: Iterable[Result] = ()) -> None:
        self.folder, self.info = Path(folder), info
        path = self.folder / RESULTS_FILE
        # The results go first, so that a kill in between cannot leave old ones under a new description.
        write_atomically(path, "".join(f"{encode_result(result)}\n" for result in kept))
        info.finished = False
        self.write_info()
        with reporting_os_errors(path, "write"):
            self._file = path.open("ab", buffering=0)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def write(self, result: Result) -> None:
        line = memoryview(encode_result(result).encode() + b"\n")
        with reporting_os_errors(self.folder / RESULTS_FILE, "write"):
            while line:
                line = line[self._file.write(line) :]

    def finish(self) -> None:
        """Records that every case ran. A run that is only closed counts as interrupted."""
        self._file.close()
        self.info.finished = True
        self.write_info()

    def write_info(self) -> None:
        write_atomically(self.folder / INFO_FILE, json.dumps(vars(self.info), indent=2, default=str) + "\n")


def encode_result(result: Result) -> str:
    """One line of strict JSON, which has no NaN or infinity: those are the strings "nan" and "inf"."""
    record = dict(vars(result))
    record["max_error"] = None if result.max_error is None else _json_number(result.max_error)
    record["timings"] = {stage: round(seconds, 7) for stage, seconds in result.timings.items()}
    record["peak_memory"] = None if result.peak_memory is None else int(result.peak_memory)
    record["weak"] = bool(result.weak)
    return json.dumps(record, allow_nan=False, default=msgspec.to_builtins)


def _json_number(value: float) -> float | str:
    value = float(value)
    return value if math.isfinite(value) else str(value)


_DECODER = msgspec.json.Decoder(Result, strict=False)


def decode_result(line: bytes | str, where: object = "a result") -> Result:
    """Raises ValueError for a line that is not JSON, and UsageError for JSON that is no result."""
    with suppress(msgspec.DecodeError, UnicodeError):
        return _DECODER.decode(line)
    # The slow way takes nulls and the escapes of undecodable file names, and explains what it refuses.
    record: Any = json.loads(line)
    if isinstance(record, dict) and record.get("max_error") in ("nan", "inf", "-inf"):
        record["max_error"] = float(record["max_error"])
    return validate(record, Result, f"{where}: not a result", ignore_unknown=True)


def read_run(folder: Path | str, *, decoder: msgspec.json.Decoder[Any] = _DECODER) -> Run:
    """Reads a run's folder, or the one that holds the given `results.jsonl`. Raises UsageError."""
    folder = Path(folder)
    if folder.name == RESULTS_FILE and folder.is_file():
        folder = folder.parent
    if not (folder / RESULTS_FILE).is_file():
        cause = f"it has no {RESULTS_FILE}" if folder.exists() else "it does not exist"
        raise UsageError(f"{folder} is not a run's folder: {cause}. Give the --out folder of `harness run`.")
    info = read_info(folder / INFO_FILE)
    results, cut_off = _read_results(folder / RESULTS_FILE, decoder)
    if cut_off:
        info.finished = False
        print(f"warning: {folder / RESULTS_FILE}: the last line is cut off, and left out", file=sys.stderr)
    return Run(folder, info, results)


def read_info(path: Path) -> RunInfo:
    if not path.exists():
        return RunInfo(finished=True)
    try:
        record = json.loads(read_text(path))
    except ValueError as error:
        raise UsageError(f"{path}: not a run description: {error}") from None
    return validate(versioned(record, FORMAT_VERSION, path), RunInfo, path, ignore_unknown=True)


def _read_results(path: Path, decoder: msgspec.json.Decoder[Any]) -> tuple[list[Result], bool]:
    """The last result of each case and config, and whether the writer was killed in the middle of a line."""
    results: dict[tuple[str, str], Result] = {}
    with reporting_os_errors(path, "read"), path.open("rb") as file:
        # All at once is quicker, which a year of nights needs. Line by line takes more, and explains.
        with suppress(msgspec.DecodeError, UnicodeError):
            return list({(r.case, r.config): r for r in decoder.decode_lines(file.read())}.values()), False
        file.seek(0)
        for number, line in enumerate(file, start=1):
            if line.isspace():
                continue
            try:
                result = decode_result(line, f"{path}:{number}")
            except ValueError as error:
                if not line.endswith(b"\n"):
                    return list(results.values()), True
                raise UsageError(f"{path}:{number}: not JSON: {getattr(error, 'msg', error)}") from None
            results[result.case, result.config] = result
    return list(results.values()), False
