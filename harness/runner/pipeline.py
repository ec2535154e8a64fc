"""A worker's way through a list of cases: each is prepared alone, and small ones are compiled together.

A batch can only ever give a pass. Whatever goes wrong in one is tried again alone, and that counts.
"""

from __future__ import annotations

import gc
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.core.backend import Backend, BatchFailure, Binary
from harness.core.failure import Failure, Stage
from harness.core.store import keeping_in
from harness.runner import machine
from harness.runner.attempt import Attempt, Build
from harness.runner.cache import CompileCache, run_store
from harness.runner.messages import Began, Finished, Task
from harness.runner.settings import Settings
from harness.runner.survey import survey

_MAX_BYTES_IN_BATCH = 256 << 10  # a larger module gains nothing from sharing the compiler's fixed costs
_MIN_BATCH = 2
_COLLECT_FROM_BYTES = 16 << 20


@dataclass
class _Item:
    position: int
    attempt: Attempt
    keys: Sequence[str] = ()  # in the cache, for each build
    size: int = 0  # bytes of the compiler's input


class Pipeline:
    def __init__(
        self, backend: Backend, settings: Settings, scratch: Path, send: Callable[[Began | Finished], None]
    ) -> None:
        self._backend, self._settings, self._scratch, self._send = backend, settings, scratch, send
        self._cases = Path(tempfile.mkdtemp(dir=scratch))
        self._store = run_store(settings.cache_limit) if settings.cache else None
        self._cache = CompileCache(self._store, backend) if self._store and backend.identity() else None

    def run(self, tasks: Sequence[Task]) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=self._scratch))
        try:
            with keeping_in(self._store):
                waiting = [
                    item for position, task in enumerate(tasks) if (item := self._start(position, task))
                ]
                self._compile_together(waiting)
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self, position: int, task: Task) -> _Item | None:
        """Takes a case to its end, or gives it back to wait for the batch."""
        folder = self._cases / str(position)
        attempt = Attempt(
            task, self._backend, self._settings, folder, lambda draft: self._send(Began(position, draft))
        )
        if task.survey:
            self._send(Finished(position, survey(attempt)))
            return None
        item = _Item(position, attempt)
        try:
            attempt.prepare()
        except Failure as failure:
            self._finish(item, failure)
            return None
        sources = [source for build in attempt.builds if (source := self._backend.source_of(build.imported))]
        # With what lies beside them, such as an archive of weights.
        size = item.size = sum(file.stat().st_size for source in sources for file in source.parent.iterdir())
        if size > _COLLECT_FROM_BYTES:
            gc.collect()  # the importer's graphs have cycles, and hold the weights until then
        item.keys = [self._cache.key(source) for source in sources] if self._cache else ()
        if not self._may_share(attempt) or len(sources) != 1 or size > _MAX_BYTES_IN_BATCH:
            self._alone(item)
        elif isinstance(known := self._cached(item) or self._cached(item, shared=True), Binary):
            self._check_hopefully(item, known)
        elif known is not None:
            self._alone(item)
        else:
            return item
        return None

    def _may_share(self, attempt: Attempt) -> bool:
        settings = self._settings
        wanted = settings.batch > 1 and not (attempt.task.alone or settings.keep or settings.dump_ir)
        return wanted and self._backend.can_batch

    def _cached(self, item: _Item, build: int = 0, *, shared: bool = False) -> Binary | Failure | None:
        known = (
            self._cache.get(item.keys[build], self._folder, shared=shared)
            if self._cache and item.keys
            else None
        )
        item.attempt.result.cached = known is not None
        return known

    def _compile_together(self, items: list[_Item]) -> None:
        if len(items) < _MIN_BATCH:
            for item in items:
                self._alone(item)
            return
        self._send(Began(None))
        modules, start = [item.attempt.builds[0].imported for item in items], time.perf_counter()
        try:
            binaries = self._backend.compile_batch(modules, Path(tempfile.mkdtemp(dir=self._folder)))
        except BatchFailure as failure:
            self._split(items, failure)
            return
        share = (time.perf_counter() - start) / len(items)
        if self._cache and not machine.is_short_of_space(self._scratch):
            self._cache.put({item.keys[0]: binary for item, binary in zip(items, binaries, strict=True)})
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

    def _check_hopefully(self, item: _Item, binary: Binary) -> None:
        """The quick way, which writes no artifacts and can end only in a pass."""
        try:
            item.attempt.check(item.attempt.builds[0], binary)
        except Failure:
            self._alone(item)
        else:
            self._finish(item, None)

    def _alone(self, item: _Item) -> None:
        attempt = item.attempt
        try:
            for number, build in enumerate(attempt.builds):
                with attempt.stage(Stage.COMPILE):
                    attempt.keep_artifacts(build)
                with attempt.stage(Stage.COMPILE):
                    compiled = self._compile(item, number, build)
                attempt.check(build, compiled)
        except Failure as failure:
            self._finish(item, failure)
        else:
            self._finish(item, None)

    def _compile(self, item: _Item, number: int, build: Build) -> Any:
        if self._cache is None or not item.keys:
            return self._backend.compile(build.imported, build.folder)
        compiled = self._cached(item, number)
        if isinstance(compiled, Failure):
            if compiled.certain or item.attempt.task.listed_error in ("", compiled.signature):
                raise compiled
            # It is news, and so it must happen again: it may have been the machine's bad moment.
            compiled, item.attempt.result.cached = None, False
        if compiled is None:
            try:
                compiled = self._backend.compile(build.imported, build.folder)
            except Failure as failure:
                if not machine.is_short_of_space(self._scratch, item.size):
                    self._cache.put_failure(item.keys[number], failure)
                raise
            if not machine.is_short_of_space(self._scratch):  # or the module may be cut off
                self._cache.put({item.keys[number]: compiled})
        return compiled

    def _finish(self, item: _Item, failure: Failure | None) -> None:
        if failure is not None:
            machine.check_space(failure, self._scratch, item.size)
        self._send(Finished(item.position, item.attempt.finish(failure)))
        self._clear(item.attempt)

    def _clear(self, attempt: Attempt) -> None:
        """Its folders stay for the next case, as removing one can take longer than running a small case."""
        try:
            for entry in list(attempt.folder.glob("*/*")):
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
        except OSError:  # no case may find another's files
            self._cases = Path(tempfile.mkdtemp(dir=self._scratch))
