"""How lowering time and memory grow from 1,000 to 10,000 nodes, and what a large weight costs.

Each measurement has a process of its own. Time is CPU time; memory is the growth of the resident set.
"""

from __future__ import annotations

import argparse
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import psutil
from onnx.helper import make_node

from harness.lowering import lower_onnx

WIDTH = 64
LARGE = 8192  # a float32 matrix of this side is 256 MiB


def model_of(nodes: list[onnx.NodeProto], weight: np.ndarray) -> onnx.ModelProto:
    def info(name: str) -> onnx.ValueInfoProto:
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", len(weight)])

    initializers = [onnx.numpy_helper.from_array(weight, "w")]
    graph = onnx.helper.make_graph(nodes, "g", [info("x0")], [info(nodes[-1].output[0])], initializers)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 21)])


def residual_chain(count: int) -> onnx.ModelProto:
    nodes = []
    for i in range(count // 5):
        nodes += [
            make_node("MatMul", [f"x{i}", "w"], [f"a{i}"]),
            make_node("Softmax", [f"a{i}"], [f"b{i}"]),
            make_node("Shape", [f"x{i}"], [f"s{i}"]),
            make_node("Reshape", [f"b{i}", f"s{i}"], [f"c{i}"]),
            make_node("Add", [f"c{i}", f"x{i}"], [f"x{i + 1}"]),
        ]
    return model_of(nodes, np.eye(WIDTH, dtype=np.float32))


def measure(path: Path) -> tuple[float, int]:
    lower_onnx(residual_chain(5))  # imports the rules
    model, process = onnx.load(path, load_external_data=False), psutil.Process()
    before, start = process.memory_info().rss, time.process_time()
    lowered = lower_onnx(model, base_dir=path.parent)
    with open(os.devnull, "wb") as sink:
        lowered.write_bytecode(sink)
    return time.process_time() - start, process.memory_info().rss - before


def seconds_in(checkout: Path, path: Path) -> float:
    """A new process starts with this one's import path, and so finds that checkout's harness."""
    sys.path.insert(0, str(checkout.absolute()))
    try:
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            return pool.submit(measure, path).result()[0]
    finally:
        del sys.path[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--beside", type=Path, help="another checkout, to time in turn on 10,000 nodes")
    beside = parser.parse_args().beside
    weight = np.random.default_rng(0).random((LARGE, LARGE), np.float32)
    models = {
        "1,000 nodes": residual_chain(1_000),
        "10,000 nodes": residual_chain(10_000),
        "256 MiB weight": model_of([make_node("MatMul", ["x0", "w"], ["y"])], weight),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for number, (name, model) in enumerate(models.items()):
            path = Path(folder, f"{number}.onnx")
            onnx.save(model, path, save_as_external_data=True, location=f"{number}.bin")
            rows.append(pool.submit(measure, path).result())
            print(f"{name:>15}: {rows[-1][0]:6.2f} s {rows[-1][1] / 2**20:7.1f} MiB")
        if beside:
            here, large = Path(__file__).parents[1], Path(folder, "1.onnx")
            ratio = statistics.median(seconds_in(beside, large) / seconds_in(here, large) for _ in range(3))
            print(f"{ratio:.1f} times as fast as {beside}")
    (small_time, small_memory), (large_time, large_memory), (_, weight_memory) = rows
    print(f"10 times the nodes: {large_time / small_time:.1f} times the time, ", end="")
    print(f"{large_memory / small_memory:.1f} times the memory")
    print(f"memory over the size of the weight: {weight_memory / weight.nbytes:.2f}")


if __name__ == "__main__":
    main()
