"""Finding formats, sources and backends through entry points. The built-in ones register in the same way."""

from __future__ import annotations

from functools import cache
from typing import Any

from harness.core.errors import UsageError

FORMATS = "harness.formats"
SOURCES = "harness.sources"
BACKENDS = "harness.backends"


def plugin_names(group: str) -> list[str]:
    names = sorted(_entry_points().select(group=group).names)
    if not names:
        raise UsageError(f"no plug-ins are registered under {group}: install harness again with pip")
    return names


@cache
def load_plugin(group: str, name: str) -> Any:
    """Imports what is registered under a name from `plugin_names`. Raises UsageError."""
    entry, *others = _entry_points().select(group=group, name=name)
    if rival := next((other for other in others if other.value != entry.value), None):
        raise UsageError(f"two plug-ins in {group} are called '{name}': {entry.value} and {rival.value}")
    try:
        return entry.load()
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise UsageError(f"the plug-in '{name}' ({entry.value}) cannot be loaded: {cause}") from error


@cache
def _entry_points() -> Any:
    from importlib import metadata

    return metadata.entry_points()
