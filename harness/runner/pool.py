"""Warm, isolated workers that run cases. Whatever a case does to its worker costs that one result."""

from __future__ import annotations

import queue
import shutil
import tempfile
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from harness.backends.config import Config, get_config
from harness.backends.mlir.diagnostics import with_ops
from harness.core.case import Case
from harness.core.results import Outcome, Result, Stage
from harness.runner import launch
from harness.runner.cache import CompileCache
from harness.runner.chunks import make_chunks
from harness.runner.messages import Evaluation, Job, Task
from harness.runner.settings import Settings
from harness.runner.supervisor import Worker, WorkerLost

_SPARE_WORKERS = 3  # idle beyond one a job, so that going back and forth between configs stays warm


class PoolClosed(Exception):
    pass


class Pool:
    """Use it as a context manager. `run` and `evaluate` may be called from several threads.

    A case must be picklable, and its class importable by name: not one from `__main__`.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()
        self._scratch = Path(tempfile.mkdtemp(prefix="harness-"))
        self._spawner = launch.Forker(self._scratch) if launch.CAN_FORK else launch.Spawner()
        self._lock = threading.Lock()
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def run(self, case: Case, config: Config | str) -> Result:
        """One case, compiled alone."""
        return self._single(case, config, want_outputs=False).result

    def evaluate(self, case: Case, config: Config | str) -> Evaluation:
        """As `run`, with the actual and the expected outputs."""
        return self._single(case, config, want_outputs=True)

    def run_all(self, tasks: Iterable[Task]) -> Iterator[Result]:
        """Results as they finish, from `settings.jobs` workers that compile small cases in batches."""
        return self.run_chunks(make_chunks(list(tasks), self.settings.batch, self.settings.jobs))

    def run_chunks(self, chunks: Sequence[Sequence[Task]]) -> Iterator[Result]:
        """Chunks start in order. The tasks of one share a config and a worker."""
        self._spawner.preload(name for chunk in chunks for task in chunk for name in task.case.imports())
        late: list[Task] = []
        for task, evaluation in self._in_parallel(chunks):
            if self.settings.confirm and evaluation.result.outcome == Outcome.TIMEOUT:
                late.append(task)
            else:
                yield evaluation.result
        # Nothing else runs now, so a busy machine cannot be what makes these slow.
        for task in late:
            yield self._in_fresh_worker(task, want_outputs=False).result

    def check_all(self, tasks: Sequence[Task]) -> None:
        """Raises UsageError if a config's flags or rules are wrong, before anything has run."""
        self._spawner.preload(name for task in tasks for name in task.case.imports())
        for config in reversed(dict.fromkeys(task.config for task in tasks)):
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
        if self.settings.cache:
            CompileCache(self.settings.cache_limit).trim()

    def _single(self, case: Case, config: Config | str, *, want_outputs: bool) -> Evaluation:
        task = Task(case, get_config(config) if isinstance(config, str) else config, alone=True)
        self._spawner.preload(case.imports())
        [(_, evaluation)] = self._run_chunk([task], want_outputs=want_outputs)
        if self.settings.confirm and evaluation.result.outcome == Outcome.TIMEOUT:
            return self._in_fresh_worker(task, want_outputs=want_outputs)
        return evaluation

    def _in_parallel(self, chunks: Sequence[Sequence[Task]]) -> Iterator[tuple[Task, Evaluation]]:
        waiting = deque(chunks)
        done: queue.SimpleQueue[tuple[Task, Evaluation] | BaseException | None] = queue.SimpleQueue()

        def work() -> None:
            try:
                while chunk := _next_or_none(waiting):
                    for finished in self._run_chunk(chunk, want_outputs=False):
                        done.put(finished)
                done.put(None)
            except BaseException as error:
                done.put(error)

        running = min(self.settings.jobs, len(chunks))
        for _ in range(running):
            threading.Thread(target=work, daemon=True).start()
        try:
            while running:
                try:
                    item = done.get(timeout=0.5)  # on Windows, Ctrl-C does not end a wait
                except queue.Empty:
                    continue
                if isinstance(item, BaseException):
                    raise item
                if item is None:
                    running -= 1
                else:
                    yield item
        finally:
            waiting.clear()

    def _run_chunk(self, chunk: Sequence[Task], *, want_outputs: bool) -> Iterator[tuple[Task, Evaluation]]:
        missing, tasks = chunk[0].config.missing(), []
        # Known failures go first: if one kills the worker, no batch has been prepared in vain.
        for task in sorted(chunk, key=lambda task: not task.alone):
            if missing or task.name in task.config.lists.skipped:
                blank, reason = task.blank_result(self.settings.rerun_options), "listed in skip_compile_tests"
                yield task, Evaluation(replace(blank, outcome=Outcome.SKIPPED, message=missing or reason))
            else:
                tasks.append(task)
        while tasks:
            left, doubted = dict(enumerate(tasks)), []
            try:
                with self._worker(chunk[0].config) as worker:
                    was_fresh = not worker.used
                    for event in worker.run(Job(tasks, want_outputs)):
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
                    yield task, self._after_loss(task, lost, beyond_doubt, want_outputs)
            for task in doubted:
                yield task, self._in_fresh_worker(task, want_outputs=want_outputs)
            tasks = list(left.values())

    def _may_be_a_victim(self, result: Result, worker: Worker) -> bool:
        """A damaged heap can also show as an exception in PyTorch or onnxruntime."""
        early_error = result.outcome == Outcome.ERROR and result.stage in (Stage.LOAD, Stage.REFERENCE)
        return self.settings.confirm and early_error and worker.ran_wrong_code

    def _after_loss(self, task: Task, lost: WorkerLost, beyond_doubt: bool, want_outputs: bool) -> Evaluation:
        """An earlier case may have damaged the worker, or the batch may be at fault."""
        retried_later = self.settings.confirm and lost.failure.outcome == Outcome.TIMEOUT
        if beyond_doubt or retried_later or (task.alone and not self.settings.confirm):
            return self._lost_result(task, lost)
        evaluation = self._in_fresh_worker(task, want_outputs=want_outputs)
        if not evaluation.result.outcome.failed:
            evaluation.result.message = f"in a worker shared with other cases: {lost.failure.signature}"
        return evaluation

    def _in_fresh_worker(self, task: Task, *, want_outputs: bool) -> Evaluation:
        try:
            with self._worker(task.config, fresh=True) as worker:
                [event] = worker.run(Job([replace(task, alone=True)], want_outputs))
        except WorkerLost as lost:
            return self._lost_result(task, lost)
        return event.evaluation

    def _lost_result(self, task: Task, lost: WorkerLost) -> Evaluation:
        result = lost.draft or task.blank_result(self.settings.rerun_options)
        result.outcome, result.message = lost.failure.outcome, lost.failure.message
        result.signature = with_ops(lost.failure.signature, result.ops if result.stage != Stage.LOAD else ())
        return Evaluation(result)

    @contextmanager
    def _worker(self, config: Config, *, fresh: bool = False) -> Iterator[Worker]:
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
        self._release(worker)

    def _start(self, config: Config) -> Worker:
        if self._closed:
            raise PoolClosed
        worker = Worker(config, self.settings, self._spawner, self._scratch)
        with self._lock:
            self._workers.add(worker)
            if self._closed:
                worker.kill()
        return worker

    def _release(self, worker: Worker) -> None:
        spare: Worker | None = worker
        if not (worker.used and worker.worn):
            with self._lock:
                self._idle.append(worker)
                spare = self._idle.pop(0) if len(self._idle) > self.settings.jobs + _SPARE_WORKERS else None
        if spare:
            self._retire(spare)

    def _retire(self, worker: Worker) -> None:
        worker.close()
        with self._lock:
            self._workers.discard(worker)


def _next_or_none(waiting: deque[Sequence[Task]]) -> Sequence[Task] | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None
