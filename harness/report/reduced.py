"""Reduced cases that triage left in a run's folder, listed in `triage/index.json`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from harness.core.results import TRIAGE_INDEX_FORMAT as INDEX_FORMAT
from harness.core.results import Cause, Outcome, Run, Stage


class Reduced(NamedTuple):
    cause: Cause
    config: str
    folder: Path
    ops: list[str]


def read_reduced(run: Run) -> list[Reduced]:
    """Raises ValueError for an index that cannot be used."""
    path = run.folder / "triage" / "index.json"
    if not path.exists():
        return []
    try:
        index = json.loads(path.read_bytes())
        if index.get("format", INDEX_FORMAT) != INDEX_FORMAT:
            raise ValueError(f"its format is {index['format']}, and this harness reads {INDEX_FORMAT}")
        return [
            Reduced(
                Cause(Outcome(group["outcome"]), Stage(group["stage"]), str(group["signature"])),
                str(group.get("config", "")),
                folder,
                [str(op) for op in group.get("ops", [])],
            )
            for group in index["groups"]
            if (folder := inside(run, group.get("folder") or ""))
        ]
    except KeyError as error:
        raise ValueError(f"{path} is left out: {error} is missing") from None
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{path} is left out: {error}") from None


def inside(run: Run, relative: str) -> Path | None:
    """A path in the run's folder. A run may come from anywhere, so its links are not let out of it."""
    path = Path(relative)
    return run.folder / path if relative and not path.anchor and ".." not in path.parts else None
