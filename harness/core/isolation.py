"""Calling a function in a child process, so that the caller outlives its crash or hang."""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import psutil

from harness.core.failure import death

T = TypeVar("T")

_PROCESSES: Any = multiprocessing.get_context("fork" if psutil.LINUX else "spawn")
_SHARE_OF_TIMEOUT = 0.8  # so that a child is given up before its worker is
_TIMEOUT: ContextVar[float] = ContextVar("timeout", default=120.0)


class ChildLost(Exception):
    """The child died, or was stopped."""


@contextmanager
def within_timeout(seconds: float) -> Iterator[None]:
    """Tells `in_child` how long a stage may take."""
    token = _TIMEOUT.set(seconds)
    try:
        yield
    finally:
        _TIMEOUT.reset(token)


def in_child(function: Callable[[], T], share: float = 1.0) -> T:
    """Calls a function in a child process, which gets this `share` of a stage's time.

    It returns or raises what the function does, and raises ChildLost if the child dies or runs out of time.
    """
    seconds = _TIMEOUT.get() * _SHARE_OF_TIMEOUT * share
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with receiver, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        log = Path(folder, "log")
        log.touch()
        with sender:
            child = _PROCESSES.Process(target=_serve, args=(function, sender, log))
            child.start()
        answer, in_time = None, False
        try:
            with suppress(EOFError):
                if in_time := receiver.poll(min(seconds, 1e6)):
                    answer = pickle.loads(receiver.recv_bytes())
        finally:
            if not in_time:
                _kill(child.pid)
            child.join()
        if not in_time:
            raise ChildLost(f"stopped after {seconds:g} s (--timeout)")
        if answer is None:
            raise ChildLost(death(child.exitcode, log.read_text(errors="replace")).message)
    value, error = answer
    if error is not None:
        raise error
    return value


def _serve(function: Callable[[], Any], sender: Connection, log: Path) -> None:
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    faulthandler.disable()
    try:
        answer = pickle.dumps((function(), None), pickle.HIGHEST_PROTOCOL)
    except Exception as error:
        try:
            answer = pickle.dumps((None, pickle.loads(pickle.dumps(error))))
        except Exception:
            answer = pickle.dumps((None, RuntimeError(str(error))))
    sender.send_bytes(answer)
    os._exit(0)


def _kill(pid: int) -> None:
    with suppress(psutil.Error):
        child = psutil.Process(pid)
        for process in (*child.children(recursive=True), child):
            with suppress(psutil.Error):
                process.kill()
