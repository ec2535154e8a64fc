"""Walks PyTorch's databases and ranks each entry's samples. `catalogue` runs this in a process of its own."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from harness.cases.torch import catalogue, samples
from harness.formats.torch.arrays import to_array
from harness.formats.torch.eager import drawing, seeded
from harness.formats.torch.export import fresh

_RANKED = 12  # later samples stay in PyTorch's order
_LARGE = 20_000  # elements


@dataclass(frozen=True)
class Profile:
    """The facts by which a sample is ranked. They come from PyTorch alone, so they cannot favour passes."""

    name: str
    traits: frozenset[str]
    penalty: int
    size: int


def profile(name: str, arguments: Any, dullness: int = 0) -> Profile:
    leaves = pytree.tree_flatten_with_path(arguments)[0]
    traits = frozenset(f"{pytree.keystr(path)}={_trait(leaf)}" for path, leaf in leaves)
    sizes = [leaf.numel() for _, leaf in leaves if isinstance(leaf, torch.Tensor)] or [2]
    penalty = 3 if min(sizes) == 0 else 2 if sizes[0] == 1 else 1 if max(sizes) > _LARGE else 0
    return Profile(name, traits, penalty + dullness, min(max(sizes), 200))


def _dullness(info: Any, sample: Any) -> int:
    """A penalty for a sample whose first result is missing, empty, constant or equal to its input."""
    try:
        with seeded(0):
            args, kwargs = fresh(((sample.input, *sample.args), sample.kwargs))
            results = pytree.tree_leaves(info.op(*args, **kwargs))
        result = to_array(results[0])
    except Exception:
        return 9
    if result.size == 0:
        return 4
    if not isinstance(sample.input, torch.Tensor) and result.size == 1:
        return 2
    if info.has_nondeterministic_output or not isinstance(results[0], torch.Tensor):
        return 0
    if result.size > 1 and result.tobytes() == result.ravel()[:1].tobytes() * result.size:
        return 1
    given = sample.input
    same_kind = isinstance(given, torch.Tensor) and (given.layout, given.dtype) == (
        torch.strided,
        results[0].dtype,
    )
    return int(same_kind and torch.equal(given, results[0]))


def _trait(leaf: Any) -> str:
    if isinstance(leaf, torch.Tensor):
        return f"{leaf.dtype}{['1' if size == 1 else 'n' for size in leaf.shape]}"
    if type(leaf) in (int, float):
        return str(leaf) if leaf in (0, 1, 2) or not math.isfinite(leaf) else f"{type(leaf)}{leaf > 0}"
    return str(leaf) if isinstance(leaf, bool | str | torch.dtype | None) else type(leaf).__name__


def rank(profiles: list[Profile]) -> list[str]:
    """Orders samples by their penalty, and then by how many new traits each adds."""
    left, order, seen = list(profiles), list[str](), set[str]()
    while left and len(order) < _RANKED:
        best = min(left, key=lambda sample: (sample.penalty, -len(sample.traits - seen), -sample.size))
        left.remove(best)
        order.append(best.name)
        seen |= best.traits
    return order + [sample.name for sample in left]


def _op_profiles(info: Any, dtype: torch.dtype, backward: bool) -> Iterator[Profile]:
    with drawing(0):
        for index, sample in enumerate(samples.op_samples(info, dtype, backward)):
            yield profile(str(index), ((sample.input, *sample.args), sample.kwargs), _dullness(info, sample))


def _module_profiles(info: Any, dtype: torch.dtype) -> Iterator[Profile]:
    for training in (False, True) if info.train_and_eval_differ else (False,):
        with drawing(0):
            for index, sample in enumerate(samples.module_samples(info, dtype, training)):
                if (call := sample.forward_input) is None:
                    continue
                built = sample.constructor_input
                # The mode is repeated so that it outweighs any one option.
                arguments = (call.args, call.kwargs, built.args, built.kwargs, [training] * 8)
                yield profile(f"train_{index}" if training else str(index), arguments)


def _profiles(kind: str, info: Any, dtype: torch.dtype) -> Iterator[Profile] | None:
    if kind == "moduleinfo":
        return _module_profiles(info, dtype) if dtype in info.supported_dtypes("cpu") else None
    if kind == "backward":
        supported = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
        return _op_profiles(info, dtype, True) if supported else None
    return _op_profiles(info, dtype, False) if info.supports_dtype(dtype, "cpu") else None


def survey(kind: str, dtype: torch.dtype) -> dict[str, list[str]]:
    """Every entry's ranked samples: none if it does not support `dtype`."""
    entries: dict[str, list[str]] = {}
    for name, info in (samples.module_infos() if kind == "moduleinfo" else samples.op_infos()).items():
        profiles = _profiles(kind, info, dtype)
        try:
            entries[name] = [] if profiles is None else rank(list(profiles)) or ["0"]
        except Exception:
            entries[name] = ["0"]  # loading it meets the same error, and reports it
    return entries


if __name__ == "__main__":
    torch.set_num_threads(1)
    for key in sys.argv[1:]:
        kind, dtype = key.split(".")
        catalogue.store().write(key, json.dumps(survey(kind, getattr(torch, dtype))).encode())
