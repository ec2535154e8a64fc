"""A lowered model, and the entry function that both importers fill."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import BinaryIO

import numpy as np
from iree.compiler import ir

from harness.lowering.core.builder import DYNAMIC, Builder
from harness.lowering.core.dims import Dim, equal
from harness.lowering.core.dtypes import DType
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import LoweringError
from harness.lowering.signature import Signature


@dataclass(frozen=True)
class Lowered:
    module: ir.Module  # one function, `main`
    signature: Signature
    specialised: str = ""  # why the module takes only the `input_shapes` that were given, if so
    serves_any_shapes: bool = True  # False if other `input_shapes` might give another module
    # The bytes of each constant that is a `dense_resource`, by its attribute.
    weights: Mapping[ir.Attribute, np.ndarray] = field(default_factory=dict, repr=False, compare=False)

    def text(self) -> str:
        return str(self.module.operation.get_asm(enable_debug_info=True))

    def write_bytecode(self, file: BinaryIO) -> None:
        self.module.operation.write_bytecode(file)


class Entry:
    """The arguments and results of `main`."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.sizes: dict[Hashable, Dim] = {}

    def argument(self, shape: Sequence[int | Hashable | None], dtype: DType) -> Tensor:
        """A size is an int, a name, or None. That sizes of one name agree is checked when `main` runs."""
        static = [dim if isinstance(dim, int) else None for dim in shape]
        type_ = ir.RankedTensorType.get(
            [DYNAMIC if dim is None else dim for dim in static], self.builder.element(dtype)
        )
        x = Tensor.of(self.builder.scope.argument(type_), static, dtype)
        sizes = []
        for name, dim in zip(shape, x.shape, strict=True):
            size = dim if name is None or isinstance(name, int) else self.sizes.setdefault(name, dim)
            self.builder.require(equal(size, dim), f"the inputs disagree on the size of dimension {name}")
            sizes.append(size)
        return Tensor(x.node, sizes, dtype)

    def finish(self, results: Sequence[Tensor], signature: Signature) -> Lowered:
        module = self.builder.finish([x.value for x in results])
        try:
            module.operation.verify()
        except ir.MLIRError as error:
            raise LoweringError("", "", f"the lowering is not valid MLIR: {error}") from error
        return Lowered(module, signature, weights=self.builder.weights)
