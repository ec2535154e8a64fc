"""The UNets, diffusion transformers and autoencoders of diffusers."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import diffusers.models

from harness.cases.architectures.drafts import Draft, usual_inputs
from harness.cases.architectures.recipes import Exceptions, Recipes
from harness.cases.architectures.shrinking import Degree, shrunk

if TYPE_CHECKING:
    from harness.cases.architectures.source import ArchitectureCase

_KINDS = re.compile(r"UNet|DiT|Transformer|Autoencoder|VAE|VQ")


def families() -> dict[str, str]:
    return {name: name for name in dir(diffusers.models) if name[0].isupper() and _KINDS.search(name)}


def drafts(case: ArchitectureCase, recipes: Recipes, own: Exceptions) -> Iterator[Draft]:
    def build(degree: Degree) -> Any:
        kind = getattr(diffusers.models, own.architecture or case.model)
        formals = inspect.signature(kind.__init__).parameters.items()
        defaults = {name: formal.default for name, formal in formals if formal.default is not formal.empty}
        return kind(**shrunk(defaults, recipes, degree) | own.config)

    for degree in Degree:
        yield Draft(partial(build, degree), lambda model: usual_inputs(model, [model.config], recipes, own))
