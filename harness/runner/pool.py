"""The engine as its callers see it: tasks go in, and results come out."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

from harness.backends.config import get_config
from harness.core.case import Case, Exercise
from harness.core.config import Config
from harness.core.results import Result
from harness.runner.jobs import Job, make_jobs
from harness.runner.last_time import LastTime
from harness.runner.messages import Evaluation, Task
from harness.runner.portable import Portable
from harness.runner.schedule import Machine, Schedule
from harness.runner.settings import Settings
from harness.runner.workers import Workers

_SURVEYED_AT_ONCE = 64


class Pool:
    """Runs cases in isolated workers. Use it as a context manager.

    `run` and `evaluate` may be called from several threads. A case must be picklable, and its class
    importable by name: not one from `__main__`.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self._here = Workers(self.settings)
        self._portable = self.settings.out and Portable(self.settings, self.settings.out)
        self.machines: Callable[[], Sequence[Machine]] = lambda: [self._here]  # a cluster replaces it

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._here.close()

    def run(self, case: Case, config: Config | str) -> Result:
        """One case, compiled alone."""
        return self._single(case, config, want_outputs=False).result

    def evaluate(self, case: Case, config: Config | str) -> Evaluation:
        """As `run`, with the actual and the expected outputs."""
        return self._single(case, config, want_outputs=True)

    def run_all(self, tasks: Iterable[Task], last: LastTime | None = None) -> Iterator[Result]:
        """Results as they finish, from `settings.jobs` workers that compile small cases in batches."""
        slots = max(1, sum(machine.slots for machine in self.machines()))
        tasks = list(tasks)
        by_key = {task.key: task for task in tasks}
        evaluations = self._schedule(make_jobs(tasks, self.settings.batch, slots, last))
        return (self._completed(each.result, by_key) for each in evaluations)

    def survey(self, tasks: Sequence[Task]) -> dict[str, Exercise]:
        """What the cases exercise, by id."""
        evaluations = self._schedule(make_jobs(tasks, _SURVEYED_AT_ONCE, self.settings.jobs))
        return {each.result.case: each.exercise or Exercise() for each in evaluations}

    def _completed(self, result: Result, tasks: dict[tuple[str, str], Task]) -> Result:
        if self._portable:
            self._portable.rewrite(result, tasks[result.case, result.config])
        return result

    def check_all(self, tasks: Sequence[Task]) -> None:
        """Raises UsageError if a config's flags or rules are wrong, before anything has run."""
        self._here.check_configs(tasks)

    def _single(self, case: Case, config: Config | str, *, want_outputs: bool) -> Evaluation:
        config = get_config(config) if isinstance(config, str) else config
        [evaluation] = self._schedule([Job([Task(case, config, True, want_outputs)], math.inf)])
        return evaluation

    def _schedule(self, jobs: Sequence[Job]) -> Iterator[Evaluation]:
        self._here.preload(task for job in jobs for task in job.tasks)
        return Schedule(self.machines, self.settings).run(jobs)
