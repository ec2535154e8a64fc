"""What runs in a Dask worker. Cases run in the runner's own processes there, so a crash spares the worker."""

from __future__ import annotations

import shutil
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.core.results import current_run_info
from harness.runner import resume
from harness.runner.jobs import Job
from harness.runner.local_files import with_paths
from harness.runner.messages import Evaluation
from harness.runner.schedule import MachineLost
from harness.runner.settings import Settings, total_memory
from harness.runner.workers import Workers

_IDLE_SECONDS = 900  # after which the client is taken to have been killed


@dataclass(frozen=True)
class Answer:
    evaluations: list[Evaluation]
    artifacts: dict[str, int]  # the size of each file, by its path in the run's folder


class _Session:
    """One run's folder and workers. Both are cleared when idle, and made again when needed."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock, self._users = settings, threading.RLock(), 0
        self._folder: Path | None = None
        self._workers: Workers | None = None
        self._timer: threading.Timer | None = None

    @contextmanager
    def folder(self) -> Iterator[Path]:
        with self._lock:
            self._users += 1
            self._stop_timer()
            folder = self._folder = self._folder or Path(tempfile.mkdtemp(prefix="harness-cluster-"))
        try:
            yield folder
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and self._folder:
                    self._timer = threading.Timer(_IDLE_SECONDS, self.clear)
                    self._timer.daemon = True
                    self._timer.start()

    def workers(self, out: Path) -> Workers:
        with self._lock:
            self._workers = self._workers or Workers(replace(self._settings, out=out))
            return self._workers

    def clear(self) -> None:
        with self._lock:
            self._stop_timer()
            if self._workers:
                self._workers.close()
            if self._folder:
                shutil.rmtree(self._folder, ignore_errors=True)
            self._workers = self._folder = None

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()


_SESSIONS: dict[str, _Session] = {}


def _session(token: str) -> _Session:
    if token not in _SESSIONS:
        raise MachineLost("it was restarted")  # at the same address, and perhaps with another toolchain
    return _SESSIONS[token]


def toolchain() -> dict[str, str]:
    return resume.identity(current_run_info((), {}))


def describe(dask_worker: Any) -> tuple[dict[str, str], int]:
    """The toolchain, and the bytes of memory that are this worker's."""
    total = total_memory()
    return toolchain(), min(total, dask_worker.memory_manager.memory_limit or total)


def open_session(token: str, settings: Settings) -> None:
    _SESSIONS[token] = _Session(settings)


def close_session(token: str) -> None:
    if session := _SESSIONS.pop(token, None):
        session.clear()


def append_pieces(token: str, key: str, pieces: Sequence[tuple[Path, bytes]]) -> None:
    """Appends received pieces to a job's files. Files come in pieces, so no message holds a whole model."""
    with _session(token).folder() as folder:
        for path, piece in pieces:
            file = _mirrored(folder / key, path)
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("ab") as stream:
                stream.write(piece)


def run_job(token: str, key: str, job: Job, memory: int) -> Answer:
    session = _session(token)
    with session.folder() as folder:
        out, mirror = folder / "out", folder / key
        try:
            tasks, workers = (
                [with_paths(t, lambda path: _mirrored(mirror, path)) for t in job.tasks],
                session.workers(out),
            )
            workers.preload(tasks)
            evaluations = list(workers.run(replace(job, tasks=tasks), memory))
        finally:
            shutil.rmtree(mirror, ignore_errors=True)
        results = [evaluation.result for evaluation in evaluations]
        for result in results:  # the client knows these files by their own paths
            result.message = result.message.replace(str(mirror), "")
        files = [
            file for r in results if r.artifacts for file in (out / r.artifacts).rglob("*") if file.is_file()
        ]
        return Answer(evaluations, {file.relative_to(out).as_posix(): file.stat().st_size for file in files})


def take_piece(token: str, name: str, offset: int, size: int) -> bytes:
    """Reads a piece of an artifact, and deletes the file after its last piece."""
    with _session(token).folder() as folder:
        file = folder / "out" / name
        with file.open("rb") as stream:
            stream.seek(offset)
            piece = stream.read(size)
        if offset + size >= file.stat().st_size:
            file.unlink()
        return piece


def _mirrored(mirror: Path, path: Path) -> Path:
    return mirror.joinpath(*path.parts[1:])
