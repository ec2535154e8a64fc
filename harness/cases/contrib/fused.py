"""What onnxruntime's optimiser fuses, and its ops on plain tensors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.cases.contrib.nodes import Fixed, Row, codes, floats, int32s, int64s, row, several, weights

_OF_CONV: dict[str, list[float]] = {name: [] for name in ("Relu", "Tanh", "Sigmoid", "HardSwish")}
_OF_CONV |= {"LeakyRelu": [0.3], "Clip": [-0.5, 1.0], "HardSigmoid": [0.3, 0.4]}
_OF_GEMM = {
    **dict.fromkeys(("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu", "Celu", "ThresholdedRelu"), ("alpha",)),
    **dict.fromkeys(("HardSigmoid", "ScaledTanh", "ParametricSoftplus"), ("alpha", "beta")),
    "Selu": ("alpha", "gamma"),
}


def _products() -> Iterator[Row]:
    image, layer = floats(1, 2, 5, 4), (weights(4, 2, 3, 2), weights(4))
    for name, given in _OF_CONV.items():
        parameters: dict[str, Any] = {"activation_params": given} if given else {}
        yield row("FusedConv", name, image, *layer, activation=name, **parameters)
    yield row(
        "FusedConv",
        "residual",
        image,
        *layer,
        floats(1, 4, 3, 2),
        strides=[2, 2],
        pads=[1, 0, 1, 0],
        activation="Relu",
    )
    for name, keys in _OF_GEMM.items():
        parameters = {f"activation_{key}": value for key, value in zip(keys, (0.3, 0.6), strict=False)}
        yield row(
            "FusedGemm",
            name,
            floats(3, 4),
            weights(5, 4),
            weights(5),
            transB=1,
            beta=0.5,
            activation=name,
            **parameters,
        )
    yield row("FusedMatMul", "scaled", *several(2, 2, 3, 4), alpha=0.5, transB=1)
    yield row("FusedMatMul", "batch_inside", floats(2, 3, 4), floats(3, 2, 5), transA=1, transBatchA=1)
    yield row("TransposeMatMul", "", floats(4, 3), floats(4, 2), transA=1)
    yield row("CDist", "", floats(3, 4), floats(2, 4), metric="euclidean")
    yield row("Inverse", "", floats(2, 3, 3))
    yield row(
        "ConvTransposeWithDynamicPads",
        "",
        image,
        weights(2, 3, 3, 3),
        int64s([1, 0, 2, 1]),
        weights(3),
        strides=[2, 2],
    )


def _norms() -> Iterator[Row]:
    (x, skip), gamma, beta, bias = several(2, 2, 3, 4), *(weights(4, seed=n) for n in range(3))
    yield row("Gelu", "", x)
    yield row("BiasGelu", "", x, bias)
    yield row("FastGelu", "", x, bias)
    yield row("QuickGelu", "", x, alpha=1.3)
    yield row("SkipLayerNormalization", "", x, skip[:1], gamma, beta, bias, outputs=4)
    yield row("SkipSimplifiedLayerNormalization", "", x, skip, gamma, bias, epsilon=0.1, outputs=4)
    ids, tables = int32s([[1, 4, 2], [0, 3, 3]]), [weights(n, 4) for n in (5, 6, 2)]
    op, mask = "EmbedLayerNormalization", int32s([[1, 1, 0], [1, 0, 0]])
    yield row(op, "segments", ids, ids % 2, *tables, gamma, beta, mask, outputs=3)
    yield row(
        op, "position_ids", ids, None, *tables[:2], None, gamma, beta, None, int32s([[5, 0, 2]]), outputs=2
    )


def _tensors() -> Iterator[Row]:
    x = floats(2, 3, 4)
    yield row("GatherND", "", x, int32s([[1, 2], [0, 1]]))
    yield row("Trilu", "", x, int64s(-1), upper=0)
    yield row("Range", "", int32s(2), int32s(7))
    yield row("Pad", "", x[0], int64s([[1, 0, 0, 2]]), floats(1))
    yield row("Unique", "", np.array([2, 1, 1, 3, 4, 3], np.float32), outputs=3)
    yield row("ExpandDims", "", x, Fixed(int32s(-2)))
    yield row("UnfoldTensor", "", floats(2, 7, 3), dim=1, size=3, step=2)
    yield row("NhwcMaxPool", "", codes(1, 5, 4, 3), kernel_shape=[2, 2], pads=[1, 0, 0, 1], strides=[2, 1])
    yield row(
        "GridSample", "", floats(1, 2, 3, 4), floats(1, 2, 3, 2), mode="bilinear", padding_mode="border"
    )
    boxes = np.array([[0.1, 0.2, 0.8, 0.9], [0.9, -0.2, 0.2, 0.7]], np.float32)
    for mode, size in (("bilinear", [3, 4]), ("nearest", [1, 3])):
        inputs = floats(2, 2, 5, 6), boxes, int32s([1, 0]), int32s(size)
        yield row("CropAndResize", mode, *inputs, mode=mode, extrapolation_value=-3.0)
    for length in (1, 3):
        ids = int64s([[1, 2, 3, 1, 2], [4, 4, 4, 0, 4]])
        yield row("NGramRepeatBlock", str(length), ids, floats(2, 6), ngram_size=length)
    yield row("MurmurHash3", "int32", int32s([[3, -4]]), seed=7)
    yield row("MurmurHash3", "float64", floats(3).astype(np.float64), positive=0)
    yield row("MurmurHash3", "strings", np.array(["", "a", "four", "größer"], object))


def rows() -> Iterator[Row]:
    for part in (_products, _norms, _tensors):
        yield from part()
