"""Loads `.pt2` files and TorchScript archives. Both formats can run code as they load."""

from __future__ import annotations

import copy
import fnmatch
import importlib
import json
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument
from torch.utils import _pytree as pytree

from harness.core.case import Subject
from harness.core.errors import LoadError, UndefinedOp
from harness.core.options import mark_used
from harness.formats.given import read_array
from harness.formats.torch.arrays import NoArrayForm, to_tensor
from harness.formats.torch.caches import register_saved_types
from harness.formats.torch.eager import Arguments, Eager, input_names, seeded, user_inputs
from harness.formats.torch.export import TorchRefusal, brief, fresh, quietly
from harness.formats.torch.redraw import variations
from harness.formats.torch.shapes import evaluate, input_values, named_symbols, resized, symbol_sizes
from harness.formats.torch.subject import Inputs, torch_subject

# For ops that the lowering knows and `import torch` does not define: their library, and the module that does.
_DEFINERS = {
    "export": "torch.export.custom_ops",
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchao": "torchao.quantization",
    "transformers": "transformers.integrations.moe",
}


def load_archive(path: Path, given: Mapping[str, Path], dims: Mapping[str, int], seed: int) -> Subject:
    """`given` maps input names to their files."""
    try:
        arrays = {name: read_array(Path(file), name) for name, file in given.items()}
        if _is_torchscript(path):
            return _torchscript_subject(path, arrays, seed)
        return _pt2_subject(path, arrays, dims, seed)
    except UndefinedOp as error:
        raise UndefinedOp(f"{path}: {error}") from error
    except (LoadError, NoArrayForm) as error:
        raise LoadError(f"{path}: {error}") from error


def _is_torchscript(path: Path) -> bool:
    """By content, and before anything is unpickled."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.partition("/")[2] or name for name in archive.namelist()}
    except (OSError, zipfile.BadZipFile) as error:
        raise LoadError(f"not a torch.export or TorchScript archive: {error}") from error
    if "constants.pkl" in names:
        return True
    if names & {"archive_format", "serialized_exported_program.json"}:
        return False
    what = (
        "holds weights from torch.save, and no program" if "data.pkl" in names else "is some other zip file"
    )
    raise LoadError(f"{what}; save the model with torch.export.save or torch.jit.save")


def _load_pt2(path: Path) -> ExportedProgram:
    # torch.export.load would log the cause of a failure and raise a message that has none.
    from torch.export.pt2_archive._package import load_pt2

    try:
        with quietly(), path.open("rb") as file:
            register_saved_types(path)
            programs = load_pt2(file).exported_programs
    except LoadError:
        raise
    except Exception as error:
        if undefined := _undefined_ops(path):
            if _import_definers(undefined):
                return _load_pt2(path)
            places = "".join(f"{op} is called at {line}\n" for op, line in undefined.items() if line)
            way_out = "give --rules a file that defines the op and registers a rule or a decomposition for it"
            raise UndefinedOp(f"{', '.join(undefined)}: custom op\n{places}{way_out}") from error
        raise LoadError(
            f"torch {torch.__version__} cannot load it: {brief(error.__cause__ or error)}"
        ) from error
    if len(programs) != 1 and "model" not in programs:
        raise LoadError(f"holds {len(programs)} exported programs, where one is needed")
    return programs.get("model") or next(iter(programs.values()))


def _import_definers(ops: Iterable[str]) -> bool:
    """Imports the modules that define the well-known ones among these ops, and says whether any was new."""
    libraries = {op.partition(".")[0] for op in ops} & _DEFINERS.keys()
    modules = sorted({_DEFINERS[library] for library in libraries} - sys.modules.keys())
    for module in modules:
        try:
            with quietly():
                importlib.import_module(module)
        except ImportError as error:
            raise LoadError(f"its ops need the package {module.partition('.')[0]}: {error}") from error
    return bool(modules)


def _undefined_ops(path: Path) -> dict[str, str]:
    """The ops of a saved program that this process does not know, each with a source line if it has one."""
    found: dict[str, str] = {}

    def visit(item: dict[str, Any]) -> dict[str, Any]:
        if op := re.match(r"torch\.ops\.(\w+)\.(\w+)", str(item.get("target"))):
            frames = re.findall(r'File "(.*?)", line (\d+)', str(item.get("metadata", {}).get("stack_trace")))
            if op[1] != "aten" and not hasattr(getattr(torch.ops, op[1]), op[2]):
                found.setdefault(f"{op[1]}.{op[2]}", ":".join(frames[-1]) if frames else "")
        return item

    with suppress(Exception), zipfile.ZipFile(path) as archive:  # else PyTorch's own error is reported
        for name in fnmatch.filter(archive.namelist(), "*models/*.json"):
            json.loads(archive.read(name), object_hook=visit)
    return found


def _pt2_subject(path: Path, given: dict[str, np.ndarray], dims: Mapping[str, int], seed: int) -> Subject:
    program = _load_pt2(path)
    example = program.example_inputs or _generate(program, seed)
    program.example_inputs = None
    with quietly():
        eager = Eager(program.module(), example, program)
    inputs = eager.arrays(example)
    _check_names("--dim", dims, list(named_symbols(program)))
    _check_names("--input", given, input_names(program))
    inputs = resized(program, inputs, dims) or inputs
    for index, (name, value) in enumerate(zip(input_names(program), input_values(program), strict=True)):
        if name in given:
            _check_type(name, given[name], inputs[index], getattr(value, "shape", ()))
            inputs[index] = given[name]

    def redrawn() -> Iterator[Inputs]:
        if not dims and (other_sizes := resized(program, inputs)) is not None:
            yield from variations(other_sizes, seed)
        yield from variations(inputs, seed)

    # With inputs of the user's own, a failure must be about those inputs.
    return torch_subject(program, eager, inputs, () if given else redrawn())


def _check_names(option: str, given: Mapping[str, Any], known: list[str]) -> None:
    mark_used(option, (name for name in given if name in known))
    for name in given:
        if name not in known:
            raise LoadError(f"{option} {name}: the program has {', '.join(known) or 'none'}")


def _check_type(name: str, array: np.ndarray, example: np.ndarray, shape: Any) -> None:
    fits = array.ndim == len(shape) and all(
        not isinstance(size, int) or size == actual for size, actual in zip(shape, array.shape, strict=True)
    )
    if array.dtype != example.dtype or not fits:
        raise LoadError(
            f"--input {name} is {array.dtype}{list(array.shape)}, not {example.dtype}{list(shape)}"
        )


def _random(shape: list[int], dtype: torch.dtype) -> torch.Tensor:
    """Integers are 0 or 1, which are valid as most indices."""
    inexact = dtype.is_floating_point or dtype.is_complex
    return (torch.randn(shape) if inexact else torch.randint(2, shape)).to(dtype)


def _generate(program: ExportedProgram, seed: int) -> Arguments:
    """For a file saved without examples."""
    symbols = symbol_sizes(program, None)

    def draw(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return evaluate(value, symbols)
        return _random([evaluate(size, symbols) for size in value.shape], value.dtype)

    values = iter(input_values(program))
    with seeded(seed):
        leaves = [
            spec.arg.value if isinstance(spec.arg, ConstantArgument) else draw(next(values))
            for spec in user_inputs(program)
        ]
    return pytree.tree_unflatten(leaves, program.call_spec.in_spec)


def _torchscript_subject(path: Path, given: dict[str, np.ndarray], seed: int) -> Subject:
    from torch._export.converter import TS2EPConverter

    try:
        with quietly():
            module = torch.jit.load(path, map_location="cpu")
            formals = module.forward.schema.arguments[1:]
    except Exception as error:
        raise LoadError(f"torch {torch.__version__} cannot load it: {brief(error)}") from error
    _check_names("--input", given, [formal.name for formal in formals])
    args = _torchscript_arguments(path, formals, _stored_inputs(path) | given, seed)
    try:
        with quietly():
            # The converter runs the module that it is given, and so changes its buffers.
            program = TS2EPConverter(copy.deepcopy(module), fresh(args)).convert()
    except Exception as error:
        raise TorchRefusal("export", error) from error
    eager = Eager(module, (args, {}), program)
    inputs = eager.arrays((args, {}))
    return torch_subject(program, eager, inputs, () if given else variations(inputs, seed))


def _stored_inputs(path: Path) -> dict[str, np.ndarray]:
    """Example inputs by name, from a `.npz` file beside the archive."""
    file = path.with_suffix(".npz")
    if not file.is_file():
        return {}
    try:
        with np.load(file, allow_pickle=False) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise LoadError(f"cannot read the inputs in {file}: {error}") from error


def _torchscript_arguments(
    path: Path, formals: list[Any], given: dict[str, np.ndarray], seed: int
) -> tuple[Any, ...]:
    traced = {} if all(formal.name in given for formal in formals) else _traced_inputs(path, seed)
    args = []
    for index, formal in enumerate(formals):
        if formal.name in given:
            array = given[formal.name]
            args.append(array.item() if str(formal.type) in ("int", "float", "bool") else to_tensor(array))
        elif index in traced:
            args.append(traced[index])
        elif formal.has_default_value():
            args.append(formal.default_value)
        else:
            ways = f"add --input {formal.name}=FILE.npy, or put it in {path.with_suffix('.npz').name}"
            raise LoadError(f"the archive does not hold the shape of '{formal.name}': {ways}")
    return tuple(args)


def _traced_inputs(path: Path, seed: int) -> dict[int, torch.Tensor]:
    """By position. A traced archive keeps its inputs' shapes, but no values; a scripted one keeps neither."""
    try:
        with quietly():
            module = torch.jit.load(path, map_location="cpu", _restore_shapes=True)
    except RuntimeError:
        return {}
    types = [value.type() for value in module.forward.graph.inputs()][1:]
    with seeded(seed):
        return {
            index: _random(kind.sizes(), kind.dtype())
            for index, kind in enumerate(types)
            if isinstance(kind, torch.TensorType) and kind.sizes() is not None
        }
