"""Reduced cases that triage left in a run's folder, listed in `triage/index.json`."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import UsageError
from harness.core.files import read_text
from harness.core.results import TRIAGE_INDEX_FORMAT, Cause, Outcome, Run, Stage
from harness.core.schema import Table, validate, versioned


class Reduced(NamedTuple):
    cause: Cause
    config: str
    run_folder: Path
    folder: Path
    ops: list[str]


@dataclass
class _Index:
    groups: list[Table]


@dataclass
class _Group:
    outcome: Outcome
    stage: Stage
    signature: str
    config: str = ""
    folder: str = ""  # empty where triage found nothing to link to
    ops: list[str] = field(default_factory=list)


def read_reduced(run: Run) -> list[Reduced]:
    """The reduced cases in a run's triage index. Raises UsageError if the index cannot be used."""
    path = run.folder / "triage" / "index.json"
    if not path.exists():
        return []
    try:
        document = json.loads(read_text(path))
    except ValueError as error:
        raise UsageError(f"{path}: not JSON: {error}") from None
    index = validate(versioned(document, TRIAGE_INDEX_FORMAT, path), _Index, path, ignore_unknown=True)
    groups = [validate(group, _Group, path, ignore_unknown=True) for group in index.groups]
    return [
        Reduced(Cause(g.outcome, g.stage, g.signature), g.config, run.folder, run.folder / g.folder, g.ops)
        for g in groups
        if g.folder
    ]
