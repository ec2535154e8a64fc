"""Tasks as jobs, each with the memory that it is expected to need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from harness.cases.models.handles import ModelCase, TransformersCase
from harness.runner import Task
from harness.runner.chunks import make_chunks
from harness.runner.local_files import files_of
from harness.runner.settings import GIB

_MIB = 1 << 20
# Rough on purpose: a job that outgrows its share is run again with all of the budget.
_WORKER_BYTES = GIB
_COPIES_OF_WEIGHTS = 4
_COPIES_IN_EXPORT = 8


@dataclass(frozen=True)
class Job:
    tasks: list[Task]  # one model, or small cases of one config
    need: float  # bytes
    losses: int = 0  # how many machines went away while they ran it


def make_jobs(tasks: Sequence[Task], batch: int, slots: int) -> list[Job]:
    jobs, small = [], []
    for task in tasks:
        size = _model_bytes(task)
        if size < _MIB and not isinstance(task.case, ModelCase):
            small.append(task)
        else:
            copies = _COPIES_IN_EXPORT if isinstance(task.case, TransformersCase) else _COPIES_OF_WEIGHTS
            jobs.append(Job([task], _WORKER_BYTES + copies * size))
    return jobs + [Job(chunk, _WORKER_BYTES) for chunk in make_chunks(small, batch, slots)]


def _model_bytes(task: Task) -> float:
    if isinstance(task.case, ModelCase) and task.case.entry.megabytes:
        return task.case.entry.megabytes * _MIB
    return sum(file.stat().st_size for file in files_of(task))
