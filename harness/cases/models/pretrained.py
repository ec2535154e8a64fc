"""Reading a transformers checkpoint, with no code but that of the installed transformers."""

from __future__ import annotations

import inspect
import json
import os
import re
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load_file

from harness.cases.models.exporting import NothingVaries, Plain, Way, decode_calls, single_calls
from harness.cases.models.fetch import weight_files
from harness.cases.models.manifest import SIXTEEN_BITS, Entry, InputSpec
from harness.core.case import Subject
from harness.core.errors import LoadError, SkipCase
from harness.core.schema import suggest
from harness.formats.torch.export import brief, quietly

# Settings by which a config asks for code or other files from the hub.
_REMOTE_KEYS = ("auto_map", "custom_pipelines", "transformers_weights")
_REMOTE_SUFFIXES = ("attn_implementation", "attn_implementation_internal", "experts_implementation")


def load_transformers(folder: Path, entry: Entry, way: Way) -> Subject:
    model = read_pretrained(folder, entry, way.precision if way.precision in SIXTEEN_BITS else "float32")
    if way.route.endswith("-decode"):
        return decode_calls(model, way)
    specs = _input_specs(model, entry)
    try:
        return single_calls(Plain(model, list(specs)), specs, way)
    except NothingVaries:
        problem = f"the route {way.route} needs a size with two values in 'sizes'"
        raise LoadError(f"{entry.name}: {problem}") from None


def _input_specs(model: Any, entry: Entry) -> dict[str, InputSpec]:
    accepted = inspect.signature(model.forward).parameters
    # `forward` takes any keyword, and would ignore a misspelt one.
    if unknown := [name for name in entry.inputs if name not in accepted]:
        hint = suggest(unknown[0], accepted)
        raise LoadError(f"{entry.name}: {type(model).__name__} has no input '{unknown[0]}'{hint}")
    specs = usual_inputs(model) | entry.inputs
    if not specs:
        raise LoadError(f"{entry.name}: describe the inputs of {type(model).__name__} in the manifest")
    return specs


def read_pretrained(folder: Path, entry: Entry, dtype: str = "float32") -> Any:
    """Loads a checkpoint in float32 and evaluation mode.

    Raises LoadError, or SkipCase if a package that it needs is missing.
    """
    os.environ["USE_HUB_KERNELS"] = "NO"  # else transformers fetches kernels from the hub, and runs them
    settings = _without_remote_code(_read_config(folder / "config.json") | entry.config)
    if settings.get("quantization_config"):
        raise LoadError(f"{folder}: is a quantized checkpoint, which needs kernels from outside transformers")
    kind = _model_class(entry.architecture or next(iter(settings.get("architectures") or ()), ""), folder)
    weights = _read_weights(folder, entry.rename)
    try:
        with quietly():
            model, report = kind.from_pretrained(
                None,
                config=kind.config_class.from_dict(settings),
                state_dict=weights,
                dtype=getattr(torch, dtype),
                use_kernels=False,
                local_files_only=True,
                output_loading_info=True,
            )
    except MemoryError:
        raise
    except ImportError as error:
        raise SkipCase(f"{kind.__name__} needs a package that is not installed: {brief(error)}") from error
    except Exception as error:
        raise LoadError(f"{folder}: transformers cannot load it: {brief(error)}") from error
    # transformers fills these at random. The one let through masks features in training only.
    if missing := sorted(key for key in report["missing_keys"] if not key.endswith("masked_spec_embed")):
        raise LoadError(
            f"{folder}: lacks weights that {kind.__name__} needs; check 'architecture' in the manifest\n"
            f"{len(missing)} are missing, first {missing[0]}"
        )
    return model.eval().requires_grad_(False)


def _read_config(file: Path) -> dict[str, Any]:
    try:
        settings = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise LoadError(f"{file}: cannot be read as JSON: {error}") from None
    if not isinstance(settings, dict):
        raise LoadError(f"{file}: is not a JSON object")
    return settings


def _without_remote_code(settings: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _without_remote_code(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key not in _REMOTE_KEYS and not key.endswith(_REMOTE_SUFFIXES)
    }


def _model_class(name: str, folder: Path) -> Any:
    if not name:
        raise LoadError(f"{folder}: its config names no architecture; give 'architecture' in the manifest")
    kind = getattr(transformers, name, None)
    if not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
        raise LoadError(f"{folder}: transformers has no model class {name}, and remote code is never run")
    return kind


def _read_weights(folder: Path, renames: dict[str, str]) -> dict[str, torch.Tensor]:
    weights: dict[str, torch.Tensor] = {}
    for file in (folder / name for name in weight_files(folder)):
        if not file.is_file():
            raise LoadError(f"{file}: is missing. Only safetensors are read, since a pickle can run code")
        try:
            weights |= load_file(file)
        except SafetensorError as error:
            raise LoadError(f"{file}: is cut off (truncated) or corrupt: {error}") from None
    for pattern, replacement in renames.items():
        weights = {re.sub(pattern, replacement, key): value for key, value in weights.items()}
    return weights


def usual_inputs(model: Any) -> dict[str, InputSpec]:
    """What a tokenizer or feature extractor would give this kind of model. Empty for an unknown kind."""
    config, accepted = model.config, inspect.signature(model.forward).parameters

    def tokens(length: str) -> InputSpec:
        return InputSpec(("batch", length), "int64", range=(0, config.vocab_size))

    match model.main_input_name:
        case "input_ids":
            mask = InputSpec(("batch", "length"), "int64", mask=True)
            inputs = {"input_ids": tokens("length"), "attention_mask": mask}
        case "pixel_values":
            side = getattr(config, "image_size", 224)
            sides = (side, side) if isinstance(side, int) else side
            shape = ("batch", getattr(config, "num_channels", 3), *sides)
            inputs = {"pixel_values": InputSpec(shape, "float32")}
        case "input_values":
            inputs = {"input_values": InputSpec(("batch", "samples"), "float32")}
        case "input_features" if config.model_type == "whisper":
            shape = ("batch", config.num_mel_bins, 2 * config.max_source_positions)
            inputs = {"input_features": InputSpec(shape, "float32", range=(-1, 1))}
        case _:
            return {}
    if "decoder_input_ids" in accepted and hasattr(config, "vocab_size"):
        inputs["decoder_input_ids"] = tokens("target_length")
    return {name: spec for name, spec in inputs.items() if name in accepted}
