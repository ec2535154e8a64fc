"""The workers of a Dask cluster as machines. Files go to them, and artifacts come back, in messages."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from harness.core.case_files import absolute
from harness.core.errors import UsageError
from harness.core.files import reporting_os_errors
from harness.core.toolchain import differences
from harness.runner import remote
from harness.runner.jobs import Job
from harness.runner.local_files import files_of, with_paths
from harness.runner.messages import Evaluation
from harness.runner.schedule import Machine, MachineLost
from harness.runner.settings import USABLE_SHARE, Settings

CONNECT_SECONDS = 10
WAIT_SECONDS = 120  # for a worker, while there is none
_POLL_SECONDS = 0.5
_PIECE_BYTES = 32 << 20


class Cluster:
    """A connection to a Dask cluster, as a context manager.

    `jobs`, `memory_limit` and the settings' budget apply to each worker.
    """

    def __init__(
        self,
        address: str,
        settings: Settings,
        tell: Callable[[str], None],
        *,
        jobs: int | None = None,
        memory_limit: int | None = None,
    ) -> None:
        self._address, self._settings, self._tell = address, settings, tell
        self._jobs, self._memory_limit = jobs, memory_limit
        self._toolchain = remote.toolchain()
        self._workers: dict[str, _Worker] = {}
        self._refused: dict[str, str] = {}  # the reason, by address
        self._ever_served = False
        self._none_since: float | None = None
        self._client = _connect(address)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers.values():
            worker.close()
        self._client.close(timeout=CONNECT_SECONDS)

    def machines(self) -> list[Machine]:
        """The connected workers that have our toolchain. Raises UsageError if none is to be expected."""
        threads = self._threads()
        for address, worker in list(self._workers.items()):
            if address not in threads or worker.lost:
                self._workers.pop(address).close()
                self._tell(f"The worker {address} is gone; what it was running starts again.")
        for address in sorted(threads.keys() - self._workers.keys() - self._refused.keys()):
            self._admit(address, threads[address])
        if self._workers:
            self._ever_served, self._none_since = True, None
        elif threads and threads.keys() <= self._refused.keys() and not self._ever_served:
            reasons = "".join(f"\n  {address}: {reason}" for address, reason in self._refused.items())
            raise UsageError(f"every worker of {self._address} is refused:{reasons}")
        elif self._none_since is None:
            self._none_since = time.monotonic()
            self._tell(f"Waiting up to {WAIT_SECONDS} s for a worker to join {self._address}.")
        elif time.monotonic() - self._none_since > WAIT_SECONDS:
            raise UsageError(f"{self._address} has no usable worker. Start one, and run this command again.")
        return list(self._workers.values())

    def wait_for_workers(self) -> list[Machine]:
        while not (machines := self.machines()):
            time.sleep(_POLL_SECONDS)
        return machines

    def _threads(self) -> dict[str, int]:
        try:
            return dict(self._client.nthreads())
        except Exception as error:  # what a closed client raises depends on when it noticed
            raise UsageError(
                f"lost the Dask scheduler at {self._address} ({type(error).__name__}). "
                "Run this command again to go on."
            ) from None

    def _admit(self, address: str, threads: int) -> None:
        try:
            toolchain, memory = _call(self._client, address, remote.describe)
            if changed := differences(toolchain, self._toolchain):
                self._refuse(address, f"its toolchain differs: {changed}")
                return
            slots = min(threads, self._jobs or threads)
            budget = self._settings.memory_budget or int(memory * USABLE_SHARE)
            worker = _Worker(self._client, address, self._settings, slots, budget, self._memory_limit)
        except MachineLost:
            return  # if it is still listed next time, it is asked again
        except Exception as error:
            self._refuse(address, f"it cannot run this harness: {type(error).__name__}: {error}")
            return
        self._workers[address] = worker

    def _refuse(self, address: str, reason: str) -> None:
        self._refused[address] = reason
        self._tell(f"The worker {address} is refused, as {reason}")


def _connect(address: str) -> Any:
    if find_spec("distributed") is None:
        raise UsageError("--scheduler needs Dask: run pip install '.[dask]' in a clone")
    from distributed import Client

    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"--scheduler {address}: cannot connect: {error}") from None


def _call(client: Any, address: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function on one Dask worker, outside its task threads, which may all be busy."""
    try:
        return client.run(function, *arguments, workers=[address])[address]
    except (OSError, CancelledError) as error:
        raise MachineLost(f"{address}: {error}") from None


class _Worker(Machine):
    def __init__(
        self, client: Any, address: str, settings: Settings, slots: int, budget: int, memory_limit: int | None
    ) -> None:
        super().__init__(slots, budget, memory_limit)
        assert settings.out is not None
        self._client, self._address, self._out = client, address, settings.out
        self._token, self.lost = uuid.uuid4().hex, False
        self._call(remote.open_session, replace(settings, jobs=slots))

    def close(self) -> None:
        """Closes the session on this worker, and ends whatever still runs there."""
        self.lost = True
        with suppress(Exception):
            if self._address in self._client.nthreads():
                self._call(remote.close_session)

    def run(self, job: Job, memory: int) -> list[Evaluation]:
        """Sends a job's files, runs it and fetches its artifacts.

        Results count only once all have arrived, so none can come twice.
        """
        key = uuid.uuid4().hex
        try:
            for pieces in _in_pieces(sorted({file for task in job.tasks for file in files_of(task)})):
                self._call(remote.append_pieces, key, pieces)
            tasks = [with_paths(task, absolute) for task in job.tasks]
            answer = self._answer(key, replace(job, tasks=tasks), memory)
            for name, size in answer.artifacts.items():
                self._bring(name, size)
        except MachineLost:
            self.lost = True
            raise
        return answer.evaluations

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return _call(self._client, self._address, function, self._token, *arguments)

    def _answer(self, key: str, job: Job, memory: int) -> remote.Answer:
        """Submits the job to this worker alone, since others may not have been checked, and waits for it."""
        from distributed import KilledWorker

        arguments = (self._token, key, job, memory)
        future = self._client.submit(
            remote.run_job, *arguments, key=f"harness-{key}", workers=[self._address]
        )
        try:
            while not self.lost:
                with suppress(TimeoutError):
                    return future.result(timeout=_POLL_SECONDS)
        except (KilledWorker, CancelledError, OSError) as error:
            raise MachineLost(f"{self._address}: {error}") from None
        finally:
            future.release()
        raise MachineLost(self._address)

    def _bring(self, name: str, size: int) -> None:
        path = self._out / name
        with reporting_os_errors(path, "write"):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                for offset in range(0, size, _PIECE_BYTES):
                    file.write(self._call(remote.take_piece, name, offset, _PIECE_BYTES))


def _in_pieces(files: Sequence[Path]) -> Iterator[list[tuple[Path, bytes]]]:
    """Packs files into messages of limited size. An unreadable file is left out, and its case reports it."""
    message: list[tuple[Path, bytes]] = []
    room = _PIECE_BYTES
    for path in files:
        with suppress(OSError), path.open("rb") as file:
            while True:
                message.append((path, file.read(room)))
                room -= len(message[-1][1])
                if room:
                    break
                yield message
                message, room = [], _PIECE_BYTES
    if message:
        yield message
