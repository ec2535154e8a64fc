"""Loads a user's own rules, which register themselves when their file is imported."""

from __future__ import annotations

import hashlib
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from harness.core.errors import UsageError


def load_rules(spec: str) -> None:
    """Imports a `.py` file or a module by name, once."""
    try:
        import_spec(spec)
    except Exception as error:
        raise UsageError(f"{spec}: cannot load these rules: {type(error).__name__}: {error}") from error


def import_spec(spec: str) -> ModuleType:
    """The module in a `.py` file, or the one of that name."""
    return _import_file(Path(spec).resolve()) if spec.endswith(".py") else importlib.import_module(spec)


def _import_file(path: Path) -> ModuleType:
    name = f"harness_rules_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
