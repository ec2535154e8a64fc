"""Which samples PyTorch's databases hold. Finding out takes half a minute, so the answer is kept on disk."""

from __future__ import annotations

import hashlib
import importlib.metadata
import json
from collections.abc import Sequence
from pathlib import Path

from harness.core.errors import UsageError
from harness.core.store import Store

FORMAT_VERSION = 2
Entries = dict[str, list[str]]  # an entry's name to its samples, best first; none if it lacks the dtype


def require_torch() -> str:
    """The version of torch."""
    try:
        importlib.metadata.version("expecttest")
        return importlib.metadata.version("torch")
    except importlib.metadata.PackageNotFoundError as error:
        raise UsageError(f"PyTorch cases need {error.name}: run pip install '.[torch]' in a clone") from None


def catalogue(kind: str, dtypes: Sequence[str]) -> dict[str, Entries]:
    """The entries and samples of a database, by dtype. `kind` is "opinfo", "backward" or "moduleinfo"."""
    keys = [f"{kind}.{dtype}" for dtype in dtypes]
    found = store().written_by(keys, "harness.cases.torch.survey", "listing PyTorch's test samples")
    return dict(zip(dtypes, map(json.loads, found), strict=True))


def store() -> Store:
    ranking = hashlib.sha256(Path(__file__).with_name("survey.py").read_bytes()).hexdigest()[:8]
    return Store(f"torch-cases/torch-{require_torch()}-{ranking}-v{FORMAT_VERSION}")
