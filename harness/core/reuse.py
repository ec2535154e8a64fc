"""Lets a case keep something that is slow to make, such as an ONNX export, in the cache of the run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol


class Store(Protocol):
    def read(self, key: str) -> bytes | None: ...

    def write(self, key: str, content: bytes) -> None: ...


_store: ContextVar[Store | None] = ContextVar("store", default=None)


@contextmanager
def keeping_in(store: Store | None) -> Iterator[None]:
    token = _store.set(store)
    try:
        yield
    finally:
        _store.reset(token)


def reused(key: Callable[[], str], make: Callable[[], bytes]) -> bytes:
    """`key` gives a hex digest of everything that `make` depends on."""
    if (store := _store.get()) is None:
        return make()
    name = key()
    if (content := store.read(name)) is None:
        store.write(name, content := make())
    return content
