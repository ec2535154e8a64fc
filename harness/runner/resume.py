"""Going on with a sweep that was killed. `sweep.json` says what each of its results depends on."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.core.errors import UsageError
from harness.core.files import write_atomically
from harness.core.results import RESULTS_FILE, Outcome, Result, RunInfo, encode_result, read_run
from harness.runner import Task, identity

STATE_FILE = "sweep.json"
FORMAT_VERSION = 1
_AT_A_LIMIT = (Outcome.TIMEOUT, Outcome.OUT_OF_MEMORY)


class Checkpoint:
    def __init__(self, folder: Path, tasks: Sequence[Task], limits: Sequence[float | None]) -> None:
        self._folder, self._limits, self._toolchain = folder, list(limits), identity.toolchain()
        self._digests = {_key(task.case.id, task.config.name): identity.task_digest(task) for task in tasks}

    def still_valid(self, tell: Callable[[str], None]) -> list[Result]:
        """The results of an unfinished sweep in the folder that running again would only repeat."""
        if not (self._folder / STATE_FILE).is_file() or not (self._folder / RESULTS_FILE).is_file():
            return []
        state = self._read_state()
        try:
            run = read_run(self._folder)
        except UsageError as error:
            raise UsageError(f"{error}\nGive --fresh to start over.") from None
        if run.info.finished or run.info.started != state["started"]:
            return []
        if changed := identity.differences(self._toolchain, state["toolchain"]):
            tell(f"Starting over, as the toolchain has changed: {changed}")
            return []
        retried = (Outcome.SKIPPED, *(_AT_A_LIMIT if state["limits"] != self._limits else ()))
        return [
            result
            for result in run.results
            if (key := _key(result.case, result.config)) in self._digests
            and state["tasks"].get(key) == self._digests[key]
            and result.outcome not in retried
        ]

    def begin(self, info: RunInfo, kept: Sequence[Result]) -> None:
        """The results go first, so that a kill in between cannot leave a stale one under a new digest."""
        if kept:
            info.started = self._read_state()["started"]
        write_atomically(self._folder / RESULTS_FILE, "".join(f"{encode_result(r)}\n" for r in kept))
        state = {"started": info.started, "toolchain": self._toolchain, "limits": self._limits}
        text = json.dumps({"format": FORMAT_VERSION, **state, "tasks": self._digests}, indent=1)
        write_atomically(self._folder / STATE_FILE, text + "\n")

    def _read_state(self) -> dict[str, Any]:
        path = self._folder / STATE_FILE
        kinds = {"format": int, "started": str, "toolchain": dict, "limits": list, "tasks": dict}
        try:
            state = json.loads(path.read_bytes())
            if not isinstance(state, dict) or not all(isinstance(state.get(k), t) for k, t in kinds.items()):
                raise ValueError("it does not describe a sweep")
            if state["format"] != FORMAT_VERSION:
                raise ValueError(f"its format is {state['format']}, and this harness reads {FORMAT_VERSION}")
        except (OSError, ValueError) as error:
            raise UsageError(f"{path}: cannot be read: {error}. Give --fresh to start over.") from None
        return state


def _key(case_id: str, config: str) -> str:
    return f"{case_id}[{config}]"
