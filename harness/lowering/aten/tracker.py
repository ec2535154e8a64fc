"""Pairs each fake tensor, which PyTorch computes shapes, types and strides with, with a value of ours."""

from __future__ import annotations

from typing import Any

import torch
from torch._subclasses import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import _disable_current_modes

from harness.lowering.aten.memory import Cell, Layout, Link
from harness.lowering.aten.symbols import SYMBOLIC, Symbols
from harness.lowering.aten.values import our_dtype, require_dense, shared_constant, torch_dtype
from harness.lowering.core.creation import as_tensor, full
from harness.lowering.core.dims import is_static, nonnegative, product
from harness.lowering.core.layout import with_shape
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refuse


class Tracker:
    def __init__(self) -> None:
        self.symbols = Symbols()
        self.fake_mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=self.symbols.environment)
        self._cells: dict[int, tuple[torch.Tensor, Cell]] = {}  # the tensor is kept, so that its id is
        self._layouts: dict[Cell, tuple[Any, ...]] = {}

    def cell(self, tensor: torch.Tensor) -> Cell:
        if id(tensor) not in self._cells:
            if isinstance(tensor, FakeTensor):
                raise Refuse("its decomposition makes a tensor that no op accounts for")
            self.track(tensor, Cell(shared_constant(tensor)))
        return self._cells[id(tensor)][1]

    def track(self, tensor: torch.Tensor, cell: Cell) -> None:
        self._cells[id(tensor)] = (tensor, cell)
        self._layouts.setdefault(cell, (tuple(tensor.shape), tensor.stride(), tensor.storage_offset()))

    def read(self, tensor: torch.Tensor) -> Tensor:
        return self.cell(tensor).read()

    def write(self, tensor: torch.Tensor, new: Tensor) -> None:
        self.cell(tensor).write(new)
        self.fake_mode.epoch += 1  # or it would give `item` and `nonzero` the symbols they had before

    def ours(self, value: Any) -> Any:
        """An argument, as a rule gets it."""
        if isinstance(value, torch.Tensor):
            return self.read(value)
        if isinstance(value, list | tuple):
            return [self.ours(item) for item in value]
        return our_dtype(value) if isinstance(value, torch.dtype) else self.symbols.ours(value)

    def fake(self, shape: Any, strides: Any, dtype: torch.dtype, offset: Any = 0) -> torch.Tensor:
        """A fake tensor with a storage of its own, and as yet no value."""
        with _disable_current_modes(), self.fake_mode:
            if strides is None:
                return torch.empty(shape, dtype=dtype)
            tensor = torch.empty_strided(shape, strides, dtype=dtype)
            if isinstance(offset, int) and offset == 0:
                return tensor
            extent = offset + 1 + sum((dim - 1) * step for dim, step in zip(shape, strides, strict=True))
            return torch.empty([torch.sym_max(extent, 0)], dtype=dtype).as_strided(shape, strides, offset)

    def adopt(self, value: Tensor, like: torch.Tensor | None = None) -> torch.Tensor:
        """A new tensor that holds `value`, with the sizes and strides of `like` if that is given."""
        if like is None:
            tensor = self.fake(list(map(self.symbols.size, value.shape)), None, torch_dtype(value.dtype))
        else:
            tensor = self.fake(like.shape, like.stride(), like.dtype, like.storage_offset())
        self.track(tensor, Cell(value))
        return tensor

    def conformed(self, value: Any, tensor: torch.Tensor) -> Tensor:
        """A rule's result, with the type and the sizes that PyTorch gives it. None is zeros."""
        require_dense(tensor)
        dtype = our_dtype(tensor.dtype)
        if value is None:
            return full([self._size(size) for size in tensor.shape], 0, dtype)
        value = as_tensor(value, dtype)
        if value.rank == tensor.ndim:
            for size, dim in zip(tensor.shape, value.shape, strict=True):
                self.symbols.bind(size, dim)
        sizes = zip(tensor.shape, value.shape, strict=False)
        shape = [self._size(size) if self.symbols.knows(size) else dim for size, dim in sizes]
        pairs = list(zip(shape, value.shape, strict=False))
        if value.rank != tensor.ndim or any(a != b and is_static(a, b) for a, b in pairs):
            raise ValueError(f"the result has shape {list(value.shape)}, and PyTorch's {list(tensor.shape)}")
        for size, dim in zip(tensor.shape, shape, strict=True):
            self.symbols.note_size(size, dim)
        return with_shape(value, shape)

    def _size(self, size: Any) -> Any:
        return nonnegative(self.symbols.ours(size))

    def number(self, value: Any, number: Any) -> Any:
        """The result of an op that gives a number, which is a plain one if we know it at import."""
        if not isinstance(number, SYMBOLIC):
            return number
        value = as_tensor(value).scalar()
        if (known := value.constant()) is not None:
            return known.item()
        self.symbols.bind(
            number, value.to(our_dtype(torch.float64)) if value.dtype.is_float else value.item()
        )
        return number

    def layout(self, cell: Cell) -> Layout:
        shape, strides, offset = self._layouts[cell]
        return Layout(list(map(self._size, shape)), self.ours(strides), self.ours(offset))

    def layout_of(self, tensor: torch.Tensor) -> Layout:
        shape = list(map(self._size, tensor.shape))
        return Layout(shape, self.ours(tensor.stride()), self.ours(tensor.storage_offset()))

    def fits_storage(self, tensor: torch.Tensor) -> bool:
        """Whether a dense tensor that was just resized is sure to lie inside the storage that it had."""
        now, root = self.layout_of(tensor), self.layout(self.cell(tensor).root)
        return (now.offset + product(now.shape) <= root.offset + product(root.shape)) == 1

    def restrided(self, source: torch.Tensor, target: Layout) -> Cell:
        """The view with this layout on the storage of `source`, which may reach outside `source`."""
        base = self.cell(source)
        while base.link is not None and base.link.parent.read().dtype == base.read().dtype:
            base = base.link.parent
        layout = self.layout(base)
        link = Link(
            base, lambda x: layout.restrided(x, target), lambda x, new: layout.overwritten(x, target, new)
        )
        return Cell(link.replay(base.read()), link)
