"""The reference: the original callable, run by PyTorch eager.

It finds what is mutated by watching the run, and shares no code with any importer, so an importer that
drops a mutation gives too few outputs.
"""

from __future__ import annotations

import copy
import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, InputSpec
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from harness.formats.torch.arrays import laid_out_like, to_array, to_tensor
from harness.formats.torch.writes import written_in_graph
from harness.lowering import torch_state

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fixes PyTorch's generator and silences its warnings, which are about the case and not for the user."""
    before = torch.get_rng_state()
    torch.default_generator.manual_seed(seed)
    try:
        # PyTorch's test support freezes the `torch.backends` flags on import, and a case may set them.
        with warnings.catch_warnings(), torch.backends.__allow_nonbracketed_mutation():
            warnings.simplefilter("ignore")
            yield
    finally:
        torch.set_rng_state(before)


def user_inputs(program: ExportedProgram) -> list[InputSpec]:
    """One for each flattened argument, constants included."""
    return [spec for spec in program.graph_signature.input_specs if spec.kind == InputKind.USER_INPUT]


def input_names(program: ExportedProgram) -> list[str]:
    """The arguments that the compiled module takes."""
    return [spec.arg.name for spec in user_inputs(program) if not isinstance(spec.arg, ConstantArgument)]


class Eager:
    """Runs `module` on arrays, and gives its outputs in the order that `TorchModel` describes."""

    def __init__(self, module: torch.nn.Module, example: Arguments, program: ExportedProgram) -> None:
        self.module, self._switches = module, torch_state.switches()
        self._example, self._structure = pytree.tree_flatten(example)
        specs = user_inputs(program)
        self._slots = [i for i, spec in enumerate(specs) if not isinstance(spec.arg, ConstantArgument)]
        self._names = input_names(program)
        self._state = {
            spec.arg.name: spec.target
            for spec in program.graph_signature.input_specs
            # A trace also keeps its constants as buffers, which the original does not have.
            if spec.kind in (InputKind.PARAMETER, InputKind.BUFFER)
            and _attribute(module, spec.target) is not None
        }
        self._written = written_in_graph(program)
        self._written |= _tied_to(self._written, self._mutable(module, [None] * len(self._slots)))
        self._mutated: list[str] = []  # by the last call
        self.random = False  # whether any run has drawn random numbers

    def arrays(self, arguments: Arguments) -> list[np.ndarray]:
        leaves = pytree.tree_leaves(arguments)
        return [to_array(leaves[slot]) for slot in self._slots]

    def takes_only_tensors(self) -> bool:
        return all(isinstance(self._example[slot], torch.Tensor) for slot in self._slots)

    def __call__(self, inputs: Sequence[Any], seed: int = 0) -> list[np.ndarray]:
        given = [_like(self._example[slot], array) for slot, array in zip(self._slots, inputs, strict=True)]
        with seeded(seed):
            module = copy.deepcopy(self.module) if self._state else self.module
        watches = {name: _Watch(tensor) for name, tensor in self._mutable(module, given).items()}
        with seeded(seed):
            generator = torch.get_rng_state()
            results = self._results(module, given)
            self.random |= not torch.equal(generator, torch.get_rng_state())
        after = self._mutable(module, given)
        self._mutated = [
            name for name, now in after.items() if name in self._written or watches[name].saw(now)
        ]
        return [to_array(output) for output in (*results, *map(after.get, self._mutated))]

    def outputs(self, module: torch.nn.Module, given: Sequence[torch.Tensor]) -> list[Any]:
        """The same outputs as the last call gave, from a copy of the module that is on another device."""
        return [*self._results(module, given), *map(self._mutable(module, given).get, self._mutated)]

    def _results(self, module: torch.nn.Module, given: Sequence[Any]) -> list[Any]:
        leaves = list(self._example)
        for slot, value in zip(self._slots, given, strict=True):
            leaves[slot] = value
        args, kwargs = pytree.tree_unflatten(leaves, self._structure)
        with torch_state.preserved(
            self._switches
        ):  # a saved program that fails inside `vmap` never leaves it
            results = module(*args, **kwargs)
        outputs = [leaf for leaf in pytree.tree_leaves(results, _is_size) if leaf is not None]
        return [item for leaf in outputs for item in (leaf if _is_size(leaf) else [leaf])]

    def _mutable(self, module: torch.nn.Module, given: Sequence[Any]) -> dict[str, torch.Tensor]:
        values = dict(zip(self._names, given, strict=True))
        values |= {name: _attribute(module, target) for name, target in self._state.items()}
        # A subclass, such as a quantised weight, has no array form, and is taken to be constant.
        return {
            name: value
            for name, value in values.items()
            if isinstance(value, torch.Tensor) and not is_traceable_wrapper_subclass(value)
        }


class _Watch:
    """Tells whether a tensor was written to or replaced. Some kernels write without counting a version."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._tensor, self._version, self._bytes = tensor, tensor._version, to_array(tensor).tobytes()

    def saw(self, now: torch.Tensor) -> bool:
        return (
            now is not self._tensor or now._version != self._version or to_array(now).tobytes() != self._bytes
        )


def _tied_to(names: set[str], tensors: dict[str, torch.Tensor]) -> set[str]:
    """These names, and the other names under which the module holds the same tensors."""
    written = [tensors[name] for name in names & tensors.keys()]
    return {name for name, x in tensors.items() if any(map(x.is_set_to, written))}


def _is_size(value: Any) -> bool:
    return isinstance(value, torch.Size)


def _like(example: Any, array: np.ndarray) -> Any:
    """Converts an array to an argument, with the strides that the program was exported with."""
    if not isinstance(example, torch.Tensor):
        return array.item()
    return laid_out_like(example, to_tensor(array))


def _attribute(module: torch.nn.Module, path: str) -> Any:
    value: Any = module
    for name in path.split("."):
        value = getattr(value, name, None)
    return value


@contextmanager
def drawing(draw: int) -> Iterator[None]:
    """Samples take their values from PyTorch's generator and their options from Python's and NumPy's, so
    another `draw` gives the same samples with other values."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        with seeded(1234 + draw):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
