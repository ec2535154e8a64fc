"""Puts an exported program, its reference and its input sets together as a `Subject`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from torch.export import ExportedProgram

from harness.core.case import DataSet, PropertyCheck, Reference, Subject, Tolerance
from harness.formats.torch.eager import Eager
from harness.formats.torch.export import ops_of
from harness.formats.torch.model import TorchModel
from harness.formats.torch.randomness import distribution_check

Inputs = list[np.ndarray]


def torch_subject(
    program: ExportedProgram,
    eager: Eager,
    inputs: Inputs,
    redrawn: Iterable[Inputs],
    *,
    tolerance: Tolerance | None = None,
    find_check: Callable[[list[Inputs]], PropertyCheck | None] = lambda _: None,
) -> Subject:
    """Builds a PyTorch case's Subject.

    The first of `redrawn` that differs from `inputs`, and that PyTorch accepts, is a second data set.
    """
    program.example_inputs = None  # a lowering must not see input values
    runs = [(inputs, _try(eager, inputs))]
    if runs[0][1] is not None:
        for candidate in redrawn:
            if _differ(candidate, inputs) and (outputs := _try(eager, candidate)) is not None:
                runs.append((candidate, outputs))
                break

    unused = [(arrays, outputs) for arrays, outputs in runs if outputs is not None]

    def reference(given: Sequence) -> Inputs:
        """Runs eager. A result computed while loading is reused once, so that later calls can be timed."""
        if unused and not _differ(unused[0][0], given):
            return unused.pop(0)[1]
        return eager(given)

    check = find_check([arrays for arrays, _ in runs])
    if check is None and eager.random:
        check = distribution_check(eager, inputs, tolerance)
    return Subject(
        model=TorchModel(program, eager=eager),
        data_sets=[DataSet(arrays) for arrays, _ in runs],
        ops=ops_of(program),
        references=[Reference("pytorch", reference)],
        tolerance=tolerance,
        property_check=check,
    )


def _try(eager: Eager, inputs: Inputs) -> Inputs | None:
    """Runs eager, and gives None if it raises.

    The reference stage reports that error for the first data set.
    """
    try:
        return eager(inputs)
    except Exception:
        return None


def _differ(one: Sequence[np.ndarray], other: Sequence[np.ndarray]) -> bool:
    return any(a.shape != b.shape or a.tobytes() != b.tobytes() for a, b in zip(one, other, strict=True))
