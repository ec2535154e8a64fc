"""A finished run's failures, one for each cause, and the index that links the report to their reductions."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.core.files import write_atomically
from harness.core.results import TRIAGE_INDEX_FORMAT, Cause, Result, Run, group_by_cause
from harness.triage.checks import reached_toolchain
from harness.triage.finding import Finding
from harness.triage.output import RECORD


@dataclass
class Group:
    cause: Cause
    results: int
    example: Result
    folder: Path
    finding: Finding | None = None
    problem: str = ""  # why there is no finding


def failure_groups(run: Run, out: Path, configs: Collection[str] = ()) -> list[Group]:
    """A run's failures by cause, largest first, each with its simplest case.

    Cases that never reached the toolchain are left out.
    """
    chosen = (result for result in run.results if not configs or result.config in configs)
    causes = group_by_cause(filter(reached_toolchain, chosen))
    return [
        Group(cause, len(results), min(results, key=_simplicity), out / str(number))
        for number, (cause, results) in enumerate(causes.items(), 1)
    ]


def _simplicity(result: Result) -> tuple[int, str, str]:
    return len(result.ops), result.case, result.config


def write_index(run: Run, out: Path, groups: Sequence[Group]) -> None:
    """Writes `index.json`. A group links to its folder only if that shows the group's own failure."""
    entries = []
    for group in groups:
        finding = group.finding
        entry = {**group.cause._asdict(), "results": group.results, "case": group.example.case}
        entry["config"] = group.example.config
        if finding is None:
            entry["problem"] = group.problem or "not tried"
        else:
            entry |= {"status": finding.status, "checks": finding.checks}
            if not group.problem and (group.folder / RECORD).exists():
                entry |= {
                    "folder": Path(os.path.relpath(group.folder, run.folder)).as_posix(),
                    "ops": finding.ops,
                }
        entries.append(entry)
    write_atomically(
        out / "index.json", json.dumps({"format": TRIAGE_INDEX_FORMAT, "groups": entries}, indent=2) + "\n"
    )
