"""A user's training step, traced by Lazy Tensor Core and saved as a case."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness.core.errors import LoadError, SkipCase
from harness.formats.torch.arrays import to_array
from harness.formats.torch.eager import seeded
from harness.formats.torch.export import Function, export, fresh, quietly
from harness.formats.torch.lazy.agreement import agreeing_inputs, on_arrays
from harness.formats.torch.lazy.route import copy_with, traced
from harness.formats.torch.redraw import variations


def _state(holder: Any) -> Iterator[torch.Tensor]:
    """The tensors of a module or an optimizer. The count of steps stays on the CPU, as a constant."""
    if isinstance(holder, torch.nn.Module):
        yield from (*holder.parameters(), *holder.buffers())
    elif isinstance(holder, torch.optim.Optimizer):
        for weight in (weight for group in holder.param_groups for weight in group["params"]):
            yield weight
            state = holder.state.get(weight, {})
            yield from (x for name, x in state.items() if torch.is_tensor(x) and name != "step")


def _tensors(args: Sequence[Any]) -> list[torch.Tensor]:
    """Each tensor in the arguments, once."""
    found = (
        x for leaf in pytree.tree_leaves(args) for x in ([leaf] if torch.is_tensor(leaf) else _state(leaf))
    )
    return list({id(x): x for x in found}.values())


def save_step(step: Callable[..., Any], args: Sequence[Any], path: Path) -> None:
    originals = _tensors(args)
    example = fresh([x.cpu() for x in originals])

    def run(*tensors: torch.Tensor) -> list[torch.Tensor]:
        copies = copy_with(args, originals, tensors)
        results = filter(torch.is_tensor, pytree.tree_leaves(step(*copies)))
        gradients = [x.grad for x in _tensors(copies) if x.is_leaf and x.grad is not None]
        state = _tensors([leaf for leaf in pytree.tree_leaves(copies) if not torch.is_tensor(leaf)])
        return [*results, *gradients, *state]

    with seeded(0):  # first, so that a fault of the step itself is raised as it is
        generator = torch.get_rng_state()
        run(*fresh(example))
        is_random = not torch.equal(generator, torch.get_rng_state())
    try:
        function = Function(traced(run, example))
    except SkipCase as error:
        raise LoadError(str(error)) from error.__cause__
    arrays = list(map(to_array, example))
    agreeing_inputs(on_arrays(function), on_arrays(run), arrays, variations(arrays), None, not is_random)
    program = export(function, (tuple(example), {}))
    with quietly():
        torch.export.save(program, path)
