"""What onnxruntime's quantisers write. Weights keep to seven bits, as some kernels saturate on eight."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.cases.contrib.nodes import Fixed, Row, codes, floats, int32s, int64s, row, scales, weights


def _steps(scale: float, zero: int = 120) -> list[Fixed]:
    return [Fixed(np.array(scale, np.float32)), Fixed(np.array(zero, np.uint8))]


def _coded(*shape: int, seed: int = 0) -> list[Any]:
    return [codes(*shape, seed=seed), *_steps(0.0213 + 0.007 * seed)]


def _products() -> Iterator[Row]:
    b, columns = Fixed(codes(6, 5, dtype=np.int8, limit=128)), Fixed(codes(5, dtype=np.int8, limit=8))
    a, a_scale, a_zero = _coded(3, 6)
    yield row("DynamicQuantizeMatMul", "", floats(2, 3, 6), b, scales(5), columns, weights(5))
    yield row("MatMulIntegerToFloat", "", a, b, a_scale, scales(5), a_zero, columns, weights(5))
    yield row(
        "MatMulInteger16", "", *(codes(*shape, dtype=np.int16, limit=999) for shape in ((3, 4), (4, 2)))
    )
    gemm = a, a_scale, a_zero, b, scales(5), columns, Fixed(codes(5, dtype=np.int32))
    yield row("QGemm", "to_float", *gemm, alpha=0.7)
    yield row("QGemm", "to_codes", *gemm, *_steps(0.05))
    kernel = Fixed(codes(4, 2, 2, 2, dtype=np.int8, limit=128)), scales(4), Fixed(np.zeros(4, np.int8))
    yield row(
        "QLinearConv", "", *_coded(1, 4, 4, 2), *kernel, *_steps(0.05), pads=[1, 0, 0, 1], channels_last=1
    )
    layer = Fixed(codes(8, 24, limit=128)), weights(24), _steps(0.01)[0], scales(24)
    mask, zeros = int32s([3, 2]), (_steps(1)[1], Fixed(codes(24, limit=8) + 60))
    yield row("QAttention", "", codes(2, 3, 8), *layer, mask, *zeros, num_heads=2, unidirectional=1)


def _blocks() -> Iterator[Row]:
    def n_bits(detail: str, bits: int, *more: Any) -> Row:
        layer = Fixed(codes(5, 3, 2 * bits)), scales(5, 3)
        return row(
            "MatMulNBits", detail, floats(2, 3, 40), *layer, *more, K=40, N=5, bits=bits, block_size=16
        )

    yield n_bits("2", 2)
    yield n_bits("4_zero_points_and_bias", 4, Fixed(codes(5, 2)), None, weights(5))
    yield n_bits("4_float_zero_points", 4, weights(5, 3, scale=4))
    yield n_bits("8", 8, Fixed(codes(5, 3)))
    for kind, name in enumerate(("fp4", "nf4")):
        layer = Fixed(codes(48)), scales(6, size=1)
        yield row("MatMulBnb4", name, floats(2, 32), *layer, K=32, N=3, block_size=16, quant_type=kind)
    table, ids = (Fixed(codes(5, 16)), scales(5, 2)), int64s([[4, 0], [-1, 2]])
    yield row("GatherBlockQuantized", "4", table[0], ids, table[1], Fixed(codes(5, 1)), block_size=16)
    yield row("GatherBlockQuantized", "8", table[0], ids, scales(5, 1), block_size=16, bits=8)


def _elementwise() -> Iterator[Row]:
    x, y, out = _coded(2, 3, 4), _coded(2, 3, 4, seed=1), _steps(0.0371)
    each = scales(3), Fixed(codes(3, dtype=np.int16))
    yield row("QuantizeLinear", "", floats(2, 3, 4), *each, axis=1)
    yield row("DequantizeLinear", "", codes(2, 3, 4, dtype=np.int16), *each, axis=1)
    yield row("QLinearAdd", "", *x, *_coded(4, seed=1), *out)
    yield row("QLinearMul", "", *x, *y, *out)
    yield row("QLinearWhere", "", floats(2, 3, 4) > 0, *x, *y, *out)
    yield row("QLinearConcat", "", *out, *x, *y, axis=1)
    yield row("QLinearSigmoid", "", *x, *_steps(1 / 256, 0))
    yield row("QLinearLeakyRelu", "", *x, *out, alpha=0.2)
    yield row("QLinearSoftmax", "", *x, *_steps(1 / 256, 0), axis=1, opset=13)
    yield row("QLinearAveragePool", "", *_coded(1, 2, 4, 4), *out, kernel_shape=[2, 2], pads=[1, 0, 0, 1])
    yield row("QLinearGlobalAveragePool", "", *_coded(1, 3, 3, 4), *out, channels_last=1)
    ids, tables = (
        int32s([[1, 4, 2]]),
        [Fixed(codes(*shape)) for shape in ((5, 4), (6, 4), (2, 4), (4,), (4,))],
    )
    steps = [_steps(0.01 * n, 100 + n) for n in range(1, 6)]
    parameters = [pair[part] for part in range(2) for pair in steps]
    yield row(
        "QEmbedLayerNormalization", "", ids, ids % 2, *tables, int32s([[1, 1, 0]]), *parameters, outputs=2
    )


def rows() -> Iterator[Row]:
    for part in (_products, _blocks, _elementwise):
        yield from part()
