"""An xdist scheduler that gives each chunk to one worker, so that its cases can be compiled together."""

from __future__ import annotations

from functools import cached_property

from xdist.scheduler import LoadScopeScheduling  # type: ignore[import-untyped]

from harness.pytest_plugin.chunking import chunks_of
from harness.runner.settings import DEFAULT_BATCH


class ChunkScheduling(LoadScopeScheduling):
    @cached_property
    def _first_of_chunk(self) -> dict[str, str]:
        batch = self.config.getoption("harness_batch") or DEFAULT_BATCH
        chunks = chunks_of(self.collection or (), batch, self.numnodes)
        return {node_id: chunk[0] for chunk in chunks for node_id in chunk}

    def _split_scope(self, nodeid: str) -> str:
        return self._first_of_chunk[nodeid]
