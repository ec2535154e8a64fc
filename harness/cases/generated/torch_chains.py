"""PyTorch programs that chain samples of OpInfo entries: each takes the result of the one before."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

from harness.cases.generated.dice import Dice
from harness.cases.generated.stability import NOISE, is_moderate, is_steady, moved
from harness.cases.torch import samples
from harness.cases.torch.entries import op_arguments, over_tensors, tensors_in
from harness.core.case import DataSet, Reference, Subject, Tolerance
from harness.core.compare import compare
from harness.core.errors import SkipCase
from harness.formats.torch.arrays import to_array
from harness.formats.torch.eager import Eager, drawing, seeded
from harness.formats.torch.export import Function, TorchRefusal, export, fresh, ops_of
from harness.formats.torch.model import TorchModel

# These want a special matrix, have several right answers, read memory as it lies, or cannot be exported.
_LEFT_OUT = re.compile(
    r"linalg|chol|^lu|svd|qr|eig|solve|pca|ormqr|geqrf|inverse|det|empty|as_strided|resize|sparse|jiterator"
    r"|^to$|^item|equal$|allclose|unique|^cov|corrcoef|quantile|histogram|tensor_split|^narrow$|one_hot|ctc"
    r"|gaussian_nll|repeat_interleave|masked_select|nonzero|argwhere|combinations|searchsorted|bucketize"
)
_MOST_ELEMENTS, _SAMPLES_SEEN, _TRIES = 1000, 12, 40


class _Link(NamedTuple):
    """A sample. The result so far takes the place of its first tensor, resized unless the op takes any."""

    call: Callable[..., Any]
    tensors: list[torch.Tensor]
    any_shape: bool

    def __call__(self, x: torch.Tensor, others: Sequence[torch.Tensor]) -> torch.Tensor:
        wanted = self.tensors[0]
        if not self.any_shape and x.shape != wanted.shape:
            copies = -(-wanted.numel() // x.numel())
            x = (x.flatten().repeat(copies) if copies > 1 else x.flatten())[: wanted.numel()]
            x = x.reshape(wanted.shape)
        return tensors_in(self.call(x, *others))[0]


@cache
def _entries() -> list[Any]:
    return [
        info
        for name, info in sorted(samples.op_infos().items())
        if not _LEFT_OUT.search(name)
        and torch.float32 in info.supported_dtypes("cpu")
        and not samples.declared_tolerance(info, torch.float32).reason
    ]


def chain(seed: int, number: int) -> Subject:
    """Raises SkipCase."""
    dice = Dice(seed, "torch", number)
    wanted, links, value = dice.between(2, 5), list[_Link](), None
    for _ in range(_TRIES):
        if len(links) < wanted and (found := _next_link(dice, value)):
            links.append(found[0])
            value = found[1]
    if len(links) < 2:
        raise SkipCase("dropped: no two samples fit together")

    def program(x: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
        given = iter(others)
        for link in links:
            x = link(x, list(islice(given, len(link.tensors) - 1)))
        return x

    example = (links[0].tensors[0], *(tensor for link in links for tensor in link.tensors[1:]))
    module = Function(program)
    try:
        exported = export(module, (example, {}))
    except TorchRefusal as error:
        raise SkipCase(f"dropped: {error}") from error
    eager = Eager(module, (example, {}), exported)
    exported.example_inputs = None  # a lowering must not see input values
    return Subject(
        TorchModel(exported, eager=eager),
        [DataSet(list(map(to_array, example)))],
        ops_of(exported),
        references=[Reference("pytorch", eager)],
        tolerance=Tolerance(None, None, least_atol=1e-5),
    )


def _next_link(dice: Dice, value: torch.Tensor | None) -> tuple[_Link, torch.Tensor] | None:
    """A link and its result. None if the sample that was drawn does not fit, or is not safe to compare."""
    info, draw = dice.one_of(_entries()), dice.between(1, 10**6)
    try:
        with warnings.catch_warnings(action="ignore"), drawing(draw):
            drawn = list(
                islice(samples.op_samples(info, torch.float32, False), dice.between(1, _SAMPLES_SEEN))
            )
            sample = next(each for each in reversed(drawn) if _is_usable(each))
            arguments = op_arguments(sample)
            any_shape = type(info).__name__ == "UnaryUfuncInfo" and not sample.args
            link = _Link(over_tensors(info.op, arguments), fresh(tensors_in(arguments)), any_shape)
            x = link.tensors[0] if value is None else value
            result = _run(link, x, link.tensors[1:])
            return (link, result) if _is_safe(link, x, result, info.domain if any_shape else None) else None
    except Exception:  # it is random, or PyTorch refuses these arguments in any of its ways
        return None


def _is_usable(sample: Any) -> bool:
    tensors = tensors_in(op_arguments(sample))
    return (
        isinstance(sample.input, torch.Tensor)
        and sample.input.dtype == torch.float32
        and all(0 < each.numel() <= _MOST_ELEMENTS and each.layout == torch.strided for each in tensors)
        and all(bool(each.isfinite().all()) for each in tensors)
    )


def _run(link: _Link, x: torch.Tensor, others: Sequence[torch.Tensor]) -> torch.Tensor:
    with seeded(0):
        generator, result = torch.get_rng_state(), link(x.clone(), fresh(list(others)))
        if not torch.equal(generator, torch.get_rng_state()):
            raise ValueError("the sample draws random numbers")
        return result


def _is_safe(link: _Link, x: torch.Tensor, result: torch.Tensor, domain: Any) -> bool:
    """The second reference is the same op in float64."""
    if result.dtype != torch.float32 or not 1 < result.numel() <= _MOST_ELEMENTS:
        return False
    low, high = domain or (None, None)
    if (low is not None and x.min() <= low) or (high is not None and x.max() >= high):
        return False
    ours, others = to_array(result), link.tensors[1:]
    wide = pytree.tree_map(lambda each: each.double() if each.dtype == torch.float32 else each, [x, *others])
    exact = to_array(_run(link, wide[0], wide[1:]).float())
    found = compare([ours], [exact], None)
    if not (is_moderate(ours) and found.ok and not found.weak):
        return False
    noise = NOISE["float32"]
    shaken = (torch.from_numpy(moved(to_array(x), sign * noise, Dice("x"))) for sign in (1, -1))
    return all(is_steady(noise, ours, to_array(_run(link, each, others))) for each in shaken)
