"""Capture through Lazy Tensor Core, PyTorch's `lazy` device. Importing this package does not import torch."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any


def capture_lazy(step: Callable[..., Any], *args: Any, path: str | Path) -> Path:
    """Runs `step(*args)` on lazy tensors, and saves what is traced as a `.pt2` case for `harness run`.

    Pass the modules, optimizers and tensors that the step uses as `args`. It runs on copies of them, which
    start with no gradients. The case takes all their tensors as inputs. It gives the tensors that the step
    returns, the gradients that it leaves, and the new weights, buffers and optimizer state.

    The trace is first compared with the same step in eager. Raises `LoadError` if they differ, or if the
    step cannot be traced.
    """
    from harness.formats.torch.lazy.steps import save_step

    save_step(step, args, Path(path))
    return Path(path)
