"""Where jobs run. Without a cluster there is one machine, this one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace

from harness.core.results import Result
from harness.runner import Pool, Task

USABLE_SHARE = 0.8  # of a machine's memory, when no budget is given


class MachineLost(Exception):
    """The machine went away, which says nothing about the job."""


class Machine(ABC):
    def __init__(self, slots: int, budget: int, memory_limit: int | None) -> None:
        self.slots, self.budget = slots, budget
        self.most = min(budget, memory_limit or budget)  # bytes that one job may have

    @abstractmethod
    def run(self, tasks: Sequence[Task], memory: int) -> Iterable[Result]:
        """Stops what takes more than `memory`. Called from several threads. Raises MachineLost."""


class ThisMachine(Machine):
    def __init__(self, pool: Pool, budget: int, memory_limit: int | None) -> None:
        super().__init__(pool.settings.jobs, budget, memory_limit)
        self._pool = pool

    def run(self, tasks: Sequence[Task], memory: int) -> Iterable[Result]:
        return run_within(self._pool, tasks, memory)


def run_within(pool: Pool, tasks: Sequence[Task], memory: int) -> Iterable[Result]:
    return pool.run_chunks([[replace(task, memory_limit=memory) for task in tasks]])
