"""Loads a decorated module class or function from its file."""

from __future__ import annotations

import hashlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch.fx.proxy import _register_stack_trace_anchor
from torch.utils import _pytree as pytree

from harness.core.case import Subject
from harness.core.errors import LoadError
from harness.formats.torch.arrays import NoArrayForm
from harness.formats.torch.declare import Declaration, declarations
from harness.formats.torch.eager import Arguments, Eager, drawing
from harness.formats.torch.export import Function, brief, export
from harness.formats.torch.numpy_kernels import numpy_subject
from harness.formats.torch.redraw import variations
from harness.formats.torch.shapes import resized
from harness.formats.torch.subject import Inputs, torch_subject
from harness.formats.torch.training import training_subject
from harness.lowering import torch_state


def load_definition(path: Path, definition: str, name: str, seed: int = 0) -> Subject:
    try:
        module, switches = _import(path, path.stat().st_mtime_ns)
        declaration = declarations(getattr(module, definition, None)).get(name)
        if declaration is None:
            raise LoadError("the file no longer declares it; is another decorator above `case`?")
        with torch_state.preserved(switches):
            return _subject(declaration, seed)
    except (LoadError, NoArrayForm) as error:
        raise LoadError(f"{path}: {name}: {error}") from error
    except Exception as error:  # the user's own code
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        raise LoadError(f"{path}{f':{lines[-1]}' if lines else ''}: {brief(error)}") from error


@cache
def _import(path: Path, _modified: int) -> tuple[ModuleType, list[Any]]:
    """Imports a case file. Also returns the PyTorch switches that it sets, which apply to its cases only."""
    name = f"harness_case_{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # as for a script, so that it can import the files beside it
    try:
        with drawing(0), torch_state.preserved():
            spec.loader.exec_module(module)
            return module, torch_state.switches()
    finally:
        sys.path.remove(str(path.parent))


def _draw(declaration: Declaration, number: int) -> Arguments:
    if declaration.inputs is None:
        return declaration.args, dict(declaration.kwargs)
    with drawing(number):
        np.random.seed(number % 2**32)
        drawn = declaration.inputs()
    return drawn if isinstance(drawn, tuple) else (drawn,), dict(declaration.kwargs)


def _build(declaration: Declaration) -> torch.nn.Module:
    if not isinstance(declaration.target, type):
        # Export keeps only the frames called `forward`, and a refusal should name the user's line.
        _register_stack_trace_anchor(declaration.target)
        return Function(declaration.target)
    with drawing(-1):
        module = declaration.target(**declaration.init)
    if not isinstance(module, torch.nn.Module):
        raise LoadError("a decorated class must be a torch.nn.Module")
    return module.train(declaration.training or declaration.optimizer is not None)


def _subject(declaration: Declaration, seed: int) -> Subject:
    example = _draw(declaration, 2 * seed)
    second = _draw(declaration, 2 * seed + 1) if declaration.inputs else None
    if any(isinstance(leaf, np.ndarray) for leaf in pytree.tree_leaves(example)):
        return numpy_subject(declaration.target, example, second, declaration.tolerance)
    module = _build(declaration)
    if declaration.optimizer is not None:
        return training_subject(module, declaration.optimizer, example, second, declaration.tolerance)
    program = export(module, example, declaration.dynamic_shapes)
    eager = Eager(module, example, program)
    inputs = eager.arrays(example)

    def redrawn() -> Iterator[Inputs]:
        if second is not None:
            yield eager.arrays(second)
        if (other_sizes := resized(program, inputs)) is not None:
            yield from variations(other_sizes, seed)
        yield from variations(inputs, seed)

    return torch_subject(program, eager, inputs, redrawn(), tolerance=declaration.tolerance)
