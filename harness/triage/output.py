"""The output folder of one triage."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from harness.core.case import Case, OnnxModel, Subject, TorchModel
from harness.core.errors import UsageError
from harness.core.files import reporting_os_errors, write_atomically
from harness.core.results import Result
from harness.core.specimen import Specimen
from harness.triage.finding import Finding
from harness.triage.issue import issue_text

CASE_FOLDER = "case"
RECORD = "triage.json"
REPRO = "repro.mlir"
_OWN_FILES = (RECORD, REPRO, "repro.sh", "issue.md", "input_[0-9]*.bin", "expected_output_[0-9]*.bin")


class Output:
    def __init__(self, folder: Path, artifacts: Path | None) -> None:
        self.folder, self._artifacts = folder, artifacts

    def check_usable(self, case: Case) -> None:
        """Only what an earlier triage wrote is ever replaced."""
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
                path.unlink()

    def write_case(self, specimen: Specimen | None, subject: Subject, case: Case) -> None:
        """With no specimen, the model as it was given, if it has a form as a file."""
        folder, model = self.folder / CASE_FOLDER, subject.model
        with reporting_os_errors(folder, "write"):
            if specimen is not None:
                specimen.save(folder)
            elif isinstance(model, TorchModel):
                if (source := Path(case.target)).is_file() and source.suffix != ".py":
                    folder.mkdir()
                    shutil.copy(source, folder)
            elif text := model.torch_onnx if isinstance(model, OnnxModel) else model.text:
                write_atomically(folder / "model.mlir", text)
            elif isinstance(model, OnnxModel):
                from harness.formats.onnx.folders import write_case_folder

                base_dir = model.path.parent if model.path else None
                write_case_folder(folder, model.proto, subject.data_sets, base_dir=base_dir)

    def write_repro(self, failure: Result, peers: Sequence[Result]) -> str:
        """Keeps the MLIR and the inputs of the failing check, and gives the stock commands for them."""
        if (source := self._module_of(failure)) is None:
            self._write_stand_in(failure, peers)
            return ""
        write_atomically(self.folder / REPRO, _text_of(source))
        with reporting_os_errors(self.folder, "write"):
            for data in source.parent.glob("*.bin"):
                shutil.copy(data, self.folder)
        if failure.reproduce.startswith("harness run"):  # this target has no stock tools
            return ""
        commands = failure.reproduce.replace(str(source), REPRO).replace(f"{source.parent}{os.sep}", "")
        script = self.folder / "repro.sh"
        write_atomically(script, f'#!/bin/sh\ncd "$(dirname "$0")" &&\n{commands}\n')
        script.chmod(script.stat().st_mode | 0o111)
        return commands

    def _write_stand_in(self, failure: Result, peers: Sequence[Result]) -> None:
        """A failure to import leaves no MLIR, so the file shows the model as another config imports it."""
        header = f"// {failure.config} gives no MLIR for this model: {failure.outcome} at {failure.stage}.\n"
        for peer in peers:
            if source := self._module_of(peer):
                header += f"// This is the model as {peer.config} imports it.\n{_text_of(source)}"
                break
        write_atomically(self.folder / REPRO, header)

    def discard_artifacts(self, result: Result) -> None:
        if source := self._module_of(result):
            shutil.rmtree(source.parent, ignore_errors=True)

    def _module_of(self, result: Result) -> Path | None:
        if self._artifacts is None or not result.artifacts:
            return None
        return next((self._artifacts.absolute() / result.artifacts).glob("module.mlir*"), None)

    def write_reports(self, finding: Finding) -> None:
        write_atomically(self.folder / RECORD, json.dumps(finding.record(), indent=2) + "\n")
        if finding.result.outcome.failed:
            write_atomically(self.folder / "issue.md", issue_text(finding, self.folder / REPRO))


def _text_of(source: Path) -> str:
    if source.suffix == ".mlir":
        return source.read_text(encoding="utf-8")
    from harness.formats.mlir.mlir_files import as_text

    return as_text(source)
