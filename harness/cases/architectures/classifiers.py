"""Image classifiers that have no config to shrink, and lose their repeated blocks instead."""

from __future__ import annotations

import inspect
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from harness.cases.architectures.drafts import Draft, Specs
from harness.cases.architectures.recipes import Exceptions
from harness.cases.models.manifest import InputSpec

CLASSES = 16
SMALL_SIDE = 64
_MOST_WEIGHTS = 150e6  # VGG's classifier cannot be made smaller


def classifier_drafts(create: Callable[[], Any], sides: list[int], own: Exceptions) -> Iterator[Draft]:
    def inputs(model: Any) -> Iterator[Specs]:
        name = next(iter(inspect.signature(model.forward).parameters))
        usual = ({name: InputSpec(("batch", 3, side, side), "float32")} for side in dict.fromkeys(sides))
        return iter([own.inputs]) if own.inputs else usual

    yield Draft(lambda: _without_repeats(create()), inputs, _MOST_WEIGHTS)
    yield Draft(create, inputs, _MOST_WEIGHTS)


def _without_repeats(model: nn.Module) -> nn.Module:
    """A block that is just like the one before it maps a shape to itself, so the model does without it."""
    for stack in [layer for layer in model.modules() if isinstance(layer, nn.Sequential | nn.ModuleList)]:
        forms = {name: _form(block) for name, block in stack.named_children()}
        for before, name in itertools.pairwise(forms):
            block = stack.get_submodule(name)
            if forms[name] == forms[before] and next(block.children(), None) is not None:
                setattr(stack, name, _Passed())
    return model


def _form(block: nn.Module) -> str:
    """Its layers and their settings, but for the rates of dropping, which rise with the depth."""
    settings = [
        {key: value for key, value in vars(layer).items() if isinstance(value, int | str | tuple | list)}
        for layer in block.modules()
        if not re.search("Drop|StochasticDepth|Identity", type(layer).__name__)
    ]
    return repr((type(block), settings, [weight.shape for weight in block.parameters()]))


class _Passed(nn.Module):
    def forward(self, x: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return x
