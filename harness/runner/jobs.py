"""Tasks as jobs: what one worker takes at a time, with the memory that it is expected to need."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.core.case import Case
from harness.core.case_files import size_on_disk
from harness.core.config import Config
from harness.runner.last_time import LastTime, Turn
from harness.runner.messages import Task
from harness.runner.settings import GIB

# Rough on purpose: a job that outgrows its share is run again with all of the budget.
_WORKER_BYTES = GIB
_COPIES_OF_WEIGHTS = 4
_LARGE_FILE_BYTES = 1 << 20
_KNOWN_FAILURES_IN_JOB = 8


@dataclass(frozen=True)
class Job:
    tasks: list[Task]  # one model, or small cases of one config
    need: float = _WORKER_BYTES
    own_worker: bool = False  # a new one, which ends with the job and so gives its memory back
    losses: int = 0  # how many machines went away while they ran it


def make_jobs(tasks: Sequence[Task], batch: int, slots: int, last: LastTime | None = None) -> list[Job]:
    """A job for each model and each case that is known to take long, and batches of the rest.

    Likely news comes first. Among the rest the long cases do, as one that starts last keeps the run waiting.
    """
    needs: dict[int, float] = {}  # by the case's identity, as each case comes with several configs
    jobs = []
    turns: dict[Turn, list[Task]] = defaultdict(list)
    for task in tasks:
        failed = last is not None and last.failed(task)  # and would probably spoil a batch
        turns[last.turn(task) if last else Turn.USUAL].append(replace(task, alone=True) if failed else task)
    for _, group in sorted(turns.items()):
        slow, small = [], []
        for task in group:
            if id(task.case) not in needs:
                needs[id(task.case)] = _memory_for(task.case)
            if need := needs[id(task.case)]:
                jobs.append(Job([task], _WORKER_BYTES + need, own_worker=True))
            elif last and (seconds := last.seconds(task)):
                slow.append((seconds, task))
            else:
                small.append(task)
        jobs += [Job([task]) for _, task in sorted(slow, key=lambda pair: -pair[0])]
        jobs += [Job(chunk) for chunk in _chunks(small, batch, slots)]
    return jobs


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
