"""How cases are run, and the defaults of every limit."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.core.config import Config

GIB = 1 << 30
DEFAULT_TIMEOUT = 120.0
DEFAULT_BATCH = 32
DEFAULT_CACHE_LIMIT = 4 * GIB
USABLE_SHARE = 0.8  # of a machine's memory, when no budget is given


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # a container's share
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, max(1, round(quota / period)))
    return cores


def total_memory() -> int:
    import psutil

    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # a container's share
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def usable_memory() -> int:
    return int(total_memory() * USABLE_SHARE)


@dataclass(frozen=True)
class Settings:
    jobs: int = 1
    timeout: float = DEFAULT_TIMEOUT  # seconds, for each stage of a case
    memory_limit: int = field(default_factory=lambda: total_memory() // 2)  # bytes, for each worker
    batch: int = DEFAULT_BATCH  # small cases compiled in one module
    cache: bool = True
    cache_limit: int = DEFAULT_CACHE_LIMIT
    confirm: bool = True  # try a timeout again alone, and a crash again in a fresh worker
    out: Path | None = None  # failures keep their MLIR and inputs in `out`/artifacts
    keep: bool = False  # passes do too
    dump_ir: bool = False  # also keep the IR after each pass
    time_inference: bool = False  # time a second call of the module and of the reference
    memory_budget: int | None = None  # bytes, for all the workers that run at once; see `budget`
    reference: Config | None = None  # the config whose outputs are the expected ones
    rerun_options: tuple[str, ...] = ()  # what `harness run` needs beside case and config, to reproduce

    def budget(self) -> int:
        """The memory for all workers. By default most of the machine's, and at least one worker's limit."""
        return self.memory_budget or max(usable_memory(), self.memory_limit)
