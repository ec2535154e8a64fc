"""Calling a compiled module through an `iree-run-module`, such as another release's or a local build's."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from harness.backends.iree.compiler import signal_behind
from harness.core.dtypes import DTYPES
from harness.core.failure import Failure, death
from harness.formats.mlir.convention import Scalar
from harness.formats.mlir.iree_runtime import runtime_failure

_RESULT = re.compile(r"^result\[\d+\]: (hal\.buffer_view\n)?((?:\d+x)*)(\w*)=?", re.MULTILINE)
_COMPLEX = {"cf64": "complex<f32>", "cf128": "complex<f64>"}


def call(command: Sequence[str], folder: Path) -> list[np.ndarray]:
    """Runs `iree-run-module` and returns its results: once to learn their types, once to get their bytes."""
    results = _RESULT.findall(run([*command, "--output_max_element_count=0"]).stdout)
    files = [folder / f"output_{number}.bin" for number in range(len(results))]
    dtypes = [DTYPES.get(_COMPLEX.get(element, element)) for _, _, element in results]
    if any(dtype is None for dtype in dtypes):
        raise Failure("result is no readable tensor", f"cannot read the results of {command[0]} as tensors")
    run([*command, *(f"--output=@{file}" for file in files)])
    arrays = []
    for file, dtype, (is_tensor, shape, _) in zip(files, dtypes, results, strict=True):
        array = np.frombuffer(bytearray(file.read_bytes()), dtype).reshape(
            [int(n) for n in shape.split("x") if n]
        )
        arrays.append(array if is_tensor else array.view(Scalar))
    return arrays


def run(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    """Runs a command, and raises Failure if it crashes or exits with an error."""
    # As in a worker, glibc fills new memory with a pattern, so that reading it unwritten shows.
    environment = os.environ | {"MALLOC_PERTURB_": "165"}
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
    )
    if fatal_signal := signal_behind(done.returncode):
        raise death(-fatal_signal, done.stderr)
    if done.returncode:
        raise runtime_failure(done.stderr or f"exit status {done.returncode}")
    return done
