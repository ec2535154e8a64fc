"""Sends a PyTorch case through Lazy Tensor Core. The reference stays PyTorch eager on the original."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from harness.core.case import DataSet, Subject
from harness.core.errors import SkipCase
from harness.formats.torch.arrays import to_tensor
from harness.formats.torch.export import Function, brief, export, ops_of, quietly
from harness.formats.torch.lazy.agreement import agreeing_inputs, on_arrays
from harness.formats.torch.lazy.replay import Trace
from harness.formats.torch.lazy.tracing import Untraceable, trace
from harness.formats.torch.model import TorchModel
from harness.formats.torch.redraw import variations


def traced(function: Callable[..., Sequence[Any]], tensors: Sequence[torch.Tensor]) -> Trace:
    try:
        with quietly():
            return trace(function, tensors)
    except Exception as error:
        cause = str(error) if isinstance(error, Untraceable) else brief(error)
        raise SkipCase(f"Lazy Tensor Core cannot trace it: {cause}") from error


def copy_with(objects: Any, old: Sequence[torch.Tensor], new: Sequence[torch.Tensor]) -> Any:
    """Deep-copies modules, optimizers and containers, replacing each tensor in `old` by the one in `new`."""
    memo = {
        id(x): torch.nn.Parameter(y, x.requires_grad)
        if isinstance(x, torch.nn.Parameter)
        else y.requires_grad_(x.requires_grad)
        for x, y in zip(old, new, strict=True)
    }
    return copy.deepcopy(objects, memo)


def through_lazy(subject: Subject) -> Subject:
    assert isinstance(subject.model, TorchModel)
    arrays: Sequence[Any] = subject.data_sets[0].inputs
    eager = subject.model.eager
    if eager is None or not eager.takes_only_tensors():
        raise SkipCase("Lazy Tensor Core cannot trace it: it takes NumPy arrays or symbolic integers")
    try:
        eager(arrays)  # which also shows what it mutates
    except Exception:
        return subject  # the reference meets the same error, and reports it
    inputs, state = list(map(to_tensor, arrays)), [*eager.module.parameters(), *eager.module.buffers()]

    def run(*tensors: torch.Tensor) -> list[Any]:
        return eager.outputs(copy_with(eager.module, state, tensors[len(inputs) :]), tensors[: len(inputs)])

    whole, weights = traced(run, [*inputs, *state]), [x.detach() for x in state]
    function = Function(lambda *tensors: whole(*tensors, *weights))
    others = [data_set.inputs for data_set in subject.data_sets[1:]]
    candidates = itertools.chain(others, variations(arrays) if others else ())
    values = subject.property_check is None
    sets = agreeing_inputs(on_arrays(function), eager, arrays, candidates, subject.tolerance, values)
    program = export(function, (tuple(inputs), {}))
    program.example_inputs = None  # a lowering must not see input values
    return replace(
        subject, model=TorchModel(program), data_sets=list(map(DataSet, sets)), ops=ops_of(program)
    )
