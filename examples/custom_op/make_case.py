"""Writes a case folder that uses com.acme.FusedGate. No reference knows the op, so its output is stored."""

import sys
from pathlib import Path

import numpy as np
import onnx

MODEL = """
<ir_version: 10, opset_import: ["": 21, "com.acme": 1]>
gated (float[N,8] x, float[8] gate) => (float[N,8] y) { y = com.acme.FusedGate <scale = 2.0> (x, gate) }
"""

data = Path(sys.argv[1], "test_data_set_0")
data.mkdir(parents=True, exist_ok=True)
onnx.save(onnx.parser.parse_model(MODEL), data.parent / "model.onnx")
rng = np.random.default_rng(0)
x, gate = rng.standard_normal((3, 8), np.float32), rng.standard_normal(8, np.float32)
for name, array in {"input_0": x, "input_1": gate, "output_0": x / (1 + np.exp(-2 * gate))}.items():
    onnx.save_tensor(onnx.numpy_helper.from_array(array), data / f"{name}.pb")
