"""How long each form of a convolution runs on IREE's generic CPU, as a multiple of the one that we choose.

Times are CPU seconds on one thread, the best of three. Every form is checked against the chosen one.

python benchmarks/convolution_forms.py
"""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np
from iree import compiler, runtime

from harness.lowering import Profile
from harness.lowering.core import convolution, sliding
from harness.lowering.core.builder import Builder
from harness.lowering.core.creation import constant
from harness.lowering.core.dtypes import float32
from harness.lowering.lowered import Entry
from harness.lowering.signature import Signature, TensorSlot

REPEATS = 3


@dataclass(frozen=True)
class Layer:
    channels: int
    width: int
    filters: int
    size: int
    stride: int = 1
    groups: int = 1
    dynamic: bool = False

    def forms(self) -> list[convolution.Form]:
        dense = [convolution._channels_first, convolution._channels_last]
        return [*(dense if self.groups == 1 else [convolution._depthwise]), convolution._by_columns]


LAYERS = {
    "3x3, 56 wide": Layer(64, 56, 64, 3),
    "3x3, 7 wide": Layer(256, 7, 256, 3),
    "3x3, dynamic": Layer(64, 56, 64, 3, dynamic=True),
    "7x7, stride 2": Layer(3, 224, 64, 7, stride=2),
    "1x1": Layer(128, 28, 128, 1),
    "depthwise 3x3": Layer(96, 56, 96, 3, groups=96),
}


def lowered(layer: Layer, form: convolution.Form) -> tuple[str, bool]:
    """The layer in this form as MLIR, and whether that is the form which the lowering chooses."""
    weights = np.random.default_rng(0).normal(
        size=(layer.filters, layer.channels // layer.groups, *[layer.size] * 2)
    )
    window = sliding.window_of([layer.size] * 2, [layer.stride] * 2, before=[layer.size // 2] * 2)
    with Builder(Profile()).active() as builder:
        entry, width = Entry(builder), None if layer.dynamic else layer.width
        x, w = entry.argument([1, layer.channels, width, width], float32), constant(weights, float32)
        shape = (1, layer.filters, *sliding.counts(window, x.shape[2:]))
        chosen = form is convolution._fastest_form(w, window, layer.groups, shape)
        slots = (TensorSlot(float32),)
        return entry.finish([form(x, w, window, shape)], Signature(slots, slots)).text(), chosen


def timed(text: str, image: np.ndarray) -> tuple[float, np.ndarray]:
    flags = ["--iree-llvmcpu-target-cpu=generic"]
    binary = compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=flags)
    main = runtime.load_vm_flatbuffer(binary, driver="local-sync").main
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        result = main(image)
        times.append(time.process_time() - start)
    return min(times), np.array(result.to_host())


def main() -> None:
    for name, layer in LAYERS.items():
        image = np.random.default_rng(1).random((1, layer.channels, layer.width, layer.width), np.float32)
        runs = {}
        for form in layer.forms():
            text, chosen = lowered(layer, form)
            runs[form.__name__.strip("_")] = (chosen, *timed(text, image))
        [(base, expected)] = [(seconds, result) for chosen, seconds, result in runs.values() if chosen]
        cells = []
        for form_name, (chosen, seconds, result) in runs.items():
            np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-3)
            cells.append(f"{form_name} {'(chosen)' if chosen else f'{seconds / base:.1f}x'}")
        print(f"{name:15} {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
