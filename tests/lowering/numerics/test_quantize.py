"""Quantised ops against onnxruntime. Each test puts several nodes into one model."""

import numpy as np
import onnx
import pytest
from lowering.support import check, floats
from onnx import helper, numpy_helper

from harness.lowering import InvalidModel, lower_onnx

MICROSOFT = "com.microsoft"


class Graph:
    """Arrays become constants, and those given to `feed` become inputs whose first size is open."""

    def __init__(self):
        self.nodes, self.constants, self.fed = [], [], {}

    def feed(self, array):
        name = f"x{len(self.fed)}"
        self.fed[name] = array
        return name

    def add(self, op, *inputs, results=1, **attributes):
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        outputs = [f"y{len(self.nodes)}_{i}" for i in range(results)]
        self.nodes.append(helper.make_node(op, names, outputs, **attributes))

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def model(self):
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [name, *x.shape[1:]]
            )
            for name, x in self.fed.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for node in self.nodes for name in node.output]
        graph = helper.make_graph(self.nodes, "graph", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def check(self):
        check(self.model(), list(self.fed.values()))


def codes(*shape, dtype=np.uint8, seed=0):
    """Seven bits, since onnxruntime's x86 kernels saturate on a pair of larger uint8 by int8 products."""
    low = 0 if dtype == np.uint8 else -64
    return np.random.default_rng([seed, *shape]).integers(low, low + 128, shape).astype(dtype)


def scales(*shape):
    return (0.01 + np.abs(floats(*shape, seed=1)) / 50).astype(np.float32)


def linear(scale, zero):
    return np.float32(scale), np.uint8(zero)


def test_quantize_and_dequantize():
    graph = Graph()
    x, q = graph.feed(floats(3, 7) * 3), graph.feed(codes(3, 7, dtype=np.int8))
    ties = graph.feed(np.array([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.inf, -np.inf], np.float32))
    graph.add("QuantizeLinear", ties, np.float32(1), np.int8(3))
    graph.add("QuantizeLinear", x, scales(3), codes(3), axis=-2, domain=MICROSOFT)
    graph.add("QuantizeLinear", x, scales(3, 2), codes(3, 2), block_size=4)
    graph.add("DequantizeLinear", q, scales(2, 7), codes(2, 7, dtype=np.int8), axis=0, block_size=2)
    graph.add("DynamicQuantizeLinear", x, results=3)
    graph.add("DynamicQuantizeLinear", np.zeros(3, np.float32), results=3)
    graph.check()


def test_products():
    graph = Graph()
    a, x, b = graph.feed(codes(3, 8)), graph.feed(floats(2, 3, 8)), codes(8, 5, dtype=np.int8)
    zeros, bias = codes(5, dtype=np.int8) // 8, codes(5).astype(np.int32) * 9
    graph.add("QLinearMatMul", a, *linear(0.02, 61), b, scales(5), zeros, *linear(0.11, 120))
    graph.add("DynamicQuantizeMatMul", x, b, scales(5), zeros, floats(5), domain=MICROSOFT)
    gemm = (a, *linear(0.02, 61), b.T.copy(), scales(5), zeros, bias, *linear(0.11, 120))
    graph.add("QGemm", *gemm, alpha=0.7, transB=1, domain=MICROSOFT)
    graph.check()


def test_convolution():
    graph = Graph()
    x, w, bias = graph.feed(codes(1, 5, 4, 4)), codes(6, 2, 2, 3), codes(6).astype(np.int32) * 9
    operands = (x, *linear(0.02, 61), w, scales(6), np.full(6, 60, np.uint8), *linear(0.11, 120), bias)
    graph.add("QLinearConv", *operands, group=2, pads=[1, 0, 0, 2], channels_last=1, domain=MICROSOFT)
    graph.check()


def test_weights_of_a_few_bits():
    graph, ms = Graph(), {"domain": MICROSOFT, "block_size": 16}
    x, rows = graph.feed(floats(2, 40)), graph.feed(np.array([[3, -1], [0, 1]]))
    packed = {bits: codes(5, 3, 2 * bits) * 2 + codes(5, 3, 2 * bits, seed=1) % 2 for bits in (4, 8)}
    graph.add("MatMulNBits", x, packed[4], scales(15), codes(10) * 2, "", floats(5), K=40, N=5, **ms)
    graph.add("MatMulNBits", x, packed[8], scales(5, 3), K=40, N=5, bits=8, **ms)
    graph.add("GatherBlockQuantized", packed[4].reshape(5, 24), rows, scales(5, 3), codes(5, 2) * 2, **ms)
    for kind in (0, 1):
        weights = packed[8].ravel()[:100]
        graph.add("MatMulBnb4", x, weights, scales(13) * 50, K=40, N=5, quant_type=kind, **ms)
    nibbles = (codes(20, 4, dtype=np.int8) // 8).astype(
        helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)
    )
    graph.add("GatherBlockQuantized", nibbles, rows, scales(2, 4), gather_axis=1, quantize_axis=0, **ms)
    graph.check()


def test_ops_on_codes():
    graph, ms = Graph(), {"domain": MICROSOFT}
    x, y = (graph.feed(codes(2, 3, 4)), *linear(0.0413, 60)), (codes(2, 3, 4, seed=1), *linear(0.0171, 9))
    result = linear(0.0297, 100)
    graph.add("QLinearAdd", *x, *y, *result, **ms)
    graph.add("QLinearMul", *x, *y, *result, **ms)
    graph.add("QLinearWhere", floats(2, 3, 4) > 0, *x, *y, *result, **ms)
    graph.add("QLinearConcat", *result, *x, *y, axis=-1, **ms)
    graph.add("QLinearSigmoid", *x, *linear(1 / 256, 0), **ms)
    graph.add("QLinearLeakyRelu", *x, *result, alpha=0.2, **ms)
    graph.add("QLinearSoftmax", *x, *linear(1 / 256, 0), axis=1, opset=11, **ms)
    graph.add("QLinearGlobalAveragePool", *x, *result, channels_last=1, **ms)
    graph.add("QLinearAveragePool", *x, *result, kernel_shape=[3], pads=[1, 0], **ms)
    graph.check()


def test_transformer_ops():
    graph = Graph()
    x, weight = graph.feed(codes(2, 3, 8)), codes(8, 24, dtype=np.int8)
    operands = (
        floats(24),
        np.float32(0.02),
        scales(24),
        np.array([3, 2], np.int32),
        np.uint8(60),
        np.zeros(24, np.int8),
    )
    graph.add("QAttention", x, weight, *operands, num_heads=2, domain=MICROSOFT)
    ids, tables = (
        graph.feed(np.array([[1, 4, 0]], np.int32)),
        (codes(5, 8), codes(3, 8), "", codes(8), codes(8, seed=1)),
    )
    parameters = [item if index % 5 != 2 else "" for index, item in enumerate([*scales(5), *codes(5)])]
    graph.add("QEmbedLayerNormalization", ids, "", *tables, "", *parameters, results=2, domain=MICROSOFT)
    graph.check()


def test_scales_that_do_not_fit_their_blocks():
    graph = Graph()
    graph.add("QuantizeLinear", graph.feed(floats(3, 7)), scales(3, 3), block_size=4)
    with pytest.raises(InvalidModel, match="for each block of 4"):
        lower_onnx(graph.model())
