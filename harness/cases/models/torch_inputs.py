"""The data sets of a transformers model: drawn from their specs, or given on the command line."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from harness.cases.models.drawing import draw
from harness.cases.models.manifest import InputSpec
from harness.core.errors import LoadError
from harness.core.options import CaseOptions, mark_used
from harness.core.schema import suggest
from harness.formats.given import read_given


class Inputs:
    def __init__(self, specs: Mapping[str, InputSpec], options: CaseOptions, where: str) -> None:
        self._specs, self._seed, self._where = specs, options.seed, where
        self._given = {name: self._read(name, file) for name, file in options.inputs.items()}
        self.fixed_sizes = dict(options.dims)  # what the command line settles
        mark_used(
            "--dim", (dim for spec in specs.values() for dim in spec.shape or () if dim in options.dims)
        )
        for name, array in self._given.items():
            for dim, size in zip(specs[name].shape or (), array.shape, strict=True):
                wanted = self.fixed_sizes.setdefault(dim, size) if isinstance(dim, str) else dim
                if size != wanted:
                    problem = f"has shape {list(array.shape)}, with {size} where {wanted} is needed"
                    raise LoadError(f"{options.inputs[name]}: as input '{name}' of {where}, {problem}")

    def data_set(self, sizes: Mapping[str, int], number: int) -> list[np.ndarray]:
        drawn = self.drawn({**sizes, **self.fixed_sizes}, number)
        return [self._given.get(name, array) for name, array in zip(self._specs, drawn, strict=True)]

    def drawn(self, sizes: Mapping[str, int], number: int) -> list[np.ndarray]:
        return [
            draw(name, spec, self._shape(name, sizes), np.dtype(spec.dtype), sizes, (self._seed, number))
            for name, spec in self._specs.items()
        ]

    def _shape(self, name: str, sizes: Mapping[str, int]) -> tuple[int, ...]:
        dims = self._specs[name].shape or ()
        if unknown := [dim for dim in dims if isinstance(dim, str) and dim not in sizes]:
            raise LoadError(f"{self._where}: input '{name}' has the size '{unknown[0]}'; add it to 'sizes'")
        return tuple(sizes[dim] if isinstance(dim, str) else dim for dim in dims)

    def _read(self, name: str, file: Path) -> np.ndarray:
        if name not in self._specs:
            hint = suggest(name, self._specs) or f"; its inputs are {', '.join(self._specs)}"
            raise LoadError(f"{self._where}: --input names '{name}', which the model does not take{hint}")
        array = read_given(name, file)
        spec = self._specs[name]
        if array.dtype.name != spec.dtype or array.ndim != len(spec.shape or ()):
            raise LoadError(
                f"{file}: is {array.dtype.name} of shape {list(array.shape)}, "
                f"and input '{name}' is {spec.dtype} of shape {list(spec.shape or ())}"
            )
        return array.astype(spec.dtype, order="C")
