"""A worker's way through a list of cases: each prepared alone, small ones compiled together.

A batch can only ever give a pass. Whatever goes wrong in one is tried again alone, and that counts.
"""

from __future__ import annotations

import gc
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.core.backend import BatchFailure, Binary, Failure, Target
from harness.core.results import Stage
from harness.core.reuse import keeping_in
from harness.runner.attempt import Attempt
from harness.runner.cache import CompileCache
from harness.runner.messages import Began, Finished, Job
from harness.runner.settings import Settings

_MAX_BYTES_IN_BATCH = 256 << 10  # a larger module gains nothing from sharing the compiler's fixed costs
_MIN_BATCH = 2
_COLLECT_FROM_BYTES = 16 << 20


@dataclass
class _Item:
    position: int
    attempt: Attempt
    key: str = ""


class Pipeline:
    def __init__(
        self, target: Target, settings: Settings, scratch: Path, send: Callable[[Began | Finished], None]
    ) -> None:
        self._target, self._settings, self._scratch, self._send = target, settings, scratch, send
        self._exports = CompileCache(settings.cache_limit) if settings.cache else None
        self._cache = self._exports if target.identity() else None

    def run(self, job: Job) -> None:
        self._job, self._folder = job, Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            waiting = [item for position in range(len(job.tasks)) if (item := self._start(position))]
            self._compile_together(waiting)
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self, position: int) -> _Item | None:
        """Takes a case to its end, or gives it back to wait for the batch."""
        attempt = Attempt(
            self._job.tasks[position],
            self._target,
            self._settings,
            self._folder / str(position),
            announce=lambda draft: self._send(Began(position, draft)),
        )
        item = _Item(position, attempt)
        try:
            with keeping_in(self._exports):
                attempt.prepare()
        except Failure as failure:
            self._finish(item, failure)
            return None
        if attempt.module.path.stat().st_size > _COLLECT_FROM_BYTES:
            gc.collect()  # the importer's graphs have cycles, and hold the weights until then
        if self._cache:
            item.key = self._cache.key(attempt.module.path, self._target.identity())
        known = self._cached(item, shared=False)
        if isinstance(known, Failure) or not self._may_share(attempt):
            self._alone(item, known)
        elif binary := known or self._cached(item, shared=True):
            self._check_hopefully(item, binary)
        else:
            return item
        return None

    def _may_share(self, attempt: Attempt) -> bool:
        settings = self._settings
        wanted = settings.batch > 1 and not (attempt.task.alone or settings.keep or settings.dump_ir)
        return wanted and self._target.can_batch and attempt.module.path.stat().st_size <= _MAX_BYTES_IN_BATCH

    def _cached(self, item: _Item, *, shared: bool) -> Binary | Failure | None:
        known = self._cache.get(item.key, self._folder, shared=shared) if self._cache else None
        item.attempt.result.cached = known is not None
        return known

    def _compile_together(self, items: list[_Item]) -> None:
        if len(items) < _MIN_BATCH:
            for item in items:
                self._alone(item)
            return
        self._send(Began(None))
        out, start = Path(tempfile.mkdtemp(dir=self._folder), "batch.vmfb"), time.perf_counter()
        try:
            binaries = self._target.compile_batch([item.attempt.module for item in items], out)
        except BatchFailure as failure:
            self._split(items, failure)
            return
        share = (time.perf_counter() - start) / len(items)
        if self._cache:
            self._cache.put({item.key: binary for item, binary in zip(items, binaries, strict=True)})
        for item, binary in zip(items, binaries, strict=True):
            item.attempt.add_time(Stage.COMPILE, share)
            self._check_hopefully(item, binary)

    def _split(self, items: list[_Item], failure: BatchFailure) -> None:
        """The rest may hide more failures. Where finding one is costly, or none is named, it is halved."""
        suspects = set(failure.suspects)
        rest = [item for i, item in enumerate(items) if i not in suspects]
        for item in (item for i, item in enumerate(items) if i in suspects):
            self._alone(item)
        middle = 0 if failure.early and suspects else len(rest) // 2
        self._compile_together(rest[:middle])
        self._compile_together(rest[middle:])

    def _check_hopefully(self, item: _Item, binary: Binary | Failure) -> None:
        """The quick way, which writes no artifacts and can end only in a pass."""
        with suppress(Failure):
            if isinstance(binary, Binary):
                item.attempt.check(binary)
                self._finish(item, None)
                return
        self._alone(item, self._cached(item, shared=False))

    def _alone(self, item: _Item, compiled: Binary | Failure | None = None) -> None:
        attempt = item.attempt
        try:
            with attempt.stage(Stage.COMPILE):
                attempt.keep_artifacts()
            if isinstance(compiled, Failure):
                raise compiled
            with attempt.stage(Stage.COMPILE):
                binary = compiled or self._compile(item)
            attempt.check(binary)
        except Failure as failure:
            self._finish(item, failure)
        else:
            self._finish(item, None)

    def _compile(self, item: _Item) -> Binary:
        try:
            binary = self._target.compile(item.attempt.module, item.attempt.folder / "module.vmfb")
        except Failure as failure:
            self._remember(item, failure)
            raise
        if self._cache:
            self._cache.put({item.key: binary})
        return binary

    def _remember(self, item: _Item, failure: Failure) -> None:
        if self._cache:
            self._cache.put_failure(item.key, failure)

    def _finish(self, item: _Item, failure: Failure | None) -> None:
        evaluation = item.attempt.finish(failure, want_outputs=self._job.want_outputs)
        self._send(Finished(item.position, evaluation))
        shutil.rmtree(item.attempt.folder, ignore_errors=True)
