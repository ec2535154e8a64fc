"""The controller's end of one worker: sends it jobs, and holds it to the limits of time and memory."""

from __future__ import annotations

import itertools
import os
import pickle
import queue
import re
import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from harness.core.config import Config
from harness.core.errors import CannotRun, UsageError
from harness.core.failure import Failure, Kind, death, out_of_memory
from harness.core.results import Outcome, Result, Stage
from harness.runner import machine
from harness.runner.launch import Spawner
from harness.runner.messages import Began, Finished, Idle, Importing, Task
from harness.runner.settings import GIB, Settings

_POLL_SECONDS = 0.1
_MEMORY_SECONDS = 0.01  # the stages of small cases follow each other much faster
_LOG_BYTES = 1 << 16
_RETIRE_BYTES = 2 * GIB
_BAD_FLAG = "the process died with exit status 1\n"
_PYTHON_STACK = re.compile(
    r"Fatal Python error: .*\n+(?:Stack|Current thread).*(?:\n+(?:  .*|Extension mod.*))*"
)
_OUR_CODE = f'"{Path(__file__).parents[1]}{os.sep}'
_MOST_FRAMES = 5


class WorkerLost(Exception):
    def __init__(self, failure: Failure, position: int | None, draft: Result | None) -> None:
        super().__init__(failure.message)
        self.failure, self.position, self.draft = failure, position, draft


class Worker:
    def __init__(self, config: Config, settings: Settings, spawner: Spawner, scratch: Path) -> None:
        self.config, self._settings, self._spawner = config, settings, spawner
        self.used = False
        self.ran_wrong_code = False  # which may have written where it should not
        self._share = settings.memory_limit
        self._child = spawner.start()
        self._process = psutil.Process(self._child.pid)
        self._folder = Path(tempfile.mkdtemp(dir=scratch))
        self._log = self._folder / "worker.log"
        self._events: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._exit_code: int | None = None
        self._lock = threading.Lock()
        self._children_bytes, self._children_seen = 0, time.monotonic()
        # Finding children means reading the whole process table, and few but a user's compiler are large.
        self._children_seconds = 0.5 if config.backend.programs() else 2.0
        threading.Thread(target=self._read_events, daemon=True).start()

    def set_up(self) -> None:
        """Sets the worker up for its config.

        Raises UsageError if the config cannot work at all, as with a flag that the compiler rejects.
        """
        self._send((os.getpid(), sys.path, self._folder, self._log))
        self._send((self.config, self._settings))
        while isinstance(event := self._events.get(), Importing):
            self._spawner.preload(event.modules)
        problem = event.problem if isinstance(event, Idle) else self._died().message
        if problem:
            raise UsageError(f"config {self.config.name}: {problem.removeprefix(_BAD_FLAG)}")

    def run(self, tasks: Sequence[Task], memory: int) -> Iterator[Finished]:
        """Runs tasks within `memory` bytes. Raises WorkerLost, which is the end of this worker."""
        self.used, self._share = True, memory
        self._send(tasks)
        current, since = Began(0), time.monotonic()
        peaks: dict[int | None, int] = {}
        used, measured = self._memory(), since
        while True:
            try:
                event = self._events.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                event = ...
            if time.monotonic() - measured > _MEMORY_SECONDS:
                used, measured = self._memory(), time.monotonic()
            peaks[current.position] = max(used, peaks.get(current.position, 0))
            if isinstance(event, Idle):
                if event.problem:
                    raise CannotRun(f"config {self.config.name}: {event.problem}")
                return
            if isinstance(event, Began):
                current, since = event, time.monotonic()
            elif isinstance(event, Importing):
                self._spawner.preload(event.modules)
                since = time.monotonic()
            elif isinstance(event, Finished):
                result = event.evaluation.result
                result.peak_memory = peaks.get(event.position) or None
                self.ran_wrong_code |= result.outcome.failed and result.stage in (Stage.RUN, Stage.COMPARE)
                yield event
                current, since = Began(None), time.monotonic()
            elif failure := self._died() if event is None else self._over_limit(since, used):
                if current.draft:
                    current.draft.peak_memory = peaks[current.position] or None
                    current.draft.timings[str(current.draft.stage)] = time.monotonic() - since
                raise WorkerLost(failure, current.position, current.draft)

    def _over_limit(self, since: float, memory: int) -> Failure | None:
        timeout, limit = self._settings.timeout, self._share
        if memory > limit:
            option = "--memory-limit, --memory-budget"
            message = f"used {memory / GIB:.2f} GiB, over the limit of {limit / GIB:.2f} GiB ({option})"
            return out_of_memory(message, "over the memory limit")
        if time.monotonic() - since > timeout:
            message = f"stopped after {timeout:g} s (--timeout)"
            return Failure("no answer in time", message, Outcome.TIMEOUT, kind=Kind.LIMIT)
        return None

    @property
    def worn(self) -> bool:
        """Whether it holds so much memory that the next case is better off in a new worker."""
        return self.used and self._memory() > min(_RETIRE_BYTES, self._share // 2)

    def _memory(self) -> int:
        with suppress(psutil.Error):
            own = self._process.memory_info().rss
            if time.monotonic() - self._children_seen > self._children_seconds:
                self._children_seen, self._children_bytes = time.monotonic(), 0
                for child in self._process.children(recursive=True):
                    with suppress(psutil.Error):
                        # A fork, such as the one that compiles a batch, shows its parent's memory as its own.
                        shared = own if child.cmdline() == self._process.cmdline() else 0
                        self._children_bytes += max(0, child.memory_info().rss - shared)
            return own + self._children_bytes
        return 0

    def _send(self, request: object) -> None:
        message = pickle.dumps(request, pickle.HIGHEST_PROTOCOL)
        with suppress(OSError, ValueError):  # a dead worker shows as the end of its events
            self._child.requests.write(message)
            self._child.requests.flush()

    def _read_events(self) -> None:
        with self._child.events as events, suppress(Exception):
            while True:
                self._events.put(pickle.load(events))
        self._events.put(None)

    def _died(self) -> Failure:
        code, log = self._end(), b""
        with suppress(OSError), self._log.open("rb") as file:
            file.seek(max(0, self._log.stat().st_size - _LOG_BYTES))
            log = file.read()
        failure = death(code, _without_our_stack(log.decode(errors="replace")))
        machine.check_space(failure, self._folder)
        return failure

    def kill(self) -> None:
        """Kills the worker. It is safe from any thread, and never waits."""
        if self._exit_code is None:
            self._child.kill()

    def _end(self) -> int:
        with self._lock:
            if self._exit_code is None:
                self._child.kill()
                self._exit_code = self._child.wait()
            return self._exit_code

    def close(self) -> None:
        self._end()
        with suppress(OSError):
            self._child.requests.close()
        shutil.rmtree(self._folder, ignore_errors=True)


def _without_our_stack(log: str) -> str:
    """Of the Python stack that a dying worker prints, keeps only the frames outside the harness."""
    stack = _PYTHON_STACK.search(log)
    if stack is None:
        return log
    frames = [line for line in stack[0].splitlines() if line.startswith("  File ")]
    theirs = list(itertools.takewhile(lambda line: _OUR_CODE not in line, frames))[:_MOST_FRAMES]
    if theirs and re.search(r"[/\\]iree[/\\]", theirs[0]):  # only the bindings through which it was called
        theirs = []
    rest = (log[: stack.start()] + log[stack.end() :]).strip()
    return "\n".join(filter(None, [rest, *(["Python was in:", *theirs] if theirs else [])]))
