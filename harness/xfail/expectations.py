"""Judges results by the lists."""

from __future__ import annotations

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

from harness.core.errors import UsageError
from harness.core.results import Outcome, Result, RunInfo, Stage
from harness.core.schema import listed
from harness.core.toolchain import current_architecture
from harness.xfail.entries import Group, entry_name, list_in_force, list_path, toolchain_changes
from harness.xfail.listfile import read_list


class Verdict(StrEnum):
    NEW_FAILURE = "new-failure"
    CHANGED_FAILURE = "changed-failure"  # another outcome or stage, or a far worse mismatch
    UNEXPECTED_PASS = "unexpected-pass"
    CHANGED_SIGNATURE = "changed-signature"  # reported, but compilers reword their errors: it fails no run
    EXPECTED_FAILURE = "expected-failure"
    OK = "ok"
    SKIPPED = "skipped"

    @property
    def unexpected(self) -> bool:
        return self in (Verdict.NEW_FAILURE, Verdict.CHANGED_FAILURE, Verdict.UNEXPECTED_PASS)

    @property
    def label(self) -> str:
        return self.replace("-", " ")


def verdict_of(result: Result, entry: Group | None) -> Verdict:
    if result.outcome == Outcome.SKIPPED:
        return Verdict.SKIPPED
    if entry is not None and entry.allows(result):
        if entry.is_exceeded(result):
            return Verdict.CHANGED_FAILURE
        if entry.signature_differs(result):
            return Verdict.CHANGED_SIGNATURE
        return Verdict.EXPECTED_FAILURE if result.outcome.failed else Verdict.OK
    listed = entry is not None and any(outcome.failed for outcome in entry.outcomes)
    if result.outcome.failed:
        return Verdict.CHANGED_FAILURE if listed else Verdict.NEW_FAILURE
    return Verdict.UNEXPECTED_PASS if listed else Verdict.OK


class Expectations:
    """The lists in one folder, each read when first needed. With no folder, every case should pass."""

    def __init__(self, xfail_dir: Path | None, *, architecture: str | None = None) -> None:
        self._folder = None if xfail_dir is None else Path(xfail_dir)
        if self._folder is not None and self._folder.is_file():
            raise UsageError(f"{self._folder} is a file. Give the folder that holds <suite>/<config>.toml.")
        self._architecture = architecture or current_architecture()
        self._entries: dict[tuple[str, str], dict[str, Group]] = {}
        self._toolchains: dict[Path, dict[str, str]] = {}
        self._ancestors: dict[str, Sequence[str]] = {}
        self._borrowed: list[str] = []

    def inherit(self, config: str, ancestors: Sequence[str]) -> None:
        """Until `config` has a list of its own, that of the nearest config that it extends judges it."""
        self._ancestors[config] = ancestors

    def path_for(self, suite: str, config: str) -> Path | None:
        """The list that judges this config, if there is one."""
        lineage = (config, *self._ancestors.get(config, ()))
        return self._folder and list_in_force(self._folder, suite, lineage)

    def names(self, suite: str, config: str) -> set[str]:
        self._entry(suite, config, "")
        return set(self._entries[suite, config])

    def judge(self, result: Result) -> Verdict:
        """Also stores the verdict in the result, the entry's notes and links, and the entry if it differs."""
        entry = self._entry(result.suite, result.config, result.case)
        verdict = verdict_of(result, entry)
        differs = verdict.unexpected or verdict == Verdict.CHANGED_SIGNATURE
        result.verdict = verdict.value
        result.expected = entry.describe(entry_name(result.suite, result.case)) if entry and differs else ""
        remarks = entry.remarks if entry else {}
        result.notes, result.links = (list(listed(remarks.get(key, []))) for key in ("note", "link"))
        return verdict

    def explain(self, result: Result) -> str:
        """The verdict, with what was expected and what happened."""
        entry = self._entry(result.suite, result.config, result.case)
        verdict = verdict_of(result, entry)
        actual = describe_result(result)
        if verdict.unexpected or verdict == Verdict.CHANGED_SIGNATURE:
            name = entry_name(result.suite, result.case)
            if entry and name in entry.sizes and result.max_error is not None:
                actual += f" (max_error {result.max_error:g})"
            return (
                f"{verdict.label}\n  expected: {entry.describe(name) if entry else 'pass'}\n  got: {actual}"
            )
        if verdict == Verdict.EXPECTED_FAILURE and entry is not None:
            remarks = (text if isinstance(text, str) else ", ".join(text) for text in entry.remarks.values())
            return f"{verdict.label}: {actual}" + "".join(f" ({remark})" for remark in remarks)
        return actual

    def expects_failure(self, suite: str, config: str, case_id: str) -> bool:
        entry = self._entry(suite, config, case_id)
        return entry is not None and any(outcome.failed for outcome in entry.outcomes)

    def compile_error(self, suite: str, config: str, case_id: str) -> str | None:
        """The signature of the compile error that is listed, which is empty if any will do."""
        entry = self._entry(suite, config, case_id)
        listed = entry and entry.allows(Result(case_id, config, Outcome.ERROR, Stage.COMPILE))
        return entry.signature if entry and listed and Outcome.PASS not in entry.outcomes else None

    def supplement(self, suite: str, config: str, groups: dict[str, Group]) -> None:
        """Adds entries, by case id, for the cases that the list does not have."""
        for case_id, group in groups.items():
            if self._entry(suite, config, case_id) is None:
                self._entries[suite, config][entry_name(suite, case_id)] = group

    def notes(self, info: RunInfo) -> list[str]:
        return [*self._borrowed, *self.toolchain_notes(info)]

    def toolchain_notes(self, info: RunInfo) -> list[str]:
        """A line for each list used so far that was recorded with other versions than the run has."""
        changes = {path: toolchain_changes(old, info.toolchain) for path, old in self._toolchains.items()}
        return [
            f"{path} was recorded on another toolchain: {', '.join(changed)}"
            for path, changed in sorted(changes.items())
            if changed
        ]

    def _entry(self, suite: str, config: str, case_id: str) -> Group | None:
        if (suite, config) not in self._entries:
            self._entries[suite, config] = self._read(suite, config)
        return self._entries[suite, config].get(entry_name(suite, case_id))

    def _read(self, suite: str, config: str) -> dict[str, Group]:
        if self._folder is None or (path := self.path_for(suite, config)) is None:
            return {}
        if path != list_path(self._folder, suite, config):
            self._borrowed.append(f"{config} has no list of its own, and is judged by {path}")
        xfails = read_list(path)
        self._toolchains[path] = xfails.toolchain
        return xfails.entries(self._architecture)


def describe_result(result: Result) -> str:
    if not result.outcome.failed:
        return result.outcome.value
    return f"{result.outcome} at {result.stage}" + (f": {result.signature}" if result.signature else "")
