"""A module's inputs: those stored, those given with `--input`, and seeded ones for the rest."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from harness.core.case import Data, DataSet
from harness.core.errors import LoadError
from harness.core.options import CaseOptions, mark_used
from harness.core.schema import suggest
from harness.formats.given import read_given
from harness.formats.mlir import editing
from harness.formats.mlir.arrays import fitted
from harness.formats.mlir.convention import ValueType, value_type
from harness.formats.mlir.editing import Op
from harness.formats.mlir.input_rules import Demands, InputRules, bound_sizes
from harness.formats.mlir.references import InvalidInputs, Paths
from harness.formats.mlir.signature import Signature

MOST_ELEMENTS = 2**31
_SIZES = (5, 8, 16, 32, 64, 1)  # for dynamic dimensions, in the order in which they are tried
_MOST_SIZES = 10
_SHIFT_LIMIT = 8


class Inputs:
    def __init__(
        self, module: Op, signature: Signature, spelt: Sequence[str], options: CaseOptions, where: str
    ) -> None:
        """`spelt` are the arguments' names in the text, which count beside `arg0`, `arg1` and so on."""
        self._module, self._signature, self._options, self._where = module, signature, options, where
        self._types = [value_type(text) for text in signature.arguments]
        numbers = range(len(self._types))
        self._numbers = {f"arg{n}": n for n in numbers} | dict(zip(spelt, numbers, strict=False))
        self._names = {number: name for name, number in self._numbers.items()}

    def data_sets(self, stored: Sequence[DataSet], paths: Paths) -> Sequence[DataSet]:
        given, dims = self._given(), self._dims()
        if stored and not dims:
            if not given:
                return stored
            given = dict(enumerate(stored[0].inputs)) | given
        if not (missing := [number for number in range(len(self._types)) if number not in given]):
            return [DataSet([given[number] for number in sorted(given)])]
        for number in (number for number in missing if self._types[number] is None):
            text, name = self._signature.arguments[number], self._names[number]
            advice = f"; give it with --input {name}=FILE.npy" if _takes_any_array(text) else ""
            raise LoadError(f"{self._where}: no value can be made for the argument {name}: {text}{advice}")
        paths.advice = (
            f"The inputs were generated from seed {self._options.seed}. Give valid ones with "
            "--input NAME=FILE.npy, or set sizes with --dim NAME:AXIS=SIZE."
        )
        return self._generated(given, dims, paths)

    def _given(self) -> dict[int, Data]:
        given: dict[int, Data] = {}
        for name, file in self._options.inputs.items():
            if (number := self._numbers.get(name.removeprefix("%"))) is None:
                hint = (
                    suggest(name, self._numbers) or f"; it takes {', '.join(self._names.values()) or 'none'}"
                )
                raise LoadError(f"{self._where}: --input names '{name}', which is no argument{hint}")
            what = f"{file}, given for {name} of {self._where}"
            given[number] = fitted(read_given(name, file), self._signature.arguments[number], what)
        return given

    def _dynamic(self) -> list[tuple[int, int]]:
        shapes = (declared.shape if declared else () for declared in self._types)
        return [
            (n, axis) for n, shape in enumerate(shapes) for axis, size in enumerate(shape) if size is None
        ]

    def _dims(self) -> dict[tuple[int, int], int]:
        dynamic, wanted = self._dynamic(), self._options.dims
        known = {
            f"{name}:{a}": (n, a) for name, number in self._numbers.items() for n, a in dynamic if n == number
        }
        dims = {known[name]: size for name, size in wanted.items() if name in known}
        mark_used("--dim", (name for name in wanted if name in known))
        # A name may be meant for another model of the run, so it is an error only if it leaves this one open.
        if (unknown := wanted.keys() - known.keys()) and len(dims) < len(dynamic):
            names = [f"{self._names[number]}:{axis}" for number, axis in dynamic]
            hint = f"its dynamic dimensions are {', '.join(names)}"
            raise LoadError(f"{self._where}: --dim names '{min(unknown)}', which it does not have; {hint}")
        return dims

    def _generated(
        self, given: dict[int, Data], dims: dict[tuple[int, int], int], paths: Paths
    ) -> list[DataSet]:
        """Where sizes or indices are open, the first choice that plain loops find valid."""
        demands = InputRules(self._module, self._signature.entry).demands
        made = [
            (declared, demands[n]) for n, declared in enumerate(self._types) if declared and n not in given
        ]
        whole = [(declared, needs) for declared, needs in made if "int" in declared.dtype.name]
        indexes = any(needs.below or needs.divisor or declared.scalar for declared, needs in whole)
        choices = [
            (shapes, ceiling)
            for ceiling in ((None, 2, 1) if indexes else (None,))
            for shapes in self._shapes(given, dims)
        ]

        def drawn(choice: int, mode: str) -> list[Data]:
            shapes, ceiling = choices[choice]
            least = min((shapes[n][axis] for n, axis in self._dynamic()), default=_SIZES[0])
            return [
                given[n]
                if n in given or declared is None
                else _draw(declared, shapes[n], demands[n], mode, least, ceiling, [self._options.seed, n])
                for n, declared in enumerate(self._types)
            ]

        for choice in range(len(choices)):
            first = drawn(choice, "")
            if len(choices) == 1 or not isinstance(paths.objection(first), InvalidInputs):
                break
        else:
            choice, first = 0, drawn(0, "")
        modes = {
            "positive": any(needs.positive for _, needs in made),
            "exponent": any(needs.exponent for _, needs in made),
            "negated": any(declared.dtype == np.bool_ and not declared.shape for declared, _ in made),
        }
        more = [drawn(choice, mode) for mode, needed in modes.items() if needed and not self._has_state()]
        return [DataSet(inputs) for inputs in (first, *more)]

    def _has_state(self) -> bool:
        """Whether the module keeps state, so that a second call would start from what the first left."""
        return any(re.search(r"global[._]store", op.name) for op in editing.nested(self._module))

    def _shapes(
        self, given: dict[int, Data], dims: dict[tuple[int, int], int]
    ) -> Iterator[list[tuple[int, ...]]]:
        """Yields input shapes to try.

        The open dimensions all get one size, since nothing in a signature says which must agree.
        """
        dynamic = self._dynamic()
        fixed = dims | {(n, axis): np.shape(given[n])[axis] for n, axis in dynamic if n in given}  # type: ignore[arg-type]
        shapes = [declared.shape if declared else () for declared in self._types]
        static = [size for shape in shapes for size in shape if size and size > 1]
        sizes = list(dict.fromkeys([*fixed.values(), _SIZES[0], *static, *_SIZES]))
        function = editing.functions(self._module)[self._signature.entry]
        for size in sizes[: _MOST_SIZES if len(fixed) < len(dynamic) else 1]:
            chosen = bound_sizes(function, size) | fixed
            found = [
                tuple(chosen.get((n, axis), size) if old is None else old for axis, old in enumerate(shape))
                for n, shape in enumerate(shapes)
            ]
            if sum(map(math.prod, found)) <= MOST_ELEMENTS:
                yield found
            elif size == sizes[0]:
                raise LoadError(
                    f"{self._where}: its inputs, of over {MOST_ELEMENTS:,} elements, are too large"
                )


def _takes_any_array(text: str) -> bool:
    return text == "!hal.buffer_view" or "*" in text


def _draw(
    declared: ValueType,
    shape: tuple[int, ...],
    demands: Demands,
    mode: str,
    dynamic_size: int,
    ceiling: int | None,
    seed: Sequence[int],
) -> np.ndarray:
    rng, dtype = np.random.default_rng(seed), declared.dtype
    if dtype == np.bool_:
        return np.asarray((rng.random(shape) < 0.5) ^ (mode == "negated"))
    if "int" in dtype.name:
        return np.asarray(_integers(declared, shape, demands, dynamic_size, ceiling, rng)).astype(dtype)
    values: np.ndarray
    if dtype.name == "float8_e8m0fnu":  # holds only powers of two
        values = 2.0 ** rng.integers(-3, 4, shape)
    elif mode == "exponent" and demands.exponent:  # only a whole power of a negative number is a number
        values = rng.integers(1, 5, shape)
    elif mode == "positive" and demands.positive:
        values = rng.uniform(0.1, 0.9, shape)
    else:
        values = rng.standard_normal(shape)
    return np.asarray(values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values).astype(dtype)


def _integers(
    declared: ValueType,
    shape: tuple[int, ...],
    demands: Demands,
    dynamic_size: int,
    ceiling: int | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """Generates integers.

    Bytes are quantised data and take their whole range. Wider integers stay clear of overflow.
    """
    limits, size = np.iinfo(declared.dtype), math.prod(shape)
    if demands.below:
        sizes = [dynamic_size if each is None else each for each in demands.below]
        high = max(1, min(*sizes, ceiling or limits.max, limits.max))
        if demands.distinct and size <= high:
            return rng.permutation(high)[:size].reshape(shape)
        if demands.distinct:  # at least along each axis that is short enough
            steps = sum(np.indices(shape, sparse=True), np.zeros(shape, int))
            return rng.permutation(high)[steps % high]
        return rng.integers(0, high, shape)
    if demands.divisor:
        return rng.integers(1, _SHIFT_LIMIT, shape)
    if declared.scalar:  # mostly a size, a count or a bound
        return np.full(shape, ceiling or dynamic_size)
    low, high = (limits.min, limits.max) if declared.dtype.itemsize == 1 else (max(-9, limits.min), 9)
    return rng.integers(low, high + 1, shape)
