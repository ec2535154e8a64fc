"""Tasks as jobs: what one worker takes at a time, with the memory that it is expected to need."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from harness.core.case import Case
from harness.core.case_files import size_on_disk
from harness.core.config import Config
from harness.core.results import Result, Stage
from harness.core.store import Store
from harness.runner.messages import Task
from harness.runner.settings import GIB

# Rough on purpose: a job that outgrows its share is run again with all of the budget.
_WORKER_BYTES = GIB
_COPIES_OF_WEIGHTS = 4
_LARGE_FILE_BYTES = 1 << 20
_KNOWN_FAILURES_IN_JOB = 8
_LONG_SECONDS = 3.0
_MAX_REMEMBERED = 5000


@dataclass(frozen=True)
class Job:
    tasks: list[Task]  # one model, or small cases of one config
    need: float = _WORKER_BYTES
    own_worker: bool = False  # a new one, which ends with the job and so gives its memory back
    losses: int = 0  # how many machines went away while they ran it


def make_jobs(tasks: Sequence[Task], batch: int, slots: int, long: LongCases | None = None) -> list[Job]:
    """A job for each model and each case that is known to take long, and then batches of the rest."""
    needs: dict[int, float] = {}  # by the case's identity, as each case comes with several configs
    jobs, slow, small = [], [], []
    for task in tasks:
        if id(task.case) not in needs:
            needs[id(task.case)] = _memory_for(task.case)
        if need := needs[id(task.case)]:
            jobs.append(Job([task], _WORKER_BYTES + need, own_worker=True))
        elif long and (seconds := long.seconds(task)):
            slow.append((seconds, task))
        else:
            small.append(task)
    jobs += [Job([task]) for _, task in sorted(slow, key=lambda pair: -pair[0])]
    return jobs + [Job(chunk) for chunk in _chunks(small, batch, slots)]


def _memory_for(case: Case) -> float:
    """Zero for a small case."""
    if (stated := case.memory_needed()) is not None:
        return stated
    size = size_on_disk(case)
    return _COPIES_OF_WEIGHTS * size if size >= _LARGE_FILE_BYTES else 0


def _chunks(tasks: Sequence[Task], batch: int, slots: int) -> list[list[Task]]:
    """Splits tasks into lists of one config each, with known failures apart from cases to batch."""
    groups: dict[tuple[Config, bool], list[Task]] = defaultdict(list)
    for task in tasks:
        groups[task.config, task.alone].append(task)
    chunks = []
    for (_, alone), group in groups.items():
        size = min(_KNOWN_FAILURES_IN_JOB if alone else batch, math.ceil(len(tasks) / slots))
        count = math.ceil(len(group) / size)
        chunks += [group[i * len(group) // count : (i + 1) * len(group) // count] for i in range(count)]
    place = {id(task): number for number, task in enumerate(tasks)}
    return sorted(chunks, key=lambda chunk: place[id(chunk[0])])


class LongCases:
    """Remembers which cases took long, since one that starts last keeps the whole run waiting."""

    def __init__(self) -> None:
        self._store = Store("timings-1")
        self._seconds: Mapping[str, float] = json.loads(self._store.read("long-cases") or "{}")

    def seconds(self, task: Task) -> float:
        return self._seconds.get(f"{task.config.name} {task.case.id}", 0.0)

    def update(self, results: Iterable[Result]) -> None:
        known = dict(self._seconds)
        for result in results:
            key = f"{result.config} {result.case}"
            known.pop(key, None)
            if (seconds := sum(result.timings.get(stage, 0.0) for stage in Stage)) >= _LONG_SECONDS:
                known[key] = round(seconds)
        if known != self._seconds:
            self._store.write("long-cases", json.dumps(dict(list(known.items())[-_MAX_REMEMBERED:])).encode())
