"""Matrix products whose operands are int8, int4 or float8, with scales."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from harness.lowering.aten.registry import aten, decomposition, rule
from harness.lowering.core.contraction import matmul
from harness.lowering.core.creation import grid
from harness.lowering.core.dims import Dim
from harness.lowering.core.dtypes import float32
from harness.lowering.core.elementwise import minimum, where
from harness.lowering.core.indexing import take
from harness.lowering.core.layout import flatten, swap_axes
from harness.lowering.core.quantization import read_codes
from harness.lowering.core.tensor import Tensor
from harness.lowering.errors import Refuse


@rule(aten._weight_int8pack_mm)
def int8_weights(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    return matmul(x.to(float32), swap_axes(codes).to(float32)) * scales.to(float32)


@functools.cache
def _int4_layout() -> tuple[int, bool]:
    """How many rows of int4 weights PyTorch packs together, and whether a byte holds two neighbouring rows.

    Both depend on this CPU's vector width, so they are read from what PyTorch packs here.
    """
    with _disable_current_modes():
        codes = torch.zeros(128, 2, dtype=torch.int32)
        codes[1, 0], codes[0, 1] = 1, 2
        packed = aten._convert_weight_to_int4pack_for_cpu(codes, 1).flatten().tolist()
    return 2 * packed.index(2), packed[0] != 0


def _int4_block(row: Tensor, rows: Dim) -> tuple[Tensor, Tensor, Tensor]:
    """The first row and the height of the block that holds a row, and whether its bytes pair its two halves.

    A block has the codes of its first column, then those of the next, two in each byte.
    """
    height, neighbours = _int4_layout()
    first = row / height * height
    size = minimum(rows - first, height)
    return first, size, (size == height) & (not neighbours)


@rule(aten._convert_weight_to_int4pack_for_cpu)
def pack_int4(codes: Tensor, _tiles: int) -> Tensor:
    rows, columns = codes.shape
    row, byte = grid([rows, columns // 2])
    first, size, halves = _int4_block(row, rows)
    place, width = (row - first) * (columns // 2) + byte, size / 2
    low = first + where(halves, place % width, place % width * 2)
    return take(codes, low, place / width) | take(codes, low + where(halves, width, 1), place / width) << 4


@rule(aten._weight_int4pack_mm_for_cpu)
def int4_weights(x: Tensor, packed: Tensor, group_size: int, parameters: Tensor) -> Tensor:
    """`parameters` has a scale and an offset for each group of columns and each row of the weights."""
    rows, columns = packed.shape[0], x.shape[1]
    column, row = grid([columns, rows])
    first, size, halves = _int4_block(row, rows)
    line, width = row - first, size / 2
    place = first * columns + column * size + where(halves, line % width * 2 + line / width, line)
    codes = read_codes(flatten(packed), [place], 4)
    scale, offset = (take(parameters, column / group_size, row, i).to(float32) for i in (0, 1))
    return matmul(x.to(float32), (codes - 8).to(float32) * scale + offset)


@decomposition(aten._dyn_quant_pack_4bit_weight)
def pack_dynamic_int4(codes: Any, scales: Any, bias: Any, *_sizes: int) -> Any:
    """Without Arm's KleidiAI library, the packed form is all the parts in one vector of floats."""
    _require_plain_packing()
    return torch.cat([part.flatten().float() for part in (codes, scales, bias) if part is not None])


@decomposition(aten._dyn_quant_matmul_4bit)
def dynamic_int4(x: Any, packed: Any, group_size: int, inner: int, columns: int) -> Any:
    """Each row of `x` is quantised to int8 by its own range, and meets weights of four bits."""
    _require_plain_packing()
    count, groups = columns * inner // 2, inner // group_size
    pairs, scales, bias = packed.tensor_split([count, count + columns * groups])
    codes = torch.stack([pairs.int() & 15, pairs.int() >> 4], 1).view(columns, groups, group_size) - 8
    weights = (codes * scales.view(columns, groups, 1)).flatten(1)

    x = x.float()
    least, most = x.amin(1, keepdim=True).clamp(max=0), x.amax(1, keepdim=True).clamp(min=0)
    gain = torch.where(least == most, 1, torch.full_like(most, 255) / (most - least))
    shift = torch.where((least + most) * gain > 1, -128 - least * gain, 127 - most * gain)
    shift, scaled = shift.clamp(-128, 127).round(), x * gain
    nearest = scaled.trunc() + (2 * scaled.frac()).trunc()  # halves go away from zero
    y = ((nearest + shift).clamp(-128, 127) - shift) @ weights.T / gain
    return y + bias if bias.numel() else y


def _require_plain_packing() -> None:
    if torch.backends.kleidiai.is_available():
        raise Refuse("its weights are in the private layout of Arm's KleidiAI library")


@decomposition(aten._scaled_mm.default)
def scaled_mm(
    a: Any,
    b: Any,
    scale_a: Any,
    scale_b: Any,
    bias: Any = None,
    scale_result: Any = None,
    out_dtype: torch.dtype | None = None,
    use_fast_accum: bool = False,
) -> Any:
    """There is one scale for each operand, or one for each row of `a` and each column of `b`."""
    for x, scale, by_line in ((a, scale_a, (a.shape[0], 1)), (b, scale_b, (1, b.shape[1]))):
        if scale.dtype != torch.float32 or x.dtype == torch.float4_e2m1fn_x2:
            raise Refuse("block-scaled formats are not supported: PyTorch has them only on GPUs")
        if scale.shape != by_line and scale.numel() != 1:
            raise Refuse("scales for blocks are not supported: PyTorch has them only on GPUs")
    scale_a, scale_b = (s if s.ndim == 2 else s.reshape(()) for s in (scale_a, scale_b))
    y = (a.float() * scale_a) @ (b.float() * scale_b)
    y = y if bias is None else y + bias
    if scale_result is not None and out_dtype in (torch.float8_e4m3fn, torch.float8_e5m2):
        y = y * (1 / scale_result.reshape(()))
    return y.to(out_dtype or a.dtype)


@decomposition(aten._scaled_mm_v2.default)
def scaled_mm_v2(
    a: Any,
    b: Any,
    scales_a: Sequence[Any],
    _recipe_a: Any,
    swizzle_a: Sequence[int],
    scales_b: Sequence[Any],
    _recipe_b: Any,
    swizzle_b: Sequence[int],
    bias: Any,
    out_dtype: torch.dtype | None,
    contraction_dim: Sequence[int] = (),
    use_fast_accum: bool = False,
) -> Any:
    plain = [axis % 2 for axis in contraction_dim] in ([], [1, 0])
    if not plain or len(scales_a) != 1 or len(scales_b) != 1 or any((*swizzle_a, *swizzle_b)):
        raise Refuse("only a plain product with one unswizzled scale for each operand is supported")
    return scaled_mm(a, b, scales_a[0], scales_b[0], bias, None, out_dtype)
