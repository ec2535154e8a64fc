"""Loads one sample of an OpInfo or ModuleInfo entry."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness.cases.torch import samples
from harness.cases.torch.properties import property_for
from harness.core.case import Subject
from harness.core.errors import SkipCase
from harness.formats.torch.arrays import NoArrayForm, to_array
from harness.formats.torch.eager import Arguments, Eager, seeded
from harness.formats.torch.export import Function, TorchRefusal, export, export_with_autograd, fresh
from harness.formats.torch.redraw import variations
from harness.formats.torch.subject import Inputs, torch_subject


def load_entry(kind: str, entry: str, dtype: str, sample: str) -> Subject:
    load = {"opinfo": _load_op, "backward": _load_backward, "moduleinfo": _load_module}[kind]
    try:
        return load(entry, getattr(torch, dtype), sample)
    except (TorchRefusal, NoArrayForm) as error:
        raise SkipCase(str(error)) from error


@contextmanager
def _running() -> Iterator[None]:
    try:
        with seeded(0):
            yield
    except Exception as error:
        raise TorchRefusal("run", error) from error


def tensors_in(tree: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def op_arguments(sample: Any) -> Arguments:
    return (sample.input, *sample.args), sample.kwargs


def over_tensors(function: Callable[..., Any], arguments: Arguments) -> Callable[..., Any]:
    """The call as a function of its tensors alone, since export takes no dtypes or slices as arguments."""
    leaves, structure = pytree.tree_flatten(arguments, lambda value: isinstance(value, torch.Size))

    def call(*tensors: torch.Tensor) -> Any:
        given = iter(tensors)
        filled = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        args, kwargs = pytree.tree_unflatten(filled, structure)
        result = function(*args, **kwargs)
        return tuple(result) if isinstance(result, torch.Size) else result

    return call


def _redrawn(first: Inputs, draw: Callable[[int], Sequence[torch.Tensor]]) -> Iterator[Inputs]:
    """Yields candidates for a second data set: the sample under other seeds, then variations of it."""
    for number in (1, 2):
        try:
            arrays = [to_array(tensor) for tensor in draw(number)]
        except Exception:
            continue
        if [(a.shape, a.dtype) for a in arrays] == [(a.shape, a.dtype) for a in first]:
            yield arrays
    yield from variations(first, floats_only=True)


def _load_op(entry: str, dtype: torch.dtype, index: str) -> Subject:
    info = samples.op_infos()[entry]
    draw = partial(samples.draw_sample, partial(samples.op_samples, info, dtype, False), int(index))
    with _running():
        sample = draw(0)
        example = tuple(fresh(tensors_in(op_arguments(sample))))
        module = Function(over_tensors(info.op, op_arguments(sample)))
        results = info.op(sample.input, *sample.args, **sample.kwargs)
    program = export(module, (example, {}))
    _require_arrays(results)
    inputs = [to_array(tensor) for tensor in example]
    tolerance = samples.declared_tolerance(info, dtype)
    redrawn = _redrawn(inputs, lambda number: tensors_in(op_arguments(draw(number))))
    return torch_subject(
        program,
        Eager(module, (example, {}), program),
        inputs,
        redrawn,
        tolerance=tolerance,
        find_check=lambda input_sets: property_for(info.name, sample, input_sets, tolerance),
    )


def _require_arrays(results: Any) -> None:
    for tensor in tensors_in(results):
        to_array(tensor)


def _load_backward(entry: str, dtype: torch.dtype, index: str) -> Subject:
    """From the sample's tensors and a gradient for each output, to the gradients of those tensors."""
    info = samples.op_infos()[entry]
    draw = partial(samples.draw_sample, partial(samples.op_samples, info, dtype, True), int(index))
    with _running():
        sample = draw(0)
        primals = tensors_in(op_arguments(sample))
    wanted = [tensor.requires_grad for tensor in primals]
    call = over_tensors(info.op, op_arguments(sample))

    def forward(tensors: Sequence[torch.Tensor]) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        leaves = [x.detach().requires_grad_(flag) for x, flag in zip(tensors, wanted, strict=True)]
        # Copies, as an op may write to its argument. The sample's function removes what is not unique.
        results = sample.output_process_fn_grad(call(*(x.clone() if x.requires_grad else x for x in leaves)))
        return [x for x in leaves if x.requires_grad], [y for y in tensors_in(results) if y.requires_grad]

    def backward(*tensors: torch.Tensor) -> list[torch.Tensor]:
        leaves, outputs = forward(tensors[: len(wanted)])
        gradients = torch.autograd.grad(outputs, leaves, tensors[len(wanted) :], allow_unused=True)
        return [g.to_dense() if g.is_sparse else g for g in gradients if g is not None]

    def with_gradients(number: int) -> list[torch.Tensor]:
        tensors = fresh(tensors_in(op_arguments(draw(number))) if number else primals)
        with seeded(number):
            return tensors + [torch.randn(y.shape, dtype=y.dtype) for y in forward(fresh(tensors))[1]]

    with _running():
        example = tuple(with_gradients(0))
        if len(example) == len(wanted):
            raise ValueError("no output of this sample has a gradient")
        results = backward(*fresh(example))
    program = export_with_autograd(backward, example)
    _require_arrays(results)
    inputs = [to_array(tensor) for tensor in example]
    return torch_subject(
        program,
        Eager(Function(backward), (example, {}), program),
        inputs,
        _redrawn(inputs, with_gradients),
        tolerance=samples.declared_tolerance(info, dtype, backward=True),
    )


class _Layer(torch.nn.Module):
    def __init__(self, layer: torch.nn.Module, arguments: Arguments) -> None:
        super().__init__()
        self.layer = layer
        self._call = over_tensors(lambda *args, **kwargs: (args, kwargs), arguments)

    def forward(self, *tensors: torch.Tensor) -> Any:
        args, kwargs = self._call(*tensors)
        return self.layer(*args, **kwargs)


def _load_module(entry: str, dtype: torch.dtype, name: str) -> Subject:
    info = samples.module_infos()[entry]
    training, index = name.startswith("train_"), int(name.removeprefix("train_"))
    draw = partial(samples.draw_sample, partial(samples.module_samples, info, dtype, training), index)

    def arguments(sample: Any) -> Arguments:
        return sample.forward_input.args, sample.forward_input.kwargs

    with _running():
        sample = draw(0)
        layer = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs)
        module = _Layer(layer.to(dtype).train(training), arguments(sample))
        example = tuple(fresh(tensors_in(arguments(sample))))
        module(*fresh(example))  # also gives a lazy module its parameters
        _vary_constants(module)
    program = export(module, (example, {}))
    inputs = [to_array(tensor) for tensor in example]
    return torch_subject(
        program,
        Eager(module, (example, {}), program),
        inputs,
        _redrawn(inputs, lambda number: tensors_in(arguments(draw(number)))),
        tolerance=samples.declared_tolerance(info, dtype),
    )


def _vary_constants(module: torch.nn.Module) -> None:
    """Randomises weights that hold one value, such as a norm's ones, so that dropping them shows."""
    for tensor in module.state_dict().values():
        if tensor.is_floating_point() and tensor.numel() and bool((tensor == tensor.flatten()[0]).all()):
            tensor.add_(torch.rand(tensor.shape) / 2)
