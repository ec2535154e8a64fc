"""Chunks of items, from node ids alone: those are all that xdist's controller sees of a collection."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence

_CASE_ITEM = re.compile(r"((?:.*/)?suite\.toml)::.*\[([^\[\]]+)\]", re.DOTALL)


def suite_and_config(node_id: str) -> tuple[str, ...] | None:
    match = _CASE_ITEM.fullmatch(node_id)
    return match.groups() if match else None


def chunks_of(node_ids: Sequence[str], batch: int, workers: int) -> list[list[str]]:
    """Runs of neighbours that share a suite and a config. Any other test is a chunk of its own."""
    chunks = []
    for key, run in itertools.groupby(node_ids, suite_and_config):
        ids = list(run)
        size = min(batch, math.ceil(len(node_ids) / workers)) if key else 1
        chunks += [ids[start : start + size] for start in range(0, len(ids), size)]
    return chunks
