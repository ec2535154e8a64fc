"""Cutting tasks into the chunks that workers take, and putting the long ones first."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from harness.backends.config import Config
from harness.core.errors import UsageError
from harness.core.files import write_atomically
from harness.core.results import Result, Stage
from harness.core.store import cache_dir
from harness.runner.messages import Task

_LONG_SECONDS = 3.0
_MAX_REMEMBERED = 5000


def make_chunks(tasks: Sequence[Task], batch: int, jobs: int) -> list[list[Task]]:
    """A chunk has one config, and holds either known failures or cases to batch.

    It depends on its arguments alone, so that every pytest-xdist worker arrives at the same chunks.
    """
    groups: dict[tuple[Config, bool], list[Task]] = defaultdict(list)
    for task in tasks:
        groups[task.config, task.alone].append(task)
    chunks = []
    for (_, alone), group in groups.items():
        size = min(8 if alone else batch, math.ceil(len(tasks) / jobs))
        count = math.ceil(len(group) / size)
        chunks += [group[i * len(group) // count : (i + 1) * len(group) // count] for i in range(count)]
    return chunks


class LongCases:
    """Remembers which cases took long, since one that starts last keeps the whole run waiting."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path or cache_dir() / "long-cases-1.json"
        self._seconds: dict[str, float] = {}
        with suppress(OSError, ValueError, TypeError, AttributeError):
            self._seconds = {key: float(value) for key, value in json.loads(self._path.read_bytes()).items()}

    def schedule(self, tasks: Sequence[Task], batch: int, jobs: int) -> list[list[Task]]:
        seconds = [self._seconds.get(f"{task.config.name} {task.case.id}", 0.0) for task in tasks]
        long = sorted((i for i in range(len(tasks)) if seconds[i]), key=lambda i: -seconds[i])
        rest = [task for task, time in zip(tasks, seconds, strict=True) if not time]
        return [*([tasks[i]] for i in long), *make_chunks(rest, batch, jobs)]

    def update(self, results: Iterable[Result]) -> None:
        before = dict(self._seconds)
        for result in results:
            key = f"{result.config} {result.case}"
            seconds = sum(result.timings.get(stage, 0.0) for stage in Stage)
            self._seconds.pop(key, None)
            if seconds >= _LONG_SECONDS:
                self._seconds[key] = round(seconds)
        if self._seconds != before:
            with suppress(UsageError):
                write_atomically(self._path, json.dumps(dict(list(self._seconds.items())[-_MAX_REMEMBERED:])))
