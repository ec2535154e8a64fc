"""The output folder of one triage."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from harness.core.backend import Repro
from harness.core.case import Case, Subject
from harness.core.config import Config
from harness.core.errors import UsageError
from harness.core.files import read_text, reporting_os_errors, write_atomically
from harness.core.results import Result, Stage
from harness.core.specimen import Specimen
from harness.triage.finding import Finding
from harness.triage.issue import issue_text

CASE_FOLDER = "case"
IR_CASE_FOLDER = "ir-case"
RECORD = "triage.json"
REPRO = "repro.mlir"
_OWN_FILES = (
    RECORD,
    REPRO,
    IR_CASE_FOLDER,
    "repro",
    "repro.sh",
    "issue.md",
    "input_[0-9]*.bin",
    "expected_output_[0-9]*.bin",
    "flag_[0-9]*",
    "parameters_[0-9]*",
)


class Output:
    def __init__(self, folder: Path, artifacts: Path | None) -> None:
        self.folder, self._artifacts = folder, artifacts

    def check_usable(self, case: Case) -> None:
        """Refuses an output folder in which triage would replace files that it did not write."""
        with reporting_os_errors(self.folder, "write"):
            self.folder.mkdir(parents=True, exist_ok=True)
        own = [self.folder / CASE_FOLDER, *self._own_files()]
        if case.target and any(Path(case.target).resolve().is_relative_to(path.resolve()) for path in own):
            raise UsageError(f"{case.target} would be replaced by its own triage; choose another --out")
        if not (self.folder / RECORD).exists() and (taken := next(filter(Path.exists, own), None)):
            raise UsageError(f"{taken} is in the way, and no earlier triage wrote it; choose another --out")

    def _own_files(self) -> list[Path]:
        return [path for pattern in _OWN_FILES for path in self.folder.glob(pattern)]

    def clear(self) -> None:
        with reporting_os_errors(self.folder, "write"):
            shutil.rmtree(self.folder / CASE_FOLDER, ignore_errors=True)
            for path in self._own_files():
                shutil.rmtree(path) if path.is_dir() else path.unlink()

    def write_case(self, specimen: Specimen | None, subject: Subject) -> None:
        """Writes the reduced case.

        With no specimen, it writes the model as given, if that has a file form.
        """
        folder = self.folder / CASE_FOLDER
        with reporting_os_errors(folder, "write"):
            if specimen is not None:
                specimen.save(folder)
            else:
                subject.model.save(folder, subject.data_sets)

    def imported_case(self, config: Config, failure: Result) -> Case | None:
        """The compiler's input in the failing check, as a case of its own."""
        artifacts = self._artifacts_of(failure)
        return config.backend.case_in(artifacts, _stock_commands(failure)) if artifacts else None

    def write_ir_case(self, specimen: Specimen) -> None:
        with reporting_os_errors(self.folder / IR_CASE_FOLDER, "write"):
            specimen.save(self.folder / IR_CASE_FOLDER)

    def write_repro(self, config: Config, failure: Result, peers: Mapping[Config, Result]) -> Repro:
        """Keeps the compiler's input and the data of the failing check, with the stock commands for them."""
        with reporting_os_errors(self.folder, "write"):
            if (artifacts := self._artifacts_of(failure)) is None:
                return (
                    self._stand_in(failure, peers)
                    if failure.stage in (Stage.IMPORT, Stage.LOWER)
                    else Repro()
                )
            repro = config.backend.write_repro(artifacts, _stock_commands(failure), self.folder)
            if repro.commands:
                script = self.folder / "repro.sh"
                write_atomically(script, f'#!/bin/sh\ncd "$(dirname "$0")" &&\n{repro.commands}\n')
                script.chmod(script.stat().st_mode | 0o111)
        return repro

    def _stand_in(self, failure: Result, peers: Mapping[Config, Result]) -> Repro:
        """A failure to import leaves no MLIR, so the file shows the model as another config imports it."""
        header = f"// {failure.config} gives no MLIR for this model: {failure.outcome} at {failure.stage}.\n"
        repro = Repro()
        for config, peer in peers.items():
            if artifacts := self._artifacts_of(peer):
                with tempfile.TemporaryDirectory() as scratch:
                    if (theirs := config.backend.write_repro(artifacts, "", Path(scratch))).file == REPRO:
                        header += f"// This is the model as {peer.config} imports it.\n"
                        header, repro = header + read_text(Path(scratch, REPRO)), theirs
                        break
        write_atomically(self.folder / REPRO, header)
        return repro

    def discard_artifacts(self, result: Result) -> None:
        if artifacts := self._artifacts_of(result):
            shutil.rmtree(artifacts, ignore_errors=True)

    def _artifacts_of(self, result: Result) -> Path | None:
        folder = (
            self._artifacts.absolute() / result.artifacts if self._artifacts and result.artifacts else None
        )
        return folder if folder and folder.is_dir() else None

    def write_reports(self, finding: Finding) -> None:
        write_atomically(self.folder / RECORD, json.dumps(finding.record(), indent=2) + "\n")
        if finding.result.outcome.failed:
            write_atomically(self.folder / "issue.md", issue_text(finding))


def _stock_commands(failure: Result) -> str:
    """As they are given in the folder of its artifacts."""
    stock = "" if failure.reproduce == failure.rerun else failure.reproduce
    return stock.replace(f"{Path(failure.artifacts)}{os.sep}", "")
