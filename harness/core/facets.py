"""Facets: the ways in which an op can be tried, such as on one dtype or with one value of an attribute."""

from __future__ import annotations

import hashlib
import importlib
import importlib.metadata
import importlib.util
import json
from enum import StrEnum
from pathlib import Path
from typing import TypeAlias

from harness.core.store import Store

COVERAGE_FILE = "coverage.csv"
Facets: TypeAlias = dict[str, list[str]]  # by op, texts such as "dtype:bool"


class Facet(StrEnum):
    DTYPE = "dtype"
    ATTRIBUTE = "attribute"
    INPUT = "input"
    OPSET = "opset"
    SHAPE = "shape"

    def of(self, value: object) -> str:
        return f"{self.value}:{value}"


def allowed_by(module: str, package: str) -> Facets:
    """What `module.allowed()` gives. It is kept on disk, so that a report need not import `package`."""
    try:
        version = importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return {}
    spec = importlib.util.find_spec(module)
    assert spec is not None and spec.origin is not None
    sources = b"".join(path.read_bytes() for path in sorted(Path(spec.origin).parent.glob("*.py")))
    store, key = Store("facets-1"), f"{package}-{version}-{hashlib.sha256(sources).hexdigest()[:16]}"
    if (content := store.read(key)) is None:
        store.write(key, content := json.dumps(importlib.import_module(module).allowed()).encode())
    return dict(json.loads(content))
