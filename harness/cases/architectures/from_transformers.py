"""The model types of transformers. Importing this keeps transformers from fetching kernels."""

from __future__ import annotations

import dataclasses
import importlib
import inspect
import os
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

os.environ["USE_HUB_KERNELS"] = "NO"

import huggingface_hub.constants
import torch
import transformers
from transformers import PreTrainedConfig, PreTrainedModel
from transformers.models.auto import modeling_auto
from transformers.models.auto.configuration_auto import CONFIG_MAPPING, CONFIG_MAPPING_NAMES

from harness.cases.architectures.drafts import Draft, Specs, usual_inputs
from harness.cases.architectures.recipes import Exceptions, Recipes
from harness.cases.architectures.shrinking import ORDINARY_TOKENS, Degree, shrunk
from harness.cases.models.manifest import InputSpec
from harness.core.errors import SkipCase

if TYPE_CHECKING:
    from harness.cases.architectures.source import ArchitectureCase

_COMMON = {field.name for field in dataclasses.fields(PreTrainedConfig)}
# An input, with the token that stands for one of its features in the text, and the method that gives those.
_MEDIA = {
    "pixel_values": ("image_token_id", "get_image_features"),
    "input_features": ("audio_token_id", "get_audio_features"),
    "input_values": ("audio_token_id", "get_audio_features"),
}
_TEXT = (5, 71, 23, 90, 42, 8)  # what follows the placeholders


def families() -> dict[str, str]:
    return {name: name for name in CONFIG_MAPPING_NAMES}


def drafts(case: ArchitectureCase, recipes: Recipes, own: Exceptions) -> Iterator[Draft]:
    def build(degree: Degree) -> Any:
        with patch.object(
            huggingface_hub.constants, "HF_HUB_OFFLINE", True
        ):  # some defaults name a repository
            kind = _model_class(case.model, own.architecture, decoder=case.route.endswith("-decode"))
            return kind(_small_config(case.model, {}, recipes, degree))

    def inputs(model: Any) -> Iterator[Specs]:
        for specs in usual_inputs(model, list(_settings_in(model.config)), recipes, own):
            if placed := _with_placeholders(model, specs):
                yield placed

    for degree in Degree:
        yield Draft(partial(build, degree), inputs)


def _model_class(model_type: str, named: str, *, decoder: bool) -> Any:
    """The bare model, or else the class of this config that has the shortest name."""
    table = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES if decoder else modeling_auto.MODEL_MAPPING_NAMES
    listed = table.get(model_type) if decoder else named or table.get(model_type)
    if decoder and not listed:
        raise SkipCase("it is no causal language model")
    name, config = listed[0] if isinstance(listed, tuple) else listed, CONFIG_MAPPING[model_type]
    if name and hasattr(transformers, name):
        return getattr(transformers, name)
    try:
        module = importlib.import_module(config.__module__.replace(".configuration_", ".modeling_"))
    except ModuleNotFoundError as error:
        if not (error.name or "").startswith("transformers."):
            raise
        raise SkipCase("transformers has a config of this type, and no model") from None
    kinds = [
        kind
        for label, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, PreTrainedModel) and "PreTrained" not in label
        if label == name
        or (not name and getattr(kind, "config_class", None) is config and "forward" in vars(kind))
    ]
    if not kinds:
        raise SkipCase("it is the config of a part, which has no model class of its own")
    return min(kinds, key=lambda kind: (kind.__name__ not in module.__all__, len(kind.__name__)))


def _small_config(model_type: str, given: dict[str, Any], recipes: Recipes, degree: Degree) -> Any:
    return _shrunk_config(CONFIG_MAPPING[model_type](**given), recipes, degree)


def _shrunk_config(config: Any, recipes: Recipes, degree: Degree) -> Any:
    """Built anew from its own fields, so that what the class derives from them is derived again."""
    names = [field.name for field in dataclasses.fields(config) if field.name not in _COMMON]
    stored = {name: config.attribute_map.get(name, name) for name in names}
    settings = {name: vars(config)[key] for name, key in stored.items() if key in vars(config)}
    if "_out_indices" in vars(config):
        settings = {key: value for key, value in settings.items() if not key.startswith("_out_")}
        settings["out_indices"] = config.out_indices
    own = recipes.exceptions_for("transformers", config.model_type).config
    small = shrunk(settings, recipes, degree)
    for key, value in settings.items():
        if isinstance(value, PreTrainedConfig) and key not in own:
            small[key] = _shrunk_config(value, recipes, degree)
    for key, value in own.items():
        if isinstance(value, dict) and "model_type" in value:
            rest = {name: item for name, item in value.items() if name != "model_type"}
            value = _small_config(value["model_type"], rest, recipes, degree)
        small[key] = value
    return type(config)(**small)


def _settings_in(config: Any) -> Iterator[dict[str, Any]]:
    yield vars(config)
    for value in vars(config).values():
        if isinstance(value, PreTrainedConfig):
            yield from _settings_in(value)


def _with_placeholders(model: Any, specs: Specs) -> Specs | None:
    """A language model that sees or hears needs a token for each feature. None if they cannot be counted."""
    for name, (setting, method) in _MEDIA.items():
        token = getattr(model.config, setting, None)
        if token is None or not {name, "input_ids"} <= specs.keys() or not hasattr(model, method):
            continue
        formals, encode = inspect.signature(getattr(model, method)).parameters, getattr(model, method)
        try:
            shapes = {
                key: (1, *(spec.shape or ())[1:])
                for key, spec in specs.items()
                if key == name or key in formals
            }
            given = {
                key: torch.ones(shape, dtype=getattr(torch, specs[key].dtype))
                for key, shape in shapes.items()
            }
            features = encode(given.pop(name), **given)
            features = getattr(features, "pooler_output", features)
            count = sum(part.shape[:-1].numel() for part in features)
        except Exception:  # it needs more than these inputs
            return None
        tokens = [ORDINARY_TOKENS[0], *[token] * count, *_TEXT]
        text = {
            "input_ids": InputSpec(("batch", len(tokens)), "int64", value=tokens),
            "attention_mask": InputSpec(("batch", len(tokens)), "int64", mask=True),
        }
        return {key: text.get(key, spec) for key, spec in specs.items()}
    return specs
