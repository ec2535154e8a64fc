"""The process in which cases run. It serves one config, and may die at any moment."""

from __future__ import annotations

import faulthandler
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NoReturn

import psutil

from harness.core.errors import CannotRun
from harness.runner.messages import Began, Idle, Importing
from harness.runner.pipeline import Pipeline

_WATCH_SECONDS = 0.25
_SLOW_IMPORTS = (
    "onnx",
    "onnxruntime",
    "torch",
    "torch._dynamo",
    "torch.testing._internal.common_methods_invocations",
    "torch.testing._internal.common_modules",
    "onnxscript",
    "transformers",
)


class _Channel:
    def __init__(self, events: BinaryIO) -> None:
        self._events, self._lock = events, threading.Lock()
        self._modules_seen = len(sys.modules)

    def send(self, event: object) -> None:
        if isinstance(event, Began) and os.fstat(2).st_size:
            os.ftruncate(2, 0)  # should this stage kill us, the log holds its last words and no others
        message = pickle.dumps(event, pickle.HIGHEST_PROTOCOL)
        with self._lock:
            self._events.write(message)
            self._events.flush()

    def report_imports(self) -> None:
        if len(sys.modules) > self._modules_seen:
            loaded = list(sys.modules)
            self._modules_seen = len(loaded)
            own = [name for name in loaded if name.startswith("harness.")]
            self.send(Importing([*own, *(name for name in _SLOW_IMPORTS if name in sys.modules)]))


def serve(requests: BinaryIO, events: BinaryIO) -> NoReturn:
    """The worker's main loop. The first request says how to set up, and each later one is a list of tasks."""
    try:
        controller, import_path, folder, log = pickle.load(requests)
        sys.path[:] = import_path
        _redirect_output(log)
        tempfile.tempdir = os.environ["TMPDIR"] = str(folder)  # the controller clears up after a crash
        channel = _Channel(events)
        threading.Thread(target=_watch, args=(controller, channel), daemon=True).start()
        config, settings = pickle.load(requests)
        try:
            pipeline = Pipeline(config.start(log), settings, folder, channel.send)
        except Exception as error:
            channel.send(Idle(str(error) or type(error).__name__))
            raise
        while True:
            channel.report_imports()
            channel.send(Idle())
            tasks = pickle.load(requests)
            try:
                pipeline.run(tasks)
            except (CannotRun, OSError) as error:  # what a case itself raises never gets this far
                channel.send(Idle(str(error)))
                os._exit(0)
    except (EOFError, BrokenPipeError):
        os._exit(0)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
        os._exit(70)


def _redirect_output(log: Path) -> None:
    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    faulthandler.enable(2, all_threads=False)
    with suppress(ImportError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # crashes are routine here


def _watch(controller: int, channel: _Channel) -> None:
    """Ends this process and its children once the controller is gone, however that went."""
    with suppress(psutil.Error, OSError):
        process = psutil.Process(controller)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCH_SECONDS)
            channel.report_imports()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            child.kill()
    os._exit(0)


def main() -> NoReturn:
    """For platforms that cannot fork: requests come on standard input, events go to standard output."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, events = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    serve(requests, events)
