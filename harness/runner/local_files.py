"""The local paths in a task, which a cluster's worker needs copies of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from harness.core.case_files import files_in
from harness.runner.messages import Task


def with_paths(task: Task, change: Callable[[Path], Path]) -> Task:
    """The task with each of its paths changed, those of its rule files too."""
    rules = tuple(str(change(Path(rule))) if rule.endswith(".py") else rule for rule in task.config.rules)
    return replace(task, case=_mapped(task.case, change), config=replace(task.config, rules=rules))


def _mapped(value: Any, change: Callable[[Path], Path]) -> Any:
    if isinstance(value, Path):
        return change(value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{f.name: _mapped(getattr(value, f.name), change) for f in fields(value)})
    if isinstance(value, dict):
        return {key: _mapped(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(item, change) for item in value)
    return value


def files_of(task: Task) -> list[Path]:
    """Absolute paths, with links left as they are."""
    return files_in((task.case, [Path(rule) for rule in task.config.rules if rule.endswith(".py")]))
