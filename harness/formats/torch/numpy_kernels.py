"""Plain NumPy functions as cases: Dynamo traces them as it does under `torch.compile`, and NumPy judges."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from harness.core.case import DataSet, Reference, Subject, Tolerance
from harness.core.errors import LoadError
from harness.formats.torch.arrays import to_array, to_tensor
from harness.formats.torch.eager import Arguments
from harness.formats.torch.export import export, ops_of
from harness.formats.torch.model import TorchModel
from harness.formats.torch.redraw import variations


class _Kernel(torch.nn.Module):
    def __init__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        super().__init__()
        self.function, self.kwargs = function, kwargs
        self.constants = {place: arg for place, arg in enumerate(args) if not isinstance(arg, np.ndarray)}

    def call(self, arrays: Sequence[np.ndarray]) -> list[Any]:
        args = list(arrays)
        for place, constant in self.constants.items():
            args.insert(place, constant)
        return [leaf for leaf in pytree.tree_leaves(self.function(*args, **self.kwargs)) if leaf is not None]

    def forward(self, *tensors: torch.Tensor) -> list[Any]:
        results = self.call([tensor.numpy() for tensor in tensors])
        return [torch.from_numpy(result) if isinstance(result, np.ndarray) else result for result in results]

    def reference(self, inputs: Sequence[Any]) -> list[np.ndarray]:
        arrays = [np.array(array) for array in inputs]
        results = self.call(arrays)
        mutated = [
            now for now, before in zip(arrays, inputs, strict=True) if now.tobytes() != before.tobytes()
        ]
        return [to_array(value) for value in results + mutated]


def numpy_subject(
    function: Callable[..., Any], example: Arguments, second: Arguments | None, tolerance: Tolerance | None
) -> Subject:
    args, kwargs = example
    inputs = [to_array(arg) for arg in args if isinstance(arg, np.ndarray)]
    if len(inputs) != sum(isinstance(leaf, np.ndarray) for leaf in pytree.tree_leaves(example)):
        raise LoadError("a NumPy function takes each of its arrays as a positional argument")
    kernel = _Kernel(function, args, kwargs)
    program = export(kernel, (tuple(map(to_tensor, inputs)), {}), dynamo=True)
    program.example_inputs = None
    other = [to_array(arg) for arg in second[0] if isinstance(arg, np.ndarray)] if second else None
    return Subject(
        model=TorchModel(program),
        data_sets=[DataSet(inputs), DataSet(other or next(variations(inputs)))],
        ops=ops_of(program),
        references=[Reference("numpy", kernel.reference)],
        tolerance=tolerance,
    )
