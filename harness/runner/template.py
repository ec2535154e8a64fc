"""A process that does the slow imports once and forks workers.

It never compiles or runs anything: a child forked after that hangs in its own first compile.
"""

from __future__ import annotations

import gc
import importlib
import os
import pickle
import shutil
import signal
import socket
import sys
from contextlib import suppress

from harness.runner import worker


def main() -> None:
    control, scratch = socket.socket(fileno=int(sys.argv[1])), sys.argv[2]
    children: set[int] = set()
    try:
        with suppress(EOFError, OSError):
            while True:
                _answer(control, children)
    finally:
        # The socket closes however the controller ends, SIGKILL included.
        for pid in children:
            with suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
            with suppress(OSError):
                os.waitpid(pid, 0)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def _answer(control: socket.socket, children: set[int]) -> None:
    message, pipes, _, _ = socket.recv_fds(control, 1 << 18, 2)
    if not message:
        raise EOFError
    command, argument = pickle.loads(message)
    if command == "wait":
        answer = os.waitstatus_to_exitcode(os.waitpid(argument, 0)[1])
        children.discard(argument)
    else:
        _import(argument)
        answer = _fork(control, pipes)
        children.add(answer)
    control.send(pickle.dumps(answer))


def _import(modules: list[str]) -> None:
    gc.disable()
    for name in modules:
        with suppress(Exception):  # the worker that needs it will say what is wrong
            importlib.import_module(name)
    gc.freeze()  # collections in a worker would otherwise walk, and so copy, all these pages
    gc.enable()


def _fork(control: socket.socket, pipes: list[int]) -> int:
    pid = os.fork()
    if pid == 0:
        control.close()
        os.setpgid(0, 0)
        for pipe in pipes:
            os.set_inheritable(pipe, False)
        worker.serve(os.fdopen(pipes[0], "rb"), os.fdopen(pipes[1], "wb"))
    with suppress(OSError):
        os.setpgid(pid, pid)
    for pipe in pipes:
        os.close(pipe)
    return pid
