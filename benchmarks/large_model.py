"""Peak memory over size, for a generated ONNX model with more external data than a protobuf can hold.

python benchmarks/large_model.py [--layers 33] [--width 4096] [--config native-cpu]

It needs twice the model's size on disk, and exits 1 unless the model passes in under 1.5 times
its size in memory.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from harness.cases import discover
from harness.runner import Pool, Settings
from harness.runner.settings import GIB, total_memory

MOST_RATIO = 1.5


def write_model(folder: Path, layers: int, width: int) -> int:
    """Layers of MatMul and Tanh. Gives the size of the weights, which are written one at a time."""
    # Each layer is another window on one draw: all differ, so the compiler cannot share them.
    draw = np.random.default_rng(0).standard_normal(width * width + layers, np.float32) / np.float32(
        width**0.5
    )
    nodes, weights = [], []
    with (folder / "weights.bin").open("wb") as file:
        for layer in range(layers):
            values = draw[layer : layer + width * width]
            weight = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=[width, width])
            weight.data_location = TensorProto.EXTERNAL
            for key, value in (
                ("location", "weights.bin"),
                ("offset", file.tell()),
                ("length", values.nbytes),
            ):
                weight.external_data.add(key=key, value=str(value))
            file.write(values.data)
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [f"x{layer}", weight.name], [f"y{layer}"]))
            nodes.append(helper.make_node("Tanh", [f"y{layer}"], [f"x{layer + 1}"]))
        size = file.tell()
    first, last = (helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, [1, width]) for i in (0, layers))
    graph = helper.make_graph(nodes, "large", [first], [last], weights)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    onnx.save(model, folder / "large.onnx")
    return size


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=33)
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--config", default="native-cpu")
    args = parser.parse_args()
    settings = Settings(timeout=1800, memory_limit=total_memory() * 3 // 4, cache=False, confirm=False)
    with tempfile.TemporaryDirectory() as folder, Pool(settings) as pool:
        size = write_model(Path(folder), args.layers, args.width)
        [selection] = discover([str(Path(folder, "large.onnx"))])
        result = pool.run(selection.cases[0], args.config)
    print(f"{result.outcome} at {result.stage}, largest error {result.max_error} {result.message}")
    if result.peak_memory is None:
        return 1
    ratio = result.peak_memory / size
    print(f"model {size / GIB:.2f} GiB, peak memory {result.peak_memory / GIB:.2f} GiB, ratio {ratio:.2f}")
    return int(result.outcome != "pass" or ratio >= MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
