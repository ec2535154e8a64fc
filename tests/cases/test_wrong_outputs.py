"""Stored outputs that are wrong in one small way, through the whole of `harness run`."""

import json
import subprocess
import sys

import numpy as np
from onnx_samples import model

from harness.core.case import DataSet
from harness.formats.onnx.folders import write_case_folder

GRAPH = "(float[1,4] x, int64[2] n) => (float[1,4] y, int64[2] m) { y = Neg(x) m = Neg(n) }"
X, N = np.float32([[1, 2, np.inf, 1e-9]]), np.int64([3, 2**60])
RIGHT = DataSet([X, N], [-X, -N])
TINY = np.float32([[1e-9, 2e-9, 3e-9, 4e-9]])
WRONG = {
    "nan": [DataSet([X, N], [np.where(X == 2, np.nan, -X), -N])],
    "infinity_sign": [DataSet([X, N], [np.where(np.isinf(X), X, -X), -N])],
    "broadcastable_shape": [DataSet([X, N], [-X[0], -N])],
    "dtype": [DataSet([X, N], [-X.astype(np.float64), -N])],
    "int64_off_by_one": [DataSet([X, N], [-X, -N + [0, 1]])],
    "second_output": [DataSet([X, N], [-X, N])],
    "second_data_set": [RIGHT, DataSet([2 * X, N], [-X, -N])],
    "tiny_values": [DataSet([TINY, N], [TINY, -N])],
}


def test_only_the_right_case_passes(workdir):
    for name, data_sets in {"right é": [RIGHT, RIGHT], **WRONG}.items():
        write_case_folder(workdir / "all" / name, model(GRAPH), data_sets)
    (workdir / "all" / "empty.onnx").touch()
    main = "import sys; from harness.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", main, "run", "all", "-c", "upstream-cpu", "-n", "1", "--out", "out"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    lines = (workdir / "out" / "results.jsonl").read_text(encoding="utf-8").splitlines()
    assert {r["case"]: (r["outcome"], r["stage"]) for r in map(json.loads, lines)} == {
        "all/right é": ("pass", "compare"),
        "all/empty": ("error", "load"),
        **{f"all/{name}": ("mismatch", "compare") for name in WRONG},
    }
