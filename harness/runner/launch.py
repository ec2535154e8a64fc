"""Starting and ending worker processes: forked from a template where that is safe, else started afresh."""

from __future__ import annotations

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import psutil

from harness.core.errors import UsageError

# On macOS, system libraries do not survive a fork.
CAN_FORK = sys.platform == "linux"
# Threads change the order of a reference's sums, so a verdict would depend on the number of cores.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Child:
    pid: int
    requests: IO[bytes]
    events: IO[bytes]
    wait: Callable[[], int]  # for its exit code, negative for a signal; call it once

    def kill(self) -> None:
        """Kills the process and whatever it has started, such as a linker or the user's own compiler."""
        if hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
            return
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            for each in (*process.children(recursive=True), process):
                each.kill()


def _python(module: str, *arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Starts a module's `main` in a new process group, so that Ctrl-C reaches only the controller."""
    code = f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; from {module} import main; main()"
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.Popen(command, process_group=0, env=os.environ | _ONE_THREAD, **options)


class Spawner:
    def preload(self, modules: Iterable[str]) -> None:
        """Names modules that later workers will need."""

    def start(self) -> Child:
        process = _python("harness.runner.worker", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdin and process.stdout
        return Child(process.pid, process.stdin, process.stdout, process.wait)

    def close(self) -> None:
        pass


class Forker(Spawner):
    def __init__(self, scratch: Path) -> None:
        self._scratch, self._log = scratch, scratch / "template.log"
        self._modules: dict[str, None] = {}
        self._lock = threading.Lock()
        self._start_template()

    def _start_template(self) -> None:
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, self._log.open("wb") as log:
            self._template = _python(
                "harness.runner.template",
                str(theirs.fileno()),
                str(self._scratch),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def preload(self, modules: Iterable[str]) -> None:
        self._modules = self._modules | dict.fromkeys(modules)

    def start(self) -> Child:
        (their_requests, requests), (events, their_events) = os.pipe(), os.pipe()
        try:
            with self._lock:
                if self._template.poll() is not None and self._control.fileno() >= 0:
                    self._control.close()
                    self._start_template()
                template = self._template
                pid = self._ask("fork", list(self._modules), (their_requests, their_events))
        except (OSError, EOFError):
            os.close(requests)
            os.close(events)
            raise UsageError(f"workers cannot start: {self._last_words()}. Try `harness doctor`.") from None
        finally:
            os.close(their_requests)
            os.close(their_events)
        return Child(
            pid, os.fdopen(requests, "wb"), os.fdopen(events, "rb"), lambda: self._wait(pid, template)
        )

    def _wait(self, pid: int, parent: subprocess.Popen[bytes]) -> int:
        with self._lock, suppress(OSError, EOFError):
            if parent is self._template:
                return self._ask("wait", pid)
        return -signal.SIGKILL

    def _ask(self, command: str, argument: object, pipes: Sequence[int] = ()) -> int:
        socket.send_fds(self._control, [pickle.dumps((command, argument))], pipes)
        return int(pickle.loads(self._control.recv(256)))

    def _last_words(self) -> str:
        with suppress(OSError, IndexError):
            return self._log.read_text(errors="replace").strip().splitlines()[-1]
        return "the process that starts them died"

    def close(self) -> None:
        """Ends the template process, after the workers.

        It gets one second, as it may be deep in an import.
        """
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)
        with suppress(subprocess.TimeoutExpired):
            self._template.wait(1)
        self._template.kill()
        self._template.wait()
        self._control.close()
