"""A PyTorch model on a route: through `torch.export`, or on to ONNX. The reference is PyTorch eager."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from harness.cases.models.manifest import InputSpec
from harness.cases.models.precision import BITS, onnx_in, quantise_torch, with_linear_layers
from harness.cases.models.torch_inputs import Inputs
from harness.core.case import Data, DataSet, Reference, Subject, Tolerance
from harness.core.dtypes import BY_NAME
from harness.core.options import CaseOptions
from harness.formats.decoding import with_decode_steps
from harness.formats.torch.arrays import to_array, to_tensor
from harness.formats.torch.eager import seeded
from harness.formats.torch.export import export, ops_of, quietly
from harness.formats.torch.model import TorchModel


class Plain(torch.nn.Module):
    """Wraps a model to take and return plain tensors, with no keywords, output classes or key-value cache."""

    def __init__(self, model: Any, names: Sequence[str], constants: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.model, self._names = model, list(names)
        cached = "use_cache" in inspect.signature(model.forward).parameters
        self._keywords = ({"use_cache": False} if cached else {}) | dict(constants or {})

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.model(**dict(zip(self._names, tensors, strict=True)), **self._keywords)
        return tuple(leaf for leaf in pytree.tree_leaves(outputs) if isinstance(leaf, torch.Tensor))


class NothingVaries(Exception):
    """A dynamic route was asked for, and every size of the inputs has one value."""


@dataclass(frozen=True)
class Way:
    """How a model becomes a case."""

    name: str  # for messages
    route: str
    precision: str  # the model is in this type already if it is one of floats
    sizes: Mapping[str, tuple[int, int]]  # in the first and the second data set
    options: CaseOptions
    tolerance: Tolerance | None

    def sizes_in(self, number: int) -> dict[str, int]:
        return {name: pair[number] for name, pair in self.sizes.items()}

    def floats(self, arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
        dtype = BY_NAME["float32" if self.precision in BITS else self.precision].numpy
        return [array.astype(dtype, copy=False) if array.dtype == np.float32 else array for array in arrays]


def single_calls(module: torch.nn.Module, specs: Mapping[str, InputSpec], way: Way) -> Subject:
    """Two data sets, which on a dynamic route differ in size."""
    inputs, dynamic = Inputs(specs, way.options, way.name), way.route.endswith("-dynamic")
    first, second = way.sizes_in(0), way.sizes_in(dynamic)
    named = {dim for spec in specs.values() for dim in spec.shape or ()}
    varying = {name for name in first if name in named and first[name] != second[name]}
    if dynamic and not varying:
        raise NothingVaries
    # Export takes a size of 1 for a constant. The values are no data set's, so none can be baked in.
    sizes = first | inputs.fixed_sizes | {name: max(first[name], second[name]) for name in varying}
    data_sets = [inputs.data_set(first, 0), inputs.data_set(second, 1)]
    return _subject(module, specs, varying, inputs.drawn(sizes, 2), data_sets, way)


def decode_calls(model: Any, way: Way) -> Subject:
    """A prompt and the steps after it, for one program that is dynamic in both lengths."""
    from harness.cases.models.cached import TOKEN_INPUTS, Cached, cached_inputs

    specs = cached_inputs(model)
    of_prompt = {name: replace(specs[name], shape=("batch", "length")) for name in TOKEN_INPUTS}
    prompts = Inputs(of_prompt, way.options, way.name)
    sizes, drawn = way.sizes_in(0) | prompts.fixed_sizes, Inputs(specs, CaseOptions(), way.name).drawn
    empty = drawn(sizes | {"past_length": 0, "total_length": sizes["length"]}, 0)[len(TOKEN_INPUTS) :]
    lengths = {"length": 3, "past_length": 5, "total_length": 8}
    prefill = [*prompts.data_set(sizes, 0), *empty]
    subject = _subject(Cached(model), specs, set(lengths), drawn(sizes | lengths, 2), [prefill], way)
    feedback = {position: position - 1 for position in range(len(TOKEN_INPUTS), len(specs))}
    return with_decode_steps(subject, list(specs), feedback)


def _subject(
    module: torch.nn.Module,
    specs: Mapping[str, InputSpec],
    varying: set[str],
    example: Sequence[np.ndarray],
    data_sets: Sequence[Sequence[np.ndarray]],
    way: Way,
) -> Subject:
    in_onnx = way.route.startswith("onnx")
    if way.precision in BITS:
        with quietly():
            with_linear_layers(module)
            if not in_onnx:
                quantise_torch(module, way.precision)
    axes = tuple(
        {axis: torch.export.Dim.DYNAMIC for axis, dim in enumerate(spec.shape or ()) if dim in varying}
        for spec in specs.values()
    )
    tensors = tuple(map(to_tensor, way.floats(example)))
    program = export(module.eval(), (tensors, {}), (axes,) if varying else None)
    program.example_inputs = None

    def reference(arrays: Sequence[Any]) -> list[Data]:
        with seeded(0), torch.no_grad():
            return [to_array(output) for output in module(*map(to_tensor, arrays))]

    subject = Subject(
        model=TorchModel(program),
        data_sets=[DataSet(way.floats(arrays)) for arrays in data_sets],
        ops=ops_of(program),
        references=[Reference("pytorch", reference)],
        tolerance=way.tolerance,
    )
    return _in_onnx(subject, way) if in_onnx else subject


def _in_onnx(subject: Subject, way: Way) -> Subject:
    from harness.formats.onnx.model import OnnxModel
    from harness.formats.onnx.subject import complete
    from harness.formats.torch.onnx_route import through_onnx

    subject = through_onnx(subject)
    if way.precision not in BITS:
        return subject
    assert isinstance(subject.model, OnnxModel)
    with quietly():  # PyTorch has other weights from here on, so onnxruntime is the reference
        quantised = Subject(onnx_in(subject.model, way.precision), subject.data_sets)
    return complete(quantised, CaseOptions(), "", way.tolerance, way.name)
