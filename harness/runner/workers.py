"""This machine's warm, isolated workers. Whatever a case does to its worker costs that one result."""

from __future__ import annotations

import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from harness.core.config import Config
from harness.core.results import Outcome, Result, Stage
from harness.runner import launch
from harness.runner.cache import run_store
from harness.runner.jobs import Job
from harness.runner.messages import Evaluation, Task
from harness.runner.schedule import Machine
from harness.runner.settings import Settings
from harness.runner.supervisor import Worker, WorkerLost

_SPARE_WORKERS = 3  # idle beyond one a job, so that going back and forth between configs stays warm


class PoolClosed(Exception):
    pass


class Workers(Machine):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.jobs, settings.budget(), settings.memory_limit)
        self._settings = settings
        self._scratch = Path(tempfile.mkdtemp(prefix="harness-"))
        self._spawner = launch.Forker(self._scratch) if launch.CAN_FORK else launch.Spawner()
        self._lock = threading.Lock()
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []
        self._closed = False

    def preload(self, tasks: Iterable[Task]) -> None:
        """Has the slow modules of these tasks imported once, for all workers."""
        parts = {id(part): part for task in tasks for part in (task.case, task.config.backend)}
        self._spawner.preload(name for part in parts.values() for name in part.imports())

    def check_configs(self, tasks: Sequence[Task]) -> None:
        self.preload(tasks)
        configs = list(dict.fromkeys(task.config for task in tasks))
        references = [reference for config in configs if (reference := self._reference_for(config))]
        for config in reversed(dict.fromkeys([*configs, *references])):
            if not config.missing():
                with self._worker(config):
                    pass

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
        for worker in list(self._workers):
            worker.kill()
        self._spawner.close()
        for worker in list(self._workers):
            worker.close()
        shutil.rmtree(self._scratch, ignore_errors=True)
        if self._settings.cache:
            run_store(self._settings.cache_limit).trim()

    def run(self, job: Job, memory: int) -> Iterator[Evaluation]:
        reference = self._reference_for(job.tasks[0].config)
        if reference is None:
            yield from (evaluation for _, evaluation in self._run_job(job, memory))
            return
        # The reference's batch, like any other, can only give passes.
        doubted = []
        for task, evaluation in self._run_against(reference, job, memory):
            if evaluation.result.outcome.failed and not task.alone:
                doubted.append(replace(task, alone=True))
            else:
                yield evaluation
        if doubted:
            again = self._run_against(reference, replace(job, tasks=doubted), memory)
            yield from (evaluation for _, evaluation in again)

    def _reference_for(self, config: Config) -> Config | None:
        reference = self._settings.reference
        return reference and reference.with_rules(config.rules)

    def _run_against(self, reference: Config, job: Job, memory: int) -> Iterator[tuple[Task, Evaluation]]:
        asked = [
            Task(task.case, reference, task.alone, want_outputs=True, as_reference=True) for task in job.tasks
        ]
        answers = {id(task.case): answer for task, answer in self._run_job(replace(job, tasks=asked), memory)}
        answered = [replace(task, answer=answers[id(task.case)]) for task in job.tasks]
        return self._run_job(replace(job, tasks=answered), memory)

    def _run_job(self, job: Job, memory: int) -> Iterator[tuple[Task, Evaluation]]:
        config, tasks = job.tasks[0].config, []
        missing = config.missing()
        # Known failures go first: if one kills the worker, no batch has been prepared in vain.
        for task in sorted(job.tasks, key=lambda task: not task.alone):
            if missing or task.name in config.lists.skipped:
                blank, reason = (
                    task.blank_result(self._settings.rerun_options),
                    "listed in skip_compile_tests",
                )
                yield task, Evaluation(replace(blank, outcome=Outcome.SKIPPED, message=missing or reason))
            else:
                tasks.append(replace(task, alone=True) if len(job.tasks) == 1 and job.own_worker else task)
        while tasks:
            left, doubted = dict(enumerate(tasks)), []
            try:
                with self._worker(config, fresh=job.own_worker, keep=not job.own_worker) as worker:
                    was_fresh = not worker.used
                    for event in worker.run(tasks, memory):
                        if self._may_be_a_victim(event.evaluation.result, worker):
                            doubted.append(left.pop(event.position))
                        else:
                            yield left.pop(event.position), event.evaluation
            except WorkerLost as lost:
                if lost.position is None and not all(task.alone for task in left.values()):
                    left = {position: replace(task, alone=True) for position, task in left.items()}
                elif left:
                    position = lost.position if lost.position in left else min(left)
                    task = left.pop(position)
                    beyond_doubt = was_fresh and position == 0 and task.alone
                    yield task, self._after_loss(task, lost, beyond_doubt, memory)
            for task in doubted:
                yield task, self._in_fresh_worker(task, memory)
            tasks = list(left.values())

    def _may_be_a_victim(self, result: Result, worker: Worker) -> bool:
        """Whether an error in loading or in the reference may come from an earlier case's heap damage."""
        early_error = result.outcome == Outcome.ERROR and result.stage in (Stage.LOAD, Stage.REFERENCE)
        return self._settings.confirm and early_error and worker.ran_wrong_code

    def _after_loss(self, task: Task, lost: WorkerLost, beyond_doubt: bool, memory: int) -> Evaluation:
        """The result of a task whose worker died.

        Unless the cause is certain, it runs again in a fresh worker, since an earlier case or its batch may
        be at fault.
        """
        confirm = self._settings.confirm
        retried_later = confirm and lost.failure.outcome == Outcome.TIMEOUT
        if beyond_doubt or retried_later or (task.alone and not confirm):
            return self._lost_result(task, lost)
        evaluation = self._in_fresh_worker(task, memory)
        if not evaluation.result.outcome.failed:
            evaluation.result.message = f"in a worker shared with other cases: {lost.failure.signature}"
        return evaluation

    def _in_fresh_worker(self, task: Task, memory: int) -> Evaluation:
        try:
            with self._worker(task.config, fresh=True) as worker:
                [event] = worker.run([replace(task, alone=True)], memory)
        except WorkerLost as lost:
            return self._lost_result(task, lost)
        return event.evaluation

    def _lost_result(self, task: Task, lost: WorkerLost) -> Evaluation:
        result = lost.draft or task.blank_result(self._settings.rerun_options)
        result.fail(lost.failure, name_ops=result.stage != Stage.LOAD)
        return Evaluation(result)

    @contextmanager
    def _worker(self, config: Config, *, fresh: bool = False, keep: bool = True) -> Iterator[Worker]:
        with self._lock:
            suitable = (w for w in reversed(self._idle) if w.config == config and not (fresh and w.used))
            if worker := next(suitable, None):
                self._idle.remove(worker)
        try:
            if worker is None:
                worker = self._start(config)
                worker.set_up()
            yield worker
        except BaseException:
            if worker is not None:
                self._retire(worker)
            if self._closed:
                raise PoolClosed from None
            raise
        if keep and not worker.worn:
            self._put_aside(worker)
        else:
            self._retire(worker)

    def _start(self, config: Config) -> Worker:
        if self._closed:
            raise PoolClosed
        worker = Worker(config, self._settings, self._spawner, self._scratch)
        with self._lock:
            self._workers.add(worker)
            if self._closed:
                worker.kill()
        return worker

    def _put_aside(self, worker: Worker) -> None:
        with self._lock:
            self._idle.append(worker)
            spare = self._idle.pop(0) if len(self._idle) > self.slots + _SPARE_WORKERS else None
        if spare:
            self._retire(spare)

    def _retire(self, worker: Worker) -> None:
        worker.close()
        with self._lock:
            self._workers.discard(worker)
