"""The families of timm, each by the model whose name says that it is the smallest."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import timm

from harness.cases.architectures.classifiers import CLASSES, SMALL_SIDE, classifier_drafts
from harness.cases.architectures.drafts import Draft
from harness.cases.architectures.recipes import Exceptions, Recipes

if TYPE_CHECKING:
    from harness.cases.architectures.source import ArchitectureCase

_SMALLEST_FIRST = ("atto", "femto", "pico", "nano", "xxs", "xs", "tiny", "mini", "small")


def families() -> dict[str, str]:
    found = {module: timm.list_models(module=module) for module in timm.list_modules()}
    return {module: min(names, key=_rank) for module, names in found.items() if names}


def _rank(name: str) -> tuple[int, list[int], str]:
    word = next((n for n, word in enumerate(_SMALLEST_FIRST) if word in name), len(_SMALLEST_FIRST))
    return word, [int(number) for number in re.findall(r"\d+", name)], name


def drafts(case: ArchitectureCase, recipes: Recipes, own: Exceptions) -> Iterator[Draft]:
    name = own.architecture or case.model
    side = getattr(timm.get_pretrained_cfg(name), "input_size", (224,))[-1]
    settings = {"num_classes": CLASSES} | own.config
    return classifier_drafts(lambda: timm.create_model(name, **settings), [SMALL_SIDE, side], own)
