"""Maps as `Data`. Inside the harness a map is a sequence of two tensors: its sorted keys, and their values.

A sequence of maps that share their keys has a row of values for each. So whatever compares or measures
tensors needs no case for maps.
"""

from __future__ import annotations

from typing import Any

import numpy as np


def without_maps(value: Any) -> Any:
    """A dict, or a list of dicts, as keys and values. Any other value stays as it is."""
    maps = value if isinstance(value, list) else [value]
    if not maps or not all(isinstance(entries, dict) for entries in maps):
        return value
    keys = sorted(maps[0])
    if any(entries.keys() != maps[0].keys() for entries in maps):
        raise ValueError("the maps of a sequence must have the same keys")
    rows = _tensor([entries[key] for entries in maps for key in keys]).reshape(len(maps), len(keys))
    return [_tensor(keys), rows if isinstance(value, list) else rows[0]]


def _tensor(items: list[Any]) -> np.ndarray:
    """A map's keys or values as an array.

    Python floats become float32, the only type that ONNX's ops put there.
    """
    kind = type(items[0]) if items else float
    return np.array(items, {str: object, float: np.float32}.get(kind))
