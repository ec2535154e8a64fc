"""Finding formats, sources and backends through entry points. The built-in ones register in the same way."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from harness.core.errors import UsageError

FORMATS = "harness.formats"
SOURCES = "harness.sources"
BACKENDS = "harness.backends"


class BrokenPlugin(UsageError):
    """It stops only a command that asks for this plug-in."""


def plugin_names(group: str) -> list[str]:
    names = sorted(_entry_points().select(group=group).names)
    if not names:
        raise UsageError(f"no plug-ins are registered under {group}: install harness again with pip")
    return names


@cache
def load_plugin(group: str, name: str) -> Any:
    """Imports what is registered under a name from `plugin_names`. Raises BrokenPlugin."""
    entry, *others = _entry_points().select(group=group, name=name)
    if rival := next((other for other in others if other.value != entry.value), None):
        raise BrokenPlugin(f"two plug-ins in {group} are called '{name}': {entry.value} and {rival.value}")
    with blaming_plugin(f"'{name}' ({entry.value}) cannot be loaded"):
        return entry.load()


@contextmanager
def blaming_plugin(what: str) -> Iterator[None]:
    """Turns whatever a plug-in's code raises, but for a UsageError of its own, into a BrokenPlugin."""
    try:
        yield
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise BrokenPlugin(f"the plug-in {what}: {type(error).__name__}: {error}") from error


@cache
def _entry_points() -> Any:
    from importlib import metadata

    return metadata.entry_points()
