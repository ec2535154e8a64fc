"""PyTorch's OpInfo and ModuleInfo databases, with samples that are the same on every run."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import Any

import torch

from harness.core.case import Tolerance
from harness.core.compare import default_rtol
from harness.formats.torch.arrays import dtype_name
from harness.formats.torch.eager import drawing, seeded

_USUAL = Tolerance(None, None, least_atol=1e-5)  # the atol of `torch.testing.assert_close`
# Overrides for these tests are about other devices and wrappers, or about derivatives.
_UNRELATED = ("mps", "TestConsistency", "DTensor")
_DERIVATIVES = ("grad", "jvp", "vjp", "forward_ad", "backward")


@cache
def op_infos() -> dict[str, Any]:
    with seeded(0):
        from torch.testing._internal import common_methods_invocations as database
    # Random entries reseed the generator around each call, which a graph cannot hold and which would hide
    # their randomness from the reference.
    database.wrapper_set_seed = lambda op, *args, **kwargs: op(*args, **kwargs)
    return {info.full_name: info for info in database.op_db}


@cache
def module_infos() -> dict[str, Any]:
    with seeded(0):
        from torch.testing._internal.common_modules import module_db
    return {info.name: info for info in module_db}


def op_samples(info: Any, dtype: torch.dtype, backward: bool) -> Iterator[Any]:
    return iter(info.sample_inputs_func(info, "cpu", dtype, backward))


def module_samples(info: Any, dtype: torch.dtype, training: bool) -> Iterator[Any]:
    return iter(info.module_inputs_func(info, "cpu", dtype, requires_grad=False, training=training))


def draw_sample(samples: Callable[[], Iterator[Any]], index: int, draw: int) -> Any:
    with drawing(draw):
        for sample in islice(samples(), index, None):
            return sample
    raise LookupError("the entry has no such sample on the CPU")


def declared_tolerance(info: Any, dtype: torch.dtype, backward: bool = False) -> Tolerance:
    """The widest tolerance that the entry declares for `dtype` on the CPU, where it exceeds the default."""
    from torch.testing._internal.common_device_type import precisionOverride, toleranceOverride

    rtol = atol = 0.0
    for decorator in _decorators(info, dtype, backward):
        if isinstance(decorator, toleranceOverride) and dtype in decorator.d:
            rtol, atol = max(rtol, decorator.d[dtype].rtol), max(atol, decorator.d[dtype].atol)
        elif isinstance(decorator, precisionOverride) and dtype in decorator.d:
            atol = max(atol, decorator.d[dtype])
    usual = default_rtol(dtype_name(dtype))
    if not usual or max(rtol, atol) <= usual:
        return replace(_USUAL, least_atol=max(atol, _USUAL.least_atol))
    wider = (rtol if rtol > usual else None, atol if atol > usual else None)
    return Tolerance(*wider, "declared by PyTorch", max(atol, _USUAL.least_atol))


def _decorators(info: Any, dtype: torch.dtype, backward: bool) -> Iterator[Any]:
    for item in info.decorators:
        if not hasattr(item, "decorators"):
            yield item
            continue
        test = f"{item.cls_name}.{item.test_name}"
        excluded = _UNRELATED if backward else _UNRELATED + _DERIVATIVES
        applies = item.device_type in (None, "cpu") and (item.dtypes is None or dtype in item.dtypes)
        if applies and item.active_if is True and not any(word in test for word in excluded):
            yield from item.decorators
