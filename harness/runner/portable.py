"""`harness run` commands that still show a failure once the run's folder has been moved or sent on.

The user's own files that such a command needs are copied under `artifacts/_sources`.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from functools import cached_property
from pathlib import Path

from harness.backends.config import load_configs
from harness.core.case_files import files_in
from harness.core.config import Config
from harness.core.errors import UsageError
from harness.core.failure import Kind, Stage
from harness.core.files import read_text, write_atomically
from harness.core.format import formats
from harness.core.options import SAVED_CONFIGS, scoped_archive
from harness.core.results import Result
from harness.runner import artifacts
from harness.runner.messages import Task
from harness.runner.settings import Settings

MOST_BYTES = 32 << 20  # of one case; a larger one is named where it lies
STOCK_COMMANDS = "stock-commands.txt"
_DATA_SUFFIXES = (".pb", ".npy", ".npz", ".bin", ".txt", ".irpa", ".safetensors")


class Portable:
    def __init__(self, settings: Settings, out: Path) -> None:
        self._settings, self._out = settings, out.absolute()
        self._copies: dict[Path, str] = {}
        self._config_options: dict[Config, list[str]] = {}

    def rewrite(self, result: Result, task: Task) -> None:
        """Sets `result.reproduce`, unless that holds stock commands which show the failure."""
        rerun = result.rerun or result.reproduce
        if result.reproduce != rerun:
            if not (result.fault and result.fault.kind == Kind.LIMIT):
                return
            # Stock tools know no limit of time or memory.
            write_atomically(self._out / result.artifacts / STOCK_COMMANDS, f"{result.reproduce}\n")
        options = [word for word in self._settings.rerun_options if _applies(word, result)]
        case, target = task.case, ""
        if result.outcome.failed:
            options = self.with_copies(task.config, options)
            target = self._target(case.standalone)
            if target and case.suite and case.tolerance and case.tolerance.reason:  # the suite file's
                bounds = {"--rtol": case.tolerance.rtol, "--atol": case.tolerance.atol}
                options += [f"{flag}={value}" for flag, value in bounds.items() if value is not None]
        result.reproduce = task.rerun_command(list(dict.fromkeys(options)), target)
        result.rerun = rerun if rerun != result.reproduce else result.rerun

    def with_copies(self, config: Config, options: Iterable[str]) -> list[str]:
        """The options, with the config, its rules and any input named by copies in the folder."""
        kept = [word for word in options if not word.startswith(("--configs=", "--rules="))]
        return [*self._configs_and_rules(config), *map(self._with_copied_file, kept)]

    def _target(self, standalone: str) -> str:
        if not standalone or os.path.exists(standalone):
            return standalone and self._copy(Path(standalone))
        file, _, name = standalone.rpartition("::")
        return f"{self._copy(Path(file))}::{name}" if os.path.isfile(file) else standalone

    def _with_copied_file(self, word: str) -> str:
        flag, _, value = word.partition("=")
        if flag not in ("--input", "--parameters"):
            return word
        name, file = scoped_archive(value, Path())
        return f"{flag}={name}{'=' if name else ''}{self._copy(file)}"

    def _copy(self, path: Path) -> str:
        """The path to give in the run's folder."""
        if path not in self._copies:
            self._copies[path] = str(path)
            with suppress(OSError, UsageError, ValueError):
                files = [file for file in _needed_files(path) if not file.is_relative_to(self._out)]
                stamps = [(file, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
                if stamps and sum(size for _, size, _ in stamps) <= MOST_BYTES:
                    folder = self._folder(path.stem, stamps, lambda into: _mirror(files, path.parent, into))
                    self._copies[path] = f"{folder}/{path.name}"
        return self._copies[path]

    def _folder(self, name: str, content: object, fill: Callable[[Path], object]) -> str:
        """It appears by a rename, since pytest's workers may make the same one at once."""
        digest = hashlib.sha256(ascii(content).encode()).hexdigest()
        relative = artifacts.relative_folder(f"{digest}/{name}", artifacts.SOURCES)
        if not (folder := self._out / relative).exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                (partial := Path(scratch, "files")).mkdir()
                fill(partial)
                artifacts.seal(partial)
                try:
                    partial.rename(folder)
                except OSError:
                    if not folder.exists():
                        raise
        return relative

    def _configs_and_rules(self, config: Config) -> list[str]:
        if config not in self._config_options:
            reference = self._settings.reference
            own = [each for each in (config, reference) if each and each.name not in self._built_in]
            rules, options = config.rules, []
            try:
                options = [f"--configs={self._saved(own)}"] if own else []
            except (OSError, UsageError, TypeError):
                given = [word for word in self._settings.rerun_options if word.startswith("--configs=")]
                self._config_options[config] = [*given, *(f"--rules={spec}" for spec in rules)]
            else:
                specs = (self._copy(Path(spec)) if spec.endswith(".py") else spec for spec in rules)
                self._config_options[config] = [*options, *(f"--rules={spec}" for spec in specs)]
        return self._config_options[config]

    @cached_property
    def _built_in(self) -> set[str]:
        return set(load_configs())

    def _saved(self, configs: list[Config]) -> str:
        """Writes the configs so that they need no other file. Raises UsageError if they come back changed."""
        text = "\n".join(line for config in configs for line in _toml_lines(config))

        def fill(folder: Path) -> None:
            write_atomically(folder / SAVED_CONFIGS, f"{text}\n")
            read = load_configs([folder / SAVED_CONFIGS])
            if any(read[config.name].backend != config.backend for config in configs):
                raise UsageError("a config has no form as a table")

        return f"{self._folder('configs', text, fill)}/{SAVED_CONFIGS}"


def _applies(word: str, result: Result) -> bool:
    """An `--input` or `--dim` that was meant for another case of the run would be refused."""
    flag, _, value = word.partition("=")
    if flag not in ("--input", "--dim") or result.stage == Stage.LOAD:
        return True
    name = value.partition("=")[0] if flag == "--input" else value.rpartition("=")[0]
    return f"{flag} {name}" in result.options_used


def _toml_lines(config: Config) -> Iterator[str]:
    backend = config.backend
    yield f"[configs.{json.dumps(config.name, ensure_ascii=False)}]\nbackend = {json.dumps(config.kind)}"
    for key in fields(backend):
        if key.init and (value := getattr(backend, key.name)) != key.default:
            yield f"{key.name} = {json.dumps(value, ensure_ascii=False)}"


def _needed_files(path: Path) -> Iterable[Path]:
    """Models and data only: whatever else lies beside them must not travel with a report."""
    if path.suffix.lower() == ".py":
        return _python_files(path)
    if not path.is_dir():
        return files_in([path])
    suffixes = (*_DATA_SUFFIXES, *(each for format in formats() for each in format.suffixes if each != ".py"))
    return files_in([file for file in files_in([path]) if file.name.lower().endswith(suffixes)])


def _python_files(path: Path) -> set[Path]:
    """The file and the modules beside it that it imports. Empty if it may read other files."""
    found, waiting = {path}, [path]
    while waiting:
        text = read_text(waiting.pop())
        lines = re.findall(r"^\s*(?:from +(\w+)|import +(.*))", text, re.MULTILINE)
        names = {name for line in lines for name in re.findall(r"\w+", " ".join(line))}
        if "__file__" in text or any((path.parent / name).is_dir() for name in names):
            return set()
        modules = set(filter(Path.is_file, (path.with_name(f"{name}.py") for name in names))) - found
        found |= modules
        waiting += modules
    return found


def _mirror(files: Iterable[Path], root: Path, into: Path) -> None:
    for file in files:
        (copy := into / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
