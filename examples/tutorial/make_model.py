"""Writes the model of docs/tutorial.md: a small network that makes an image twice as large."""

import sys

import numpy as np
import onnx

MODEL = """
<ir_version: 8, opset_import: ["": 17]>
upscaler (float[1,3,8,8] image) => (float[1,3,16,16] larger) {
    a = Conv <pads = [1, 1, 1, 1]> (image, first)
    b = Relu(a)
    c = Conv <pads = [1, 1, 1, 1]> (b, second)
    d = Tanh(c)
    e = Add(b, d)
    f = Conv <pads = [1, 1, 1, 1]> (e, third)
    g = DepthToSpace <blocksize = 2, mode = "CRD"> (f)
    larger = Sigmoid(g)
}
"""

model = onnx.parser.parse_model(MODEL)
rng = np.random.default_rng(0)
for name, channels in {"first": (8, 3), "second": (8, 8), "third": (12, 8)}.items():
    weights = rng.standard_normal((*channels, 3, 3), np.float32) / 8
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
onnx.save(model, sys.argv[1])
