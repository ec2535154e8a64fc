"""Runs jobs largest first, so that the shares of memory on a machine never add up to more than its budget."""

from __future__ import annotations

import bisect
import math
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from harness.core.results import Outcome, Result
from harness.runner import Task
from harness.runner.jobs import Job
from harness.runner.machines import Machine, MachineLost

_POLL_SECONDS = 0.5
_MOST_LOSSES = 3


@dataclass(eq=False)
class _Running:
    job: Job
    machine: Machine
    share: int
    is_last_try: bool  # no machine could give it more memory
    left: dict[str, Task]  # by case id


class Schedule:
    """Gives exactly one result for each task. `machines` is asked anew all the time, as they come and go."""

    def __init__(self, machines: Callable[[], Sequence[Machine]], rerun_options: Sequence[str] = ()) -> None:
        self._machines, self._rerun_options = machines, rerun_options
        self._waiting: list[Job] = []
        self._running: list[_Running] = []
        # A result, or how the job ended.
        self._events: queue.SimpleQueue[tuple[_Running, Result | BaseException | None]] = queue.SimpleQueue()

    def run(self, jobs: Sequence[Job]) -> Iterator[Result]:
        for job in jobs:
            self._enqueue(job)
        while self._waiting or self._running:
            if self._events.empty():
                self._start_what_fits()
            try:
                running, event = self._events.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if isinstance(event, Result):
                task = running.left.pop(event.case)
                if event.outcome == Outcome.OUT_OF_MEMORY and not running.is_last_try:
                    self._enqueue(Job([task], math.inf))
                else:
                    yield event
                continue
            self._running.remove(running)
            if isinstance(event, MachineLost):
                yield from self._after_loss(running, event)
            elif event is not None:
                raise event

    def _enqueue(self, job: Job) -> None:
        bisect.insort(self._waiting, job, key=lambda job: -job.need)

    def _start_what_fits(self) -> None:
        machines = self._machines()
        largest = max((machine.most for machine in machines), default=0)
        for machine in machines:
            while found := self._next_for(machine, largest):
                job, share = found
                left = {task.case.id: task for task in job.tasks}
                self._running.append(_Running(job, machine, share, share >= largest, left))
                threading.Thread(target=self._work, args=(self._running[-1],), daemon=True).start()

    def _next_for(self, machine: Machine, largest: int) -> tuple[Job, int] | None:
        """Takes the largest job that fits. One that fits nowhere gets the most that any machine has."""
        shares = [running.share for running in self._running if running.machine is machine]
        if len(shares) < machine.slots:
            least = min(machine.most, machine.budget // machine.slots)
            for index, job in enumerate(self._waiting):
                share = max(least, int(min(job.need, largest)))
                if share <= min(machine.most, machine.budget - sum(shares)):
                    return self._waiting.pop(index), share
        return None

    def _work(self, running: _Running) -> None:
        try:
            for result in running.machine.run(running.job.tasks, running.share):
                self._events.put((running, result))
            self._events.put((running, None))
        except BaseException as error:
            self._events.put((running, error))

    def _after_loss(self, running: _Running, lost: MachineLost) -> Iterator[Result]:
        """The tasks go on one by one, so that one which kills machines takes no others with it."""
        losses = running.job.losses + 1
        for task in running.left.values():
            if losses < _MOST_LOSSES:
                self._enqueue(Job([task], running.job.need, losses))
            else:
                message = f"{losses} machines went away while they ran it; the last: {lost}"
                blank = task.blank_result(self._rerun_options)
                yield replace(blank, outcome=Outcome.CRASH, signature="machine lost", message=message)
