"""The families of torchvision's classifiers, each by its model with the fewest weights."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchvision import models

from harness.cases.architectures.classifiers import CLASSES, SMALL_SIDE, classifier_drafts
from harness.cases.architectures.drafts import Draft
from harness.cases.architectures.recipes import Exceptions, Recipes

if TYPE_CHECKING:
    from harness.cases.architectures.source import ArchitectureCase

_SIDES = [SMALL_SIDE, 224, 299]


def families() -> dict[str, str]:
    largest_first = sorted(models.list_models(models), key=_weights, reverse=True)
    return {models.get_model_builder(name).__module__.rpartition(".")[2]: name for name in largest_first}


def _weights(name: str) -> float:
    return min((each.meta["num_params"] for each in models.get_model_weights(name)), default=math.inf)


def drafts(case: ArchitectureCase, recipes: Recipes, own: Exceptions) -> Iterator[Draft]:
    settings = {"num_classes": CLASSES} | own.config
    return classifier_drafts(
        lambda: models.get_model(own.architecture or case.model, **settings), _SIDES, own
    )
