"""A transformers model as a case, through `torch.export` or on to ONNX. The reference is PyTorch eager."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness.cases.models.handles import USUAL_SIZES
from harness.cases.models.manifest import Entry, InputSpec
from harness.cases.models.pretrained import read_pretrained, usual_inputs
from harness.cases.models.torch_inputs import Inputs
from harness.core.case import Data, DataSet, Reference, Subject, Tolerance
from harness.core.errors import LoadError
from harness.core.options import CaseOptions
from harness.core.schema import suggest
from harness.formats.torch.arrays import to_array, to_tensor
from harness.formats.torch.eager import seeded
from harness.formats.torch.export import export, ops_of
from harness.formats.torch.model import TorchModel
from harness.formats.torch.onnx_route import through_onnx


class Plain(torch.nn.Module):
    """Tensors in and tensors out: no keywords, output classes or key-value cache."""

    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self._names = model, list(names)
        cached = "use_cache" in inspect.signature(model.forward).parameters
        self._keywords = {"use_cache": False} if cached else {}

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        outputs = self.model(**dict(zip(self._names, tensors, strict=True)), **self._keywords)
        return tuple(leaf for leaf in pytree.tree_leaves(outputs) if isinstance(leaf, torch.Tensor))


def load_transformers(
    folder: Path, entry: Entry, route: str, options: CaseOptions, tolerance: Tolerance | None
) -> Subject:
    model = read_pretrained(folder, entry)
    specs = _input_specs(model, entry)
    module, inputs = Plain(model, list(specs)).eval(), Inputs(specs, options, entry.name)
    pairs = USUAL_SIZES | entry.sizes
    first, second = ({name: pair[number] for name, pair in pairs.items()} for number in range(2))
    form, _, dynamic = route.partition("-")
    varying = {name for name in pairs if first[name] != second[name]} if dynamic else set()
    axes = [
        {axis: torch.export.Dim.DYNAMIC for axis, dim in enumerate(spec.shape or ()) if dim in varying}
        for spec in specs.values()
    ]
    if dynamic and not any(axes):
        raise LoadError(f"{entry.name}: the route {route} needs a size with two values in 'sizes'")
    # Export takes a size of 1 for a constant. The values are no data set's, so none can be baked in.
    sizes = first | inputs.fixed_sizes | {name: max(first[name], second[name]) for name in varying}
    example = tuple(map(to_tensor, inputs.drawn(sizes, 2)))
    program = export(module, (example, {}), (tuple(axes),) if dynamic else None)
    program.example_inputs = None

    def reference(arrays: Sequence[Any]) -> list[Data]:
        with seeded(0), torch.no_grad():
            return [to_array(output) for output in module(*map(to_tensor, arrays))]

    subject = Subject(
        model=TorchModel(program),
        data_sets=[
            DataSet(inputs.data_set(first, 0)),
            DataSet(inputs.data_set(second if dynamic else first, 1)),
        ],
        ops=ops_of(program),
        references=[Reference("pytorch", reference)],
        tolerance=tolerance,
    )
    return through_onnx(subject) if form == "onnx" else subject


def _input_specs(model: Any, entry: Entry) -> dict[str, InputSpec]:
    accepted = inspect.signature(model.forward).parameters
    # `forward` takes any keyword, and would ignore a misspelt one.
    if unknown := [name for name in entry.inputs if name not in accepted]:
        hint = suggest(unknown[0], accepted)
        raise LoadError(f"{entry.name}: {type(model).__name__} has no input '{unknown[0]}'{hint}")
    specs = usual_inputs(model) | entry.inputs
    if not specs:
        raise LoadError(f"{entry.name}: describe the inputs of {type(model).__name__} in the manifest")
    return specs
