"""A decoder as it is run: one call on the prompt, and then one for each token, with the cache fed back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from harness.core.case import Data, DataSet, Subject

STEPS = 8
PROMPT_LENGTH = 16


def with_decode_steps(
    subject: Subject, names: Sequence[str], feedback: Mapping[int, int], logits: int = 0
) -> Subject:
    """The first data set is the prompt. Each step takes the token that the reference finds likeliest.

    `names` are the inputs', and `logits` is that output's position. Raises what the reference does.
    """
    calls = [list(subject.data_sets[0].inputs)]
    for _ in range(STEPS):
        outputs = subject.references[0].run(calls[-1])
        tokens = np.asarray(outputs[logits], np.float32)[:, -1:].argmax(-1)
        calls.append(
            [
                outputs[feedback[position]] if position in feedback else _advanced(name, value, tokens)
                for position, (name, value) in enumerate(zip(names, calls[-1], strict=True))
            ]
        )
    remark = f"data set 0 is the prefill, and 1 to {STEPS} are decode steps"
    return replace(
        subject,
        data_sets=list(map(DataSet, calls)),
        feedback=dict(feedback),
        remarks=[*subject.remarks, remark],
    )


def _advanced(name: str, value: Data, tokens: np.ndarray) -> Data:
    array = np.asarray(value)
    match name:
        case "input_ids":
            return tokens.astype(array.dtype)
        case "attention_mask":
            return np.concatenate([array, np.ones(tokens.shape, array.dtype)], -1)
        case "position_ids" | "cache_position":
            return array[..., -1:] + 1
        case "use_cache_branch":
            return np.ones_like(array)
    return value
