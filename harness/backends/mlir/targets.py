"""From a config to its target. Each kind is imported only when it is used."""

from __future__ import annotations

from pathlib import Path

from harness.backends.config import Config
from harness.core.backend import Target


def open_target(config: Config, *, log: Path | None = None) -> Target:
    """`log` is the file behind this process's standard error.

    Only a worker gives it: the compiler then runs in this process, which is bound to these flags for good.
    """
    if config.target == "jit":
        from harness.backends.mlir.jit import JitTarget

        return JitTarget()
    from harness.backends.iree.target import IreeTarget

    return IreeTarget(config, log)
