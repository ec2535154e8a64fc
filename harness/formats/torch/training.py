"""A whole training step as one program: forward, loss, backward and the optimizer's update.

Weights, buffers and the optimizer's state are inputs that the step mutates. It returns the loss and the
gradients, so the comparison covers those, the new weights and the new state.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness.core.case import Subject, Tolerance
from harness.core.errors import LoadError
from harness.formats.torch.arrays import to_array
from harness.formats.torch.eager import Arguments, Eager, seeded
from harness.formats.torch.export import Function, export_with_autograd, fresh
from harness.formats.torch.redraw import variations
from harness.formats.torch.subject import Inputs, torch_subject

Tensors = dict[str, torch.Tensor]


class _Trainer:
    def __init__(self, module: torch.nn.Module, optimizer: Callable[[Sequence[Any]], Any]) -> None:
        self._module, self._optimizer = module, optimizer

    def step(
        self, weights: Tensors, buffers: Tensors, state: dict[str, Tensors], batch: Arguments, tracing: bool
    ) -> list[torch.Tensor]:
        leaves = {name: weight.detach().requires_grad_() for name, weight in weights.items()}
        loss = torch.func.functional_call(self._module, (leaves, buffers), *batch)
        if not isinstance(loss, torch.Tensor) or loss.numel() != 1:
            raise LoadError("a module with an optimizer must return its loss, a single number")
        gradients = torch.autograd.grad(loss, list(leaves.values()), allow_unused=True)
        optimizer = self._optimizer(list(weights.values()))
        for (name, weight), gradient in zip(weights.items(), gradients, strict=True):
            weight.grad = None if gradient is None else gradient.clone()
            optimizer.state[weight] = state[name]
        if tracing:
            for group in optimizer.param_groups:
                # In this form the update keeps its step count in a tensor; otherwise it reads the value.
                group.update(differentiable=True, foreach=False)
        optimizer.step()
        return [loss.detach(), *(gradient for gradient in gradients if gradient is not None)]


def training_subject(
    module: torch.nn.Module,
    optimizer: Callable[[Sequence[Any]], Any],
    batch: Arguments,
    second_batch: Arguments | None,
    tolerance: Tolerance | None,
) -> Subject:
    trainer = _Trainer(module, optimizer)
    weights = fresh({name: value for name, value in module.named_parameters() if value.requires_grad})
    if not weights:
        raise LoadError("a training step needs a module with parameters")
    buffers = fresh(dict(module.named_buffers()))
    state: dict[str, Tensors] = {name: {} for name in weights}

    def advance(next_batch: Arguments) -> list[Any]:
        """Takes one eager step, so that the optimizer has a state, and returns the inputs of the next."""
        with seeded(0):
            trainer.step(weights, buffers, state, fresh(batch), tracing=False)
        return fresh(pytree.tree_leaves((weights, buffers, state, next_batch)))

    leaves = advance(batch)
    structure = pytree.tree_structure((weights, buffers, state, batch))
    example = tuple(leaf for leaf in leaves if isinstance(leaf, torch.Tensor))

    def flat_step(tensors: Sequence[torch.Tensor], tracing: bool) -> list[torch.Tensor]:
        given = iter(tensors)
        filled = [next(given) if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        weights, buffers, state, batch = pytree.tree_unflatten(filled, structure)
        return trainer.step(weights, buffers, state, batch, tracing)

    def redrawn() -> Iterator[Inputs]:
        """Yields second data sets from the next step, so that the weights and the step count differ too."""
        later = [to_array(x) for x in advance(second_batch or batch) if isinstance(x, torch.Tensor)]
        start = len(later) - sum(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(batch))
        if second_batch is None:
            yield from (later[:start] + varied for varied in variations(later[start:]))
        yield later

    program = export_with_autograd(lambda *tensors: flat_step(tensors, True), example)
    step = Function(lambda *tensors: flat_step(tensors, tracing=tensors[0].device.type == "lazy"))
    eager = Eager(step, (example, {}), program)
    return torch_subject(program, eager, [to_array(x) for x in example], redrawn(), tolerance=tolerance)
