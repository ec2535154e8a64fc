"""A run's folder: `results.jsonl` and `run.json`. Everything after a run reads these and nothing else."""

from __future__ import annotations

import json
import math
import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from harness.core.errors import UsageError
from harness.core.files import reporting_os_errors, write_atomically

FORMAT_VERSION = 1
RESULTS_FILE = "results.jsonl"
INFO_FILE = "run.json"

TOOLCHAIN_PACKAGES = (
    "harness",
    "iree-base-compiler",
    "iree-base-runtime",
    "numpy",
    "onnx",
    "onnxruntime",
    "onnxscript",
    "torch",
    "torch-mlir",
    "transformers",
)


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
    rerun: str = ""  # the `harness run` command, where `reproduce` holds stock commands
    artifacts: str = ""  # folder with the MLIR and inputs of a failure, relative to the run's folder
    reference: str = ""
    max_error: float | None = None
    weak: bool = False  # passed on outputs that are all equal or all NaN
    property_check: str = ""  # the property checked in place of values
    tolerance: str = ""  # an override of the default tolerance, with its reason
    timings: dict[str, float] = field(default_factory=dict)  # seconds, by stage; see docs/reports.md
    cached: bool = False  # the compiler's answer came from the cache, so the compile time says nothing
    peak_memory: int | None = None  # bytes
    verdict: str = ""  # how this compares with the XFAIL list
    expected: str = ""  # what the list says of this case, where the result differs from it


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
    shard: str = ""  # "I/N" for one part of a sharded run
    xfail_dirs: dict[str, str] = field(default_factory=dict)  # suite ("" for paths) to the lists it used


@dataclass
class Run:
    folder: Path
    info: RunInfo
    results: list[Result]


def normal_architecture(name: str) -> str:
    """One name for what Linux, macOS and Windows each call differently."""
    name = name.lower()
    return {"amd64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}.get(name, name)


def current_architecture() -> str:
    return normal_architecture(platform.machine())


def current_toolchain() -> dict[str, str]:
    """The installed versions, found without importing the packages."""
    from importlib import metadata

    versions = {}
    for package in TOOLCHAIN_PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return versions | {"python": platform.python_version()}


def current_run_info(command: Sequence[str], configs: Mapping[str, Mapping[str, str]]) -> RunInfo:
    """`configs` maps each config's name to its "frontend" and "target"."""
    return RunInfo(
        toolchain=current_toolchain(),
        architecture=current_architecture(),
        started=datetime.now(UTC).isoformat(timespec="milliseconds"),
        command=list(command),
        configs={name: dict(parts) for name, parts in configs.items()},
    )


class RunWriter:
    """Writes each result as it comes, so that a killed run keeps them all.

    With `resume`, the results already in the folder stay; a later line for a case and config wins.
    """

    def __init__(self, folder: Path, info: RunInfo, *, resume: bool = False) -> None:
        self.folder = Path(folder)
        self.info = info
        path = self.folder / RESULTS_FILE
        with reporting_os_errors(self.folder, "write"):
            self.folder.mkdir(parents=True, exist_ok=True)
            if resume and path.exists():
                _mend_last_line(path)
            self._file = path.open("ab" if resume else "wb")
        info.finished = False
        self.write_info()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._file.close()

    def write(self, result: Result) -> None:
        with reporting_os_errors(self.folder / RESULTS_FILE, "write"):
            self._file.write(encode_result(result).encode() + b"\n")
            self._file.flush()

    def finish(self) -> None:
        """Records that every case ran. A run that is only closed counts as interrupted."""
        self._file.close()
        self.info.finished = True
        self.write_info()

    def write_info(self) -> None:
        write_atomically(self.folder / INFO_FILE, json.dumps(vars(self.info), indent=2, default=str) + "\n")


def _mend_last_line(path: Path) -> None:
    """Makes the file safe to append to: ends a whole last line, and drops a cut-off one."""
    with path.open("r+b") as file:
        content = file.read()
        last = content.rpartition(b"\n")[2]
        try:
            json.loads(last)
        except ValueError:
            file.truncate(len(content) - len(last))
        else:
            file.write(b"\n")


def encode_result(result: Result) -> str:
    """One line of strict JSON, which has no NaN or infinity: those are the strings "nan" and "inf"."""
    record = dict(vars(result))
    record["max_error"] = None if result.max_error is None else _json_number(result.max_error)
    record["timings"] = {stage: _json_number(round(seconds, 7)) for stage, seconds in result.timings.items()}
    record["peak_memory"] = None if result.peak_memory is None else int(result.peak_memory)
    record["weak"] = bool(result.weak)
    return json.dumps(record, allow_nan=False)


def _json_number(value: float) -> float | str:
    value = float(value)
    return value if math.isfinite(value) else str(value)


def decode_result(record: Any) -> Result:
    """The result in a parsed line. Raises ValueError for anything else."""
    values = _known_fields(record, _RESULT_TYPES, required=("case", "config", "outcome", "stage"))
    values["outcome"] = Outcome(values["outcome"])
    values["stage"] = Stage(values["stage"])
    if "max_error" in values:
        values["max_error"] = float(values["max_error"])
    if "timings" in values:
        values["timings"] = {stage: float(seconds) for stage, seconds in values["timings"].items()}
    if not all(isinstance(op, str) for op in values.get("ops", ())):
        raise ValueError('"ops" is not a list of names')
    if not all(isinstance(version, int) for version in values.get("opsets", {}).values()):
        raise ValueError('"opsets" does not map domains to versions')
    return Result(**values)


def _json_types(cls: type, **given: type | tuple[type, ...]) -> dict[str, Any]:
    """The JSON type of each field: the one given, else that of its default, else a string."""
    types: dict[str, Any] = {}
    for item in fields(cls):
        default = item.default if item.default_factory is MISSING else item.default_factory()
        types[item.name] = str if default is MISSING else type(default)
    return types | given


_RESULT_TYPES = _json_types(Result, max_error=(int, float, str), peak_memory=(int, float))
_INFO_TYPES = _json_types(RunInfo, toolchain=dict)


def _known_fields(record: Any, types: Mapping[str, Any], required: Sequence[str] = ()) -> dict[str, Any]:
    """Unknown keys are left out, so that adding a field needs no new format version."""
    if not isinstance(record, dict):
        raise ValueError("not a JSON object")
    values = {key: value for key, value in record.items() if key in types and value is not None}
    for key, value in values.items():
        if not isinstance(value, types[key]):
            raise ValueError(f'"{key}" cannot be {value!r:.40}')
    for key in required:
        if key not in values:
            raise ValueError(f'"{key}" is missing')
    return values


def read_run(folder: Path | str) -> Run:
    """Reads a run's folder, or the one that holds the given `results.jsonl`. Raises UsageError."""
    folder = Path(folder)
    if folder.name == RESULTS_FILE and folder.is_file():
        folder = folder.parent
    if not (folder / RESULTS_FILE).is_file():
        cause = f"it has no {RESULTS_FILE}" if folder.exists() else "it does not exist"
        raise UsageError(f"{folder} is not a run's folder: {cause}. Give the --out folder of `harness run`.")
    info = _read_info(folder / INFO_FILE)
    results, cut_off = _read_results(folder / RESULTS_FILE)
    if cut_off:
        info.finished = False
        print(f"warning: {folder / RESULTS_FILE}: the last line is cut off, and left out", file=sys.stderr)
    return Run(folder, info, results)


def _read_info(path: Path) -> RunInfo:
    blank: dict[str, Any] = {"toolchain": {}, "architecture": "", "started": ""}
    if not path.exists():
        return RunInfo(**blank, finished=True)
    with reporting_os_errors(path, "read"):
        content = path.read_bytes()
    try:
        record = json.loads(content)
        # The version comes first: in a newer format the other keys may mean anything.
        version = _known_fields(record, {"format": int}).get("format", FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise UsageError(
                f"{path}: results format {version} is newer than this harness reads "
                f"({FORMAT_VERSION}). Upgrade harness."
            )
        info = RunInfo(**blank | _known_fields(record, _INFO_TYPES))
        if not all(isinstance(parts, dict) for parts in info.configs.values()):
            raise ValueError('"configs" does not map names to objects')
    except ValueError as error:
        raise UsageError(f"{path}: not a run description: {error}") from None
    info.toolchain = {package: str(version) for package, version in info.toolchain.items()}
    info.command = [str(word) for word in info.command]
    return info


def _read_results(path: Path) -> tuple[list[Result], bool]:
    """The last result of each case and config, and whether the writer was killed in the middle of a line."""
    results: dict[tuple[str, str], Result] = {}
    with reporting_os_errors(path, "read"), path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            if line.isspace():
                continue
            try:
                record = json.loads(line)
            except ValueError as error:
                if not line.endswith(b"\n"):
                    return list(results.values()), True
                raise UsageError(f"{path}:{number}: not JSON: {getattr(error, 'msg', error)}") from None
            try:
                result = decode_result(record)
            except (ValueError, TypeError) as error:
                raise UsageError(f"{path}:{number}: not a result: {error}") from None
            results[result.case, result.config] = result
    return list(results.values()), False


def read_runs(folders: Sequence[Path]) -> list[Run]:
    """Each folder is a run, or holds runs, as the downloaded shards of a CI matrix do. Oldest first."""
    found: dict[Path, Path] = {}
    for folder in folders:
        parts = [] if (folder / RESULTS_FILE).exists() else sorted(folder.glob(f"*/{RESULTS_FILE}"))
        for part in [path.parent for path in parts] or [folder]:
            found.setdefault(part.resolve(), part)
    runs = [read_run(folder) for folder in found.values()]
    return sorted(runs, key=lambda run: run.info.started) if all(run.info.started for run in runs) else runs
