"""What the comparison found of each output, for a backend whose own tools are to find the same."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from harness.core.backend import Check
from harness.core.case import Data, Tolerance
from harness.core.compare import bounds_for, compare


def checks_of(
    actual: list[Data], expected: list[Data], tolerance: Tolerance | None, suspects: Collection[int]
) -> list[Check]:
    """A Check for each output.

    Empty unless the outputs are tensors, one for each that is expected. Only `suspects` can be wrong.
    """
    if len(actual) != len(expected):
        return []
    checks = []
    for number, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if not (isinstance(got, np.ndarray) and isinstance(want, np.ndarray)):
            return []
        wrong = number in suspects and not compare([got], [want], tolerance).ok
        checks.append(Check(want, *bounds_for(want, tolerance), got, wrong))
    return checks
