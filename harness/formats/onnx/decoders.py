"""Recognises a published ONNX decoder by the names of its inputs and outputs, and makes its prompt."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np
import onnx

from harness.core.case import Data, DataSet, Subject
from harness.core.options import CaseOptions
from harness.core.text import one_line
from harness.formats.decoding import PROMPT_LENGTH, with_decode_steps
from harness.formats.onnx import graphs
from harness.formats.onnx.input_sizes import free_symbols, symbolic_shape

_PAST = re.compile(r"past(?:_key_values?)?(?=[._])")
_CACHE_RANKS = (4, 5)  # five where keys and values are stacked


@dataclass(frozen=True)
class Decoder:
    names: list[str]  # of its inputs
    feedback: dict[int, int]
    logits: int
    prompt_sizes: dict[str, int]  # by symbol

    def decoding(self, subject: Subject) -> Subject:
        """`subject` has generated inputs of the prompt's sizes, of which the tokens are kept."""
        given = zip(self.names, subject.data_sets[0].inputs, strict=True)
        prompt = replace(subject, data_sets=[DataSet([_at_start(name, value) for name, value in given])])
        return with_decode_steps(prompt, self.names, self.feedback, self.logits)


def find_decoder(model: onnx.ModelProto, options: CaseOptions) -> Decoder | None:
    """None unless it has a cache that grows, and the options leave the inputs and the cache's length open."""
    inputs = {value.name: symbolic_shape(value) or [] for value in graphs.runtime_inputs(model.graph)}
    names, outputs = list(inputs), [value.name for value in model.graph.output]
    present = {name: _PAST.sub("present", name, count=1) for name in names if _PAST.match(name)}
    if options.inputs or not present or "logits" not in outputs or len(inputs.get("input_ids", ())) != 2:
        return None
    for name, output in present.items():
        shape = inputs[name]
        grows = len(shape) in _CACHE_RANKS and isinstance(shape[-2], str) and shape[-2] not in options.dims
        if output not in outputs or not grows or ".encoder." in name:
            return None
    batch, length = (
        options.dims.get(dim, usual) if isinstance(dim, str) else dim
        for dim, usual in zip(inputs["input_ids"], (2, PROMPT_LENGTH), strict=True)
    )
    wanted = [(inputs[name][axis], size) for name in present for axis, size in ((-4, batch), (-2, 0))]
    for name in ("input_ids", "attention_mask", "position_ids", "cache_position"):
        wanted += zip(reversed(inputs.get(name, [])), (length, batch), strict=False)
    sizes = {dim: size for dim, size in wanted if isinstance(dim, str)}
    if any(sizes.get(str(dim), dim) != size for dim, size in wanted):
        return None
    sizes |= {name: size for name, size in options.dims.items() if name in free_symbols(model)} | sizes
    feedback = {names.index(name): outputs.index(output) for name, output in present.items()}
    return Decoder(names, feedback, outputs.index("logits"), sizes)


def as_one_call(subject: Subject, error: Exception) -> Subject:
    remark = f"called once, as the reference cannot decode from an empty cache: {one_line(str(error), 200)}"
    return replace(subject, remarks=[*subject.remarks, remark])


def _at_start(name: str, value: Data) -> Data:
    """The prompts have no padding, since GroupQueryAttention takes the sum of the mask for the length."""
    array = np.asarray(value)
    match name:
        case "attention_mask":
            return np.ones_like(array)
        case "position_ids" | "cache_position":
            return np.zeros_like(array) + np.arange(array.shape[-1], dtype=array.dtype)
        case "use_cache_branch":
            return np.zeros_like(array)
    return value
