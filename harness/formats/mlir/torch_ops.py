"""iree-test-suites' `torch_ops` folders: a module, and in `run_module_io.json` a recipe for its inputs."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from harness.core.case import DataSet, Tolerance
from harness.core.errors import LoadError, UsageError
from harness.core.files import read_text
from harness.core.schema import validate
from harness.formats.mlir.arrays import read_arrays
from harness.formats.mlir.folders import Stored
from harness.formats.mlir.handles import TORCH_OPS_FILE
from harness.formats.mlir.inputs import MOST_ELEMENTS


@dataclass(frozen=True)
class _Formula:
    shape: tuple[int, ...]
    dtype: str = "float32"
    coeff: float = 1
    offset: float = 0


@dataclass(frozen=True)
class _Output:
    url: str | None = None
    value: str | None = None  # a file in the folder


@dataclass(frozen=True)
class _Recipe:
    function_name: str = "main"
    file_name: str = "test.mlir"
    flat_args: list[Any] | None = None  # each a number, or {"Formula": {...}}
    seed: int = 0
    rtol: float = 1e-5
    atol: float = 1e-8
    expected_output: list[_Output] | None = None


def read_torch_ops_folder(folder: Path) -> Stored:
    file = folder / TORCH_OPS_FILE
    try:
        recipe = validate(json.loads(read_text(file, LoadError)), _Recipe, file, ignore_unknown=True)
        stream = np.random.RandomState(recipe.seed)  # one for all arguments, as the outputs were made with
        inputs = [_argument(spec, stream, file) for spec in recipe.flat_args or ()]
        outputs = [_local_copy(output, folder) for output in recipe.expected_output or ()]
    except UsageError as error:
        raise LoadError(str(error)) from None
    except (ValueError, TypeError, RecursionError) as error:
        raise LoadError(f"{file}: cannot be read: {error}") from None
    module, entry = folder / recipe.file_name, recipe.function_name
    if outputs and all(outputs):
        expected = [read_arrays(path)[0] for path in outputs if path]
        return Stored(
            module, [DataSet(inputs, expected)], entry, (), Tolerance(recipe.rtol, recipe.atol), (), file
        )
    remarks = ["its expected outputs are behind a URL, and are not downloaded"] if outputs else []
    return Stored(module, [DataSet(inputs)], entry, remarks=remarks, where=file)


def _argument(spec: Any, stream: np.random.RandomState, file: Path) -> np.ndarray:
    if not isinstance(spec, dict):
        return np.asarray(spec)
    formula = validate(spec.get("Formula"), _Formula, file)
    if math.prod(formula.shape) > MOST_ELEMENTS:
        raise ValueError(f"an input has over {MOST_ELEMENTS:,} elements")
    return np.asarray(formula.coeff * stream.random_sample(formula.shape) + formula.offset).astype(
        formula.dtype
    )


def _local_copy(output: _Output, folder: Path) -> Path | None:
    """The file itself, or what that suite's own pytest run has downloaded into its `artifacts` folder."""
    if output.url is None:
        return folder / str(output.value)
    for manifest in (above / "artifacts" / "azure" / "manifest.json" for above in folder.parents[:4]):
        name = (
            dict(json.loads(read_text(manifest, LoadError))).get(output.url) if manifest.is_file() else None
        )
        if name and manifest.with_name(name).is_file():
            return manifest.with_name(name)
    return None
