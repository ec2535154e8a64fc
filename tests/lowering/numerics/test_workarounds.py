"""Each named workaround gives the right numbers, and without it the compiler's fault shows.

When a `test_fault` fails after an upgrade of IREE, the fault is mended there and the workaround can go.
"""

import functools
import math
import os
import platform
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from lowering.numerics.accuracy import errors
from lowering.support import run_core

from harness.lowering import Profile
from harness.lowering.core import functions
from harness.lowering.core.dtypes import bfloat16, float16, float32, float64, int32
from harness.lowering.core.elementwise import is_nan, remainder
from harness.lowering.core.floats import is_whole
from harness.lowering.profile import WORKAROUNDS

ROOT = Path(__file__).parents[3]
X86 = ("x86_64", "AMD64")


@dataclass(frozen=True)
class Case:
    workaround: str
    function: Callable
    x: np.ndarray
    expected: object
    refusal: str = ""  # what the compiler says, where the fault is not a wrong number

    @property
    def backend(self):
        return "vmvx" if self.workaround.startswith("vmvx") else "llvm-cpu"

    def profile(self, *without):
        return Profile.named("vmvx" if self.backend == "vmvx" else "default", without)

    def holds(self, actual):
        if actual.dtype in (np.float32, np.float64):
            return errors(actual, np.atleast_1d(self.expected)).max() <= 4
        return np.array_equal(actual, np.atleast_1d(self.expected))


def f32(*values):
    return np.array(values, np.float32)


def f64(*values):
    return np.array(values, np.float64)


CASES = {
    "f16-subnormal": Case("f16-casts", lambda x: x.to(float16), f32(2**-20), np.float16(2**-20)),
    "bf16-round-trip": Case("bf16-casts", lambda x: x.to(bfloat16).to(float32), f32(1.001, 257), [1, 256]),
    "f64-tanh": Case("f64-math", functions.tanh, f64(0.5), math.tanh(0.5), "undefined symbol: tanh"),
    "f64-erf": Case("f64-math", functions.erf, f64(0.5), math.erf(0.5), "math.erf"),
    "f64-tiny-log1p": Case("f64-near-zero", functions.log1p, f64(1e-20), 1e-20),
    "f64-fmod": Case("f64-remainder", lambda x: remainder(x, 7), f64(1e22), 4, "undefined symbol: fmod"),
    "large-sin": Case("trigonometry", functions.sin, f32(1e10), math.sin(1e10)),
    "atan2-of-zeros": Case("arc-tangent", lambda x: functions.atan2(x, x), f32(0), 0),
    "negative-asinh": Case("hyperbolics", functions.asinh, f32(-1e4), math.asinh(-1e4)),
    "negative-base": Case("power", lambda x: functions.power(x, x + 5), f32(-2), -8),
    "is-whole": Case(
        "whole-numbers",
        lambda x: (functions.floor(x) == x) ^ (functions.ceil(x + 1) != x + 1),
        f32(2, 2.5, -math.inf, math.nan, 1e-20),
        [True, True, True, True, False],
        "undefined symbol: trunc",
    ),
    "is-even": Case(
        "whole-numbers",
        lambda x: is_whole(x.to(float32) / 2),
        np.array([4, -3, 0]),
        [True, False, True],
        "undefined symbol: trunc",
    ),
    "vmvx-fmod": Case("vmvx-math", lambda x: remainder(x, 4), f32(7), 3),
    "vmvx-asin": Case("vmvx-math", functions.asin, f32(0.5), math.pi / 6, "math.asin"),
    "vmvx-is-nan": Case("vmvx-nan", is_nan, f32(math.nan, math.inf, -0.0), [True, False, False]),
    "vmvx-not-nan": Case(
        "vmvx-nan", lambda x: ~is_nan(x), f64(math.nan, -math.nan, -math.inf, 1), [False, False, True, True]
    ),
    "vmvx-truncation": Case("vmvx-casts", lambda x: x.to(int32), f32(3.7, -2.5), [3, -2]),
    "vmvx-from-f64": Case(
        "vmvx-casts",
        lambda x: x.to(int32).to(float64) + x.to(float32).to(float64),
        f64(-3.7, 0.1, 2**24 + 1),
        [float(np.float32(-3.7)) - 3, float(np.float32(0.1)), 2**25 + 1],
        "failed to legalize",
    ),
    "vmvx-uint8": Case("vmvx-small-integers", lambda x: (x >> 1) + x / 100, np.array([255], np.uint8), 129),
}


@functools.cache
def mended(backend):
    cases = {name: case for name, case in CASES.items() if case.backend == backend}
    outputs = run_core(
        lambda *inputs: [case.function(x) for case, x in zip(cases.values(), inputs, strict=True)],
        *(case.x for case in cases.values()),
        profile=next(iter(cases.values())).profile(),
        backend=backend,
    )
    return dict(zip(cases, outputs, strict=True))


@pytest.mark.parametrize("name", CASES)
def test_mended(name):
    actual = mended(CASES[name].backend)[name]
    assert CASES[name].holds(actual), actual


@pytest.mark.parametrize("name", CASES)
def test_fault(name, capfd):
    case = CASES[name]
    options = {"profile": case.profile(case.workaround), "backend": case.backend}
    if case.refusal:
        with pytest.raises(RuntimeError, match="cannot compile"):
            run_core(lambda x: [case.function(x)], case.x, **options)
        assert case.refusal in capfd.readouterr().err
    elif case.workaround != "f16-casts" or platform.machine() in X86:
        [actual] = run_core(lambda x: [case.function(x)], case.x, **options)
        assert not case.holds(actual), actual
    else:
        pytest.skip("this processor converts f16 itself")


DIVISION = """
import numpy as np
from harness.lowering import Profile
from lowering.support import run_core

x = np.array([2, 0, 4], np.uint32)
for without in ([], ["safe-divisor"]):
    profile = Profile.named("default", without)
    print(run_core(lambda x: [(x + 7) / x], x, dynamic=True, profile=profile)[0].tolist(), flush=True)
"""


@pytest.mark.skipif(platform.machine() not in X86, reason="only x86 traps on a division by zero")
def test_division_traps(tmp_path):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    child = subprocess.run(
        [sys.executable, "-c", DIVISION], capture_output=True, text=True, cwd=tmp_path, env=environment
    )
    assert (child.stdout, child.returncode) == ("[4, 7, 2]\n", -signal.SIGFPE), child.stderr


def test_every_workaround_is_documented():
    text = (ROOT / "docs" / "internals" / "workarounds.md").read_text()
    assert [name for name in WORKAROUNDS if f"| `{name}` |" not in text] == []
    assert [name for name in CASES if f"`{name}`" not in text] == []
