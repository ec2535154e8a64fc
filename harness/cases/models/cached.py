"""A transformers decoder whose key-value cache goes in and out as plain tensors."""

from __future__ import annotations

import inspect
from typing import Any

import torch
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from harness.cases.models.manifest import InputSpec
from harness.core.errors import SkipCase
from harness.formats.torch.export import brief, quietly

TOKEN_INPUTS = ("input_ids", "attention_mask")


class Cached(torch.nn.Module):
    """Takes tokens, a mask over the cache and the tokens, and each layer's keys and values.

    Gives the logits, and the keys and values with those of the tokens added. The prompt comes with a cache
    of length 0, so one program serves for it and for every step. A layer with a sliding window keeps all of
    its keys, and its mask applies the window.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, self._positions = model, "position_ids" in inspect.signature(model.forward).parameters

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        tokens, mask, *past = tensors
        cache = DynamicCache()
        for keys, values in zip(past[::2], past[1::2], strict=True):
            layer = DynamicLayer()
            layer.keys, layer.values, layer.device, layer.is_initialized = keys, values, keys.device, True
            cache.layers.append(layer)
        keywords = {"input_ids": tokens, "attention_mask": mask, "cache": cache, "use_cache": True}
        if self._positions:  # as `generate` counts them, without the padding
            before = mask.cumsum(-1) - 1
            keywords["position_ids"] = before.narrow(1, past[0].shape[2], tokens.shape[1])
        logits = self.model(**keywords).logits
        return (logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values)))


def cached_inputs(model: Any) -> dict[str, InputSpec]:
    """The inputs of `Cached`, found by one call. Raises SkipCase for a model that has no such cache."""
    kind = type(model).__name__
    try:
        with quietly(), torch.no_grad():
            outputs = model(input_ids=torch.ones(1, 2, dtype=torch.int64), use_cache=True)
    except Exception as error:
        raise SkipCase(f"{kind} does not run on tokens alone: {brief(error)}") from error
    cache, logits = getattr(outputs, "cache", None), getattr(outputs, "logits", None)
    plain = (DynamicLayer, DynamicSlidingWindowLayer)
    if logits is None or cache is None or type(cache) is not DynamicCache or not cache.layers:
        raise SkipCase(f"{kind} is no decoder that gives logits and a DynamicCache")
    if not all(type(layer) in plain and layer.is_initialized for layer in cache.layers):
        raise SkipCase(f"{kind} has layers whose cache is not one of keys and values")
    specs = {
        "input_ids": InputSpec(("batch", "length"), "int64", range=(0, logits.shape[-1])),
        "attention_mask": InputSpec(("batch", "total_length"), "int64", mask=True),
    }
    for number, layer in enumerate(cache.layers):
        for role, tensor in (("key", layer.keys), ("value", layer.values)):
            shape = ("batch", tensor.shape[1], "past_length", tensor.shape[3])
            specs[f"past_key_values.{number}.{role}"] = InputSpec(shape, str(tensor.dtype).split(".")[1])
    return specs
