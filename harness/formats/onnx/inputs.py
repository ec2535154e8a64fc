"""A case's inputs: those stored, those given with `--input`, and seeded ones for the rest."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx

from harness.core.case import Data, DataSet
from harness.core.errors import LoadError
from harness.core.options import CaseOptions, mark_used
from harness.core.schema import suggest
from harness.formats.given import read_array
from harness.formats.onnx import graphs
from harness.formats.onnx.graphs import tensor_type
from harness.formats.onnx.input_rules import InputRules, Range
from harness.formats.onnx.input_sizes import Sizing, free_symbols, sizings, symbolic_shape
from harness.formats.onnx.reading import read_bytes
from harness.formats.onnx.values import check_inputs, numpy_dtype, parse_value, to_data
from harness.formats.onnx.vocabulary import keys_for, words_for

_MOST_ELEMENTS = 2**31
_SEQUENCE_LENGTH = 3
_QUICK_ELEMENTS = 2**20


def data_sets(
    model: onnx.ModelProto,
    stored: Sequence[DataSet],
    options: CaseOptions,
    where: str,
    rejects: Callable[[Sequence[Data]], bool] = lambda _: False,
) -> tuple[Sequence[DataSet], str]:
    """The data sets to run, and what to tell the user if a reference rejects generated inputs."""
    if stored and not options.inputs and not options.dims:
        return stored, ""
    declared = graphs.runtime_inputs(model.graph)
    symbols = free_symbols(model)
    mark_used("--input", (value.name for value in declared if value.name in options.inputs))
    given = _given_inputs(declared, options.inputs, where)
    mark_used("--dim", (name for name in options.dims if name in symbols))
    sizes = _given_sizes(declared, given, symbols, options.dims, where)
    if stored and not options.dims.keys() & symbols.keys():
        if not given:
            return stored, ""
        given = dict(zip((value.name for value in declared), stored[0].inputs, strict=True)) | given
    missing = [value.name for value in declared if value.name not in given]
    if not missing:
        return [DataSet([given[value.name] for value in declared])], ""

    def generated(sizing: Sizing) -> tuple[Sizing, InputRules, list[Data]]:
        rules = InputRules(sizing.outline, sizing.shapes)
        inputs = [
            given[value.name]
            if value.name in given
            else _generate(
                model.graph, value, sizing.sizes, rules, np.random.default_rng([options.seed, index]), where
            )
            for index, value in enumerate(declared)
        ]
        return sizing, rules, inputs

    choices = map(generated, sizings(model, sizes))
    sizing, rules, inputs = first = next(choices)
    if symbols.keys() - sizes.keys() and _is_quick(model, inputs):
        # Shape inference does not see every tie between sizes, so the reference has the last word.
        quick = (choice for choice in itertools.chain([first], choices) if _is_quick(model, choice[2]))
        sizing, rules, inputs = next((choice for choice in quick if not rejects(choice[2])), first)
    sets = [DataSet(inputs)]
    if conditions := [i for i, v in enumerate(declared) if v.name in missing and _picks_a_branch(v, rules)]:
        sets.append(
            DataSet([np.asarray(~np.asarray(x)) if i in conditions else x for i, x in enumerate(inputs)])
        )
    return sets, _advice(missing, {s: n for s, n in sizing.sizes.items() if s not in sizes}, options.seed)


def _is_quick(model: onnx.ModelProto, inputs: Sequence[Data]) -> bool:
    """Whether a trial run costs next to nothing. A loop may never end."""
    weights = sum(math.prod(tensor.dims) for tensor in graphs.all_tensors(model))
    elements = weights + sum(getattr(value, "size", 0) for value in inputs)
    return elements <= _QUICK_ELEMENTS and all(node.op_type != "Loop" for node in graphs.all_nodes(model))


def _picks_a_branch(value: onnx.ValueInfoProto, rules: InputRules) -> bool:
    return any(node.op_type == "If" for node, _ in rules.consumers[value.name])


def _advice(names: list[str], sizes: dict[str, int], seed: int) -> str:
    advice = f"The inputs {', '.join(names)} were generated from seed {seed}"
    if sizes:
        advice += f", with {', '.join(f'{symbol}={size}' for symbol, size in sizes.items())}"
    return f"{advice}. Give valid ones with --input NAME=FILE.npy, or set sizes with --dim NAME=SIZE."


def _given_inputs(declared: list[onnx.ValueInfoProto], files: dict[str, Path], where: str) -> dict[str, Data]:
    by_name = {value.name: value for value in declared}
    given: dict[str, Data] = {}
    for name, file in files.items():
        if name not in by_name:
            hint = suggest(name, by_name) or f"; its inputs are {', '.join(by_name) or 'none'}"
            raise LoadError(f"{where}: --input names '{name}', which the model does not take{hint}")
        given[name] = read_value(Path(file), by_name[name])
        check_inputs([given[name]], [by_name[name]], f"{file}, given for {where}")
    return given


def read_value(file: Path, declared: onnx.ValueInfoProto) -> Data:
    """Reads an input from a `.pb`, `.npy` or `.npz` file."""
    if file.suffix.lower() == ".pb":
        return parse_value(read_bytes(file), declared.type, str(file))[1]
    array = read_array(file, declared.name)
    elem_type = tensor_type(declared.type).tensor_type.elem_type
    # numpy saves bfloat16 and the other ml_dtypes types as raw bytes.
    if elem_type and array.dtype.kind == "V" and array.itemsize == numpy_dtype(elem_type).itemsize:
        return array.view(numpy_dtype(elem_type))
    return to_data(array)


def _given_sizes(
    declared: list[onnx.ValueInfoProto],
    given: dict[str, Data],
    symbols: dict[str, int],
    dims: dict[str, int],
    where: str,
) -> dict[str, int]:
    sizes = {symbol: size for symbol, size in dims.items() if symbol in symbols}
    # A name may be meant for another model of the run, so it is an error only if it leaves this one open.
    if (unknown := dims.keys() - symbols.keys()) and symbols.keys() - sizes.keys():
        hint = suggest(min(unknown), symbols) or f"; its symbolic dimensions are {', '.join(symbols)}"
        raise LoadError(f"{where}: --dim names '{min(unknown)}', which the model does not have{hint}")
    for value in declared:
        if isinstance(array := given.get(value.name), np.ndarray):
            for dim, size in zip(symbolic_shape(value) or (), array.shape, strict=False):
                if isinstance(dim, str) and sizes.setdefault(dim, size) != size:
                    problem = f"has shape {list(array.shape)}, but '{dim}' is {sizes[dim]} elsewhere"
                    raise LoadError(f"{where}: input '{value.name}' {problem}")
    return sizes


def _generate(
    graph: onnx.GraphProto,
    value: onnx.ValueInfoProto,
    sizes: dict[str, int],
    rules: InputRules,
    rng: np.random.Generator,
    where: str,
) -> Data:
    def tensor(shape: tuple[int, ...], elem_type: int) -> np.ndarray:
        if elem_type == onnx.TensorProto.STRING:
            return words_for(graph, value.name, shape, rng)
        return _tensor(value.name, shape, numpy_dtype(elem_type), rules, rng)

    if elem_type := value.type.map_type.value_type.tensor_type.elem_type:
        keys = keys_for(graph, value)
        return [keys, tensor(keys.shape, elem_type)]
    elem_type, dims = tensor_type(value.type).tensor_type.elem_type, symbolic_shape(value)
    container = value.type.optional_type.elem_type if value.type.HasField("optional_type") else value.type
    sequence = container.HasField("sequence_type")
    if not elem_type or (dims is None and not sequence):
        problem = "has no declared rank" if elem_type else "is not a tensor of a declared type"
        raise LoadError(
            f"{where}: input '{value.name}' {problem}; give it with --input {value.name}=FILE.npy"
        )
    shape = (2,) if dims is None else tuple(sizes[dim] if isinstance(dim, str) else dim for dim in dims)
    if math.prod(shape) > _MOST_ELEMENTS:
        raise LoadError(
            f"{where}: input '{value.name}' of shape {list(shape)} is too large to generate; "
            f"the limit is {_MOST_ELEMENTS:,} elements. Set smaller sizes with --dim, or give it with --input"
        )
    return (
        [tensor(shape, elem_type) for _ in range(_SEQUENCE_LENGTH)] if sequence else tensor(shape, elem_type)
    )


def _tensor(
    name: str, shape: tuple[int, ...], dtype: np.dtype, rules: InputRules, rng: np.random.Generator
) -> np.ndarray:
    if (exact := rules.exact(name, shape, rng)) is not None:
        return exact.astype(dtype)
    integer = "int" in dtype.name
    bounds = rules.range(name, integer, rng)
    if (integer or dtype.kind == "b") and "mask" in name.lower() and len(shape) == 2:
        lengths = rng.integers((shape[1] + 1) // 2, shape[1] + 1, (shape[0], 1))
        return (np.arange(shape[1]) < lengths).astype(dtype)  # tokens, then padding
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if integer:
        return np.asarray(rng.integers(*_integer_bounds(dtype, bounds), shape)).astype(dtype)
    if dtype.name == "float8_e8m0fnu":  # holds only powers of two
        return np.asarray(2.0 ** rng.integers(-3, 4, shape)).astype(dtype)
    values = np.asarray(rng.uniform(*bounds, shape) if bounds else rng.standard_normal(shape))
    return np.asarray(values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values).astype(dtype)


def _integer_bounds(dtype: np.dtype, bounds: Range | None) -> tuple[int, int]:
    """The range of generated integers.

    Bytes are quantised data and take their whole range. Wider integers stay clear of overflow.
    """
    limits = ml_dtypes.iinfo(dtype)
    low, high = bounds or ((-256, 256) if dtype.itemsize == 1 else (-9, 10))
    low = max(math.ceil(low), int(limits.min))
    return low, max(low + 1, min(math.ceil(high), int(limits.max) + 1))
