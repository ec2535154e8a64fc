"""Whether the time of a compiled loop is linear in its number of steps, when it keeps an output of each.

Each model runs N steps and then 10 N. A ratio near 10 is linear, and copying the outputs at every step gives
up to 100. Run it from the repository's root: python benchmarks/loop_scaling.py
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness.lowering import lower_onnx

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from lowering.support import compile_lowered, floats, parse

STEPS, FACTOR, WIDTH = 2000, 10, 64  # narrow, or the time is that of the system handing out pages

LOOP = """g (int64 n, bool go, float[{width}] x) => (float[?] y, float[?,?] all) {{
    y, all = Loop(n, go, x) <body = b (int64 i, bool c, float[?] s) => (bool d, float[?] t, float[?] u) {{
        d = Identity(c)  t = Add(s, x)  u = Neg(t)
    }}>
}}"""
SCAN = """g (float[W] s, float[T,W] x) => (float[W] y, float[T,W] all) {
    y, all = Scan(s, x) <num_scan_inputs = 1,
        body = b (float[W] a, float[W] item) => (float[W] c, float[W] d) { c = Add(a, item)  d = Neg(c) }>
}"""
RNN = """g (float[T,B,1] x, float[1,4,1] w, float[1,4,4] r) => (float[T,1,B,4] all) {
    all = RNN <hidden_size = 4> (x, w, r)
}"""


def loop_inputs(steps: int) -> list[np.ndarray]:
    return [np.array(steps), np.array(True), floats(WIDTH)]


MODELS: dict[str, tuple[str, Callable[[int], list[np.ndarray]]]] = {
    "Loop, static width": (LOOP.format(width=WIDTH), loop_inputs),
    "Loop, open width": (LOOP.format(width="W"), loop_inputs),
    "Scan, open sizes": (SCAN, lambda steps: [floats(WIDTH), floats(steps, WIDTH)]),
    "RNN, open sizes": (RNN, lambda steps: [floats(steps, WIDTH // 4, 1), floats(1, 4, 1), floats(1, 4, 4)]),
}


def cpu_seconds(function: Callable[..., list[np.ndarray]], inputs: list[np.ndarray]) -> float:
    start = time.process_time()
    function(*inputs)
    return time.process_time() - start


def main() -> None:
    for name, (graph, inputs) in MODELS.items():
        function = compile_lowered(lower_onnx(parse(graph)))
        short, long = (
            min(cpu_seconds(function, inputs(n)) for _ in range(2)) for n in (STEPS, FACTOR * STEPS)
        )
        print(f"{name:<20} {STEPS} steps {short:.3f} s, {FACTOR} times as many {long / short:.1f} times that")


if __name__ == "__main__":
    main()
