"""The one scheduler. It starts jobs largest first, and keeps each machine within its budget of memory."""

from __future__ import annotations

import bisect
import math
import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from harness.core.failure import Failure, Kind, Outcome
from harness.runner.jobs import Job
from harness.runner.messages import Evaluation, Task
from harness.runner.settings import Settings

_POLL_SECONDS = 0.5  # machines come and go; and on Windows, Ctrl-C does not end a wait
_MOST_LOSSES = 3


class MachineLost(Exception):
    """The machine went away, which says nothing about the job."""


class Machine(ABC):
    """Where jobs run: this machine, or a worker of a cluster."""

    def __init__(self, slots: int, budget: int, memory_limit: int | None) -> None:
        self.slots, self.budget = slots, budget
        self.most = min(budget, memory_limit or budget)  # bytes that one job may have

    @abstractmethod
    def run(self, job: Job, memory: int) -> Iterable[Evaluation]:
        """Runs a job within `memory` bytes. Called from several threads. Raises MachineLost."""


@dataclass(eq=False)
class _Running:
    job: Job
    machine: Machine
    share: int
    has_most: bool  # no machine could give it more memory
    is_late: bool  # it has timed out before
    left: dict[str, list[Task]]  # by case id


class Schedule:
    """Runs jobs, and gives exactly one evaluation for each task. It polls `machines`, which may change."""

    def __init__(self, machines: Callable[[], Sequence[Machine]], settings: Settings) -> None:
        self._machines, self._settings = machines, settings
        self._waiting: list[Job] = []
        self._late: list[Job] = []  # timed out, and are tried again when nothing else keeps a machine busy
        self._running: list[_Running] = []
        # An evaluation, or how the job ended.
        self._events: queue.SimpleQueue[tuple[_Running, Evaluation | BaseException | None]] = (
            queue.SimpleQueue()
        )

    def run(self, jobs: Sequence[Job]) -> Iterator[Evaluation]:
        self._waiting = sorted(jobs, key=lambda job: -job.need)
        while self._waiting or self._late or self._running:
            if self._events.empty():
                self._start_what_fits()
            try:
                running, event = self._events.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if isinstance(event, Evaluation):
                if not self._goes_again(running, event):
                    yield event
                continue
            self._running.remove(running)
            if isinstance(event, MachineLost):
                yield from self._after_loss(running, event)
            elif event is not None:
                raise event

    def _goes_again(self, running: _Running, evaluation: Evaluation) -> bool:
        """Queues a case that ran out of time or memory for another try, and says whether it did.

        The case may only have had too small a share of the machine.
        """
        task, outcome = running.left[evaluation.result.case].pop(), evaluation.result.outcome
        again = Job([replace(task, alone=True)], math.inf, own_worker=True)
        if outcome == Outcome.OUT_OF_MEMORY and not running.has_most:
            self._enqueue(again)
        elif outcome == Outcome.TIMEOUT and self._settings.confirm and not running.is_late:
            self._late.append(again)
        else:
            return False
        return True

    def _enqueue(self, job: Job) -> None:
        bisect.insort(self._waiting, job, key=lambda job: -job.need)

    def _start_what_fits(self) -> None:
        machines = self._machines()
        largest = max((machine.most for machine in machines), default=0)
        for machine in machines:
            while found := self._next_for(machine, largest):
                job, share, is_late = found
                left: dict[str, list[Task]] = {}
                for task in job.tasks:
                    left.setdefault(task.case.id, []).append(task)
                self._running.append(_Running(job, machine, share, share >= largest, is_late, left))
                threading.Thread(target=self._work, args=(self._running[-1],), daemon=True).start()

    def _next_for(self, machine: Machine, largest: int) -> tuple[Job, int, bool] | None:
        """Takes the largest job that fits. One that fits nowhere gets the most that any machine has."""
        here = [running for running in self._running if running.machine is machine]
        if self._late and not (self._waiting or here):
            return self._late.pop(0), machine.most, True
        if len(here) < machine.slots and not any(running.is_late for running in here):
            least = min(machine.most, machine.budget // machine.slots)
            room = min(machine.most, machine.budget - sum(running.share for running in here))
            for index, job in enumerate(self._waiting):
                if (share := max(least, int(min(job.need, largest)))) <= room:
                    return self._waiting.pop(index), share, False
        return None

    def _work(self, running: _Running) -> None:
        try:
            for evaluation in running.machine.run(running.job, running.share):
                self._events.put((running, evaluation))
            self._events.put((running, None))
        except BaseException as error:
            self._events.put((running, error))

    def _after_loss(self, running: _Running, lost: MachineLost) -> Iterator[Evaluation]:
        """Requeues a lost machine's tasks singly, so that one which kills machines fails alone."""
        losses = running.job.losses + 1
        for task in (task for tasks in running.left.values() for task in tasks):
            if losses < _MOST_LOSSES:
                self._enqueue(replace(running.job, tasks=[task], losses=losses))
            else:
                result = task.blank_result(self._settings.rerun_options)
                message = f"{losses} machines went away while they ran it; the last: {lost}"
                result.fail(Failure("machine lost", message, Outcome.CRASH, kind=Kind.DEATH))
                yield Evaluation(result)
