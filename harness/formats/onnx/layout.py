"""The names that people give to stored inputs and outputs, and to the folders that hold them."""

from __future__ import annotations

import re

TEXT_SUFFIX = ".onnxtxt"  # ONNX's textual syntax
SUFFIXES = (".onnx", TEXT_SUFFIX)
_DATA_SET = re.compile(r"test_data_set_.*|test[-_ ]?data[-_ ]?set[-_ ]?\d*", re.IGNORECASE)
_VALUE = re.compile(
    r"(?:(input)s?|(?:expected[-_ ]?)?outputs?|expected)[-_ ]?(\d*)\.(?:pb|npy)", re.IGNORECASE
)
_OUTPUTS = re.compile(r".*(?:output|expected|golden|test_data).*\.(?:pb|npy|npz)", re.IGNORECASE)


def is_data_set(name: str) -> bool:
    return _DATA_SET.fullmatch(name) is not None


def role_of(name: str) -> tuple[str, int] | None:
    """Whether a file is an "input" or an "output", and which one."""
    value = _VALUE.fullmatch(name)
    return value and ("input" if value[1] else "output", int(value[2] or 0))


def looks_like_outputs(name: str) -> bool:
    return _OUTPUTS.fullmatch(name) is not None


def holds_data(name: str) -> bool:
    name = name.lower()
    return name.endswith((".pb", ".npy", ".npz", ".bin", ".raw")) or name.startswith(("output", "expected"))
