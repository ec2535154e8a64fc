"""Move a case that triage has reduced into a suite, run it there, and list how it fails."""

from __future__ import annotations

import argparse
import json
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import cli
from harness.cases.suite import FORMAT_VERSION, SUITE_FILE, read_suite, suite_folders
from harness.cli import options
from harness.core.errors import UsageError
from harness.core.files import read_text, reporting_os_errors, write_atomically
from harness.core.results import read_run
from harness.core.schema import validate, versioned
from harness.triage import finding
from harness.triage.output import CASE_FOLDER, RECORD


@dataclass(frozen=True)
class _Record:
    config: str
    outcome: str
    ops: list[str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("findings", metavar="DIR", type=Path, nargs="+", help="a folder of triage, such as RUN/triage/1")
    add("--suite", metavar="SUITE|DIR", required=True, help="a suite of case folders; a new one is made")
    add("--name", help="of the case (default: from its ops)")
    add("-c", "--config", metavar="CONFIG", action="append", help="default: the suite's, and the finding's")
    add("--xfail-dir", metavar="DIR", type=Path, help="the folder of lists (default: the suite's)")
    options.add_config_options(add)


def main(args: argparse.Namespace) -> int:
    records = {folder: _read(folder) for folder in args.findings}
    if args.name and (len(records) > 1 or not re.fullmatch(r"\w[\w.-]*", args.name)):
        raise UsageError("--name is for one finding, and takes letters, digits, dots and dashes")
    configs = list(dict.fromkeys(record.config for record in records.values()))
    for name in configs:
        options.one_config(args, name)
    suite = read_suite(_suite_folder(args.suite, configs))
    names = [_copy(folder, suite.folder, args.name or _name(record)) for folder, record in records.items()]
    words = [f"{suite.folder}::{suite.name}/{name}" for name in names]
    words += [f"--config={name}" for name in args.config or dict.fromkeys([*suite.default_configs, *configs])]
    words += [f"--configs={path}" for path in args.configs or ()]
    words += [f"--rules={spec}" for spec in args.rules or ()]
    lists = [f"--xfail-dir={args.xfail_dir}"] if args.xfail_dir else []
    with tempfile.TemporaryDirectory(prefix="harness-adopt-") as out:
        if (status := cli.main(["run", *words, *lists, f"--out={out}"])) > 1:
            for name in names:
                shutil.rmtree(suite.folder / name)
            return status
        failing = {result.case.split("/")[1] for result in read_run(out).results if result.outcome.failed}
        status = cli.main(["xfail", "update", out, *lists])
    for name in names:
        print(f"Added {suite.folder / name}{'' if name in failing else ', which passes on these configs'}")
    return status


def _read(folder: Path) -> _Record:
    path = folder / RECORD
    if not (path.is_file() and (folder / CASE_FOLDER).is_dir()):
        raise UsageError(f"{folder} is no folder of triage: it needs {RECORD} and {CASE_FOLDER}/")
    try:
        record = json.loads(read_text(path))
    except ValueError as error:
        raise UsageError(f"{path}: not JSON: {error}") from None
    return validate(versioned(record, finding.FORMAT_VERSION, path), _Record, path, ignore_unknown=True)


def _suite_folder(word: str, configs: list[str]) -> Path:
    """A bare name that no suite has yet becomes a folder under `suites/` here."""
    is_name = Path(word).name == word and not Path(word).is_dir()
    folder = suite_folders().get(word, Path("suites", word)) if is_name else Path(word)
    if folder.resolve().is_relative_to(Path(__file__).resolve().parents[1]):
        raise UsageError(f"the suite {word} is the installed package's, and read-only; name one of your own")
    if not (folder / SUITE_FILE).exists():
        write_atomically(
            folder / SUITE_FILE, f"format = {FORMAT_VERSION}\ndefault_configs = {json.dumps(configs)}\n"
        )
    return folder


def _name(record: _Record) -> str:
    words = [*(op.rpartition(".")[2] for op in record.ops[:3]), record.outcome]
    return re.sub(r"\W+", "_", "_".join(words)).lower()


def _copy(source: Path, suite: Path, name: str) -> str:
    """Gives the name that it got, since no case is ever replaced."""
    free, number = name, 1
    while (suite / free).exists():
        free = f"{name}_{(number := number + 1)}"
    with reporting_os_errors(suite / free, "write"):
        shutil.copytree(source / CASE_FOLDER, suite / free)
    return free
