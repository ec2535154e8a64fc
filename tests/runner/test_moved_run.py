"""Each failure's command shows that failure after the run has moved, and the user's files are gone."""

import os
import shlex
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_samples import NEG, model
from troubled_cases import COMPILER_CRASH, LATE_FAILURE, Disputed

from harness.backends.iree.builds import installed_program
from harness.cli import main
from harness.core.case import DataSet
from harness.core.results import Cause, read_run
from harness.formats.onnx.folders import write_case_folder
from harness.runner import Pool, Settings

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the commands go through sh")

X = np.float32([1e-5, 2e-5])
Z, EIGHT = np.complex64([1 + 2j, 3]), np.array([1, 2], ml_dtypes.float8_e4m3fn)
COPY = "({0}[2] x) => ({0}[2] y) {{ y = Identity(x) }}"
STORED = {
    # Far inside `iree-run-module`'s own threshold, and beside an output that is right.
    "tiny": ("(float[2] x) => (float[2] y, float[2] z) { y = Exp(x) z = Neg(x) }", [X], [np.exp(X), -2 * X]),
    "shape": (COPY.format("float"), [X], [X[:1]]),
    "complex": (COPY.format("complex64"), [Z], [Z.conj()]),
    "float8": (COPY.format("float8e4m3fn"), [EIGHT], [EIGHT[::-1]]),
    "sequence": ("(float[2] x) => (seq(float) y) { y = SequenceConstruct(x) }", [X], [[-X]]),
    "assertion": ("(float[N] x, int64[1] s) => (float[K] y) { y = Reshape(x, s) }", [X, np.int64([3])], [X]),
}
EXPECTED = {
    "cut": ("error", "load"),
    "unknown": ("unsupported", "import"),
    "outside": ("error", "reference"),
    "late": ("error", "compile"),
    "divides": ("crash", "compile"),
    "assertion": ("error", "run"),
    **dict.fromkeys(("tiny", "shape", "complex", "float8", "sequence"), ("mismatch", "compare")),
}
STOCK_SAYS = {
    "late": "math.ipowi",
    "divides": "Stack dump",
    "assertion": "FAILED_PRECONDITION",
    "tiny": "[FAILED] result[1]: element at index 0",
    "shape": "[FAILED] result[0]: metadata is 2xf32",
    "complex": "[FAILED] result[0]: element at index 0",
    "float8": "[FAILED] result[0]: element at index 0",
}
GREEDY = """#!/bin/sh
for word; do case "$word" in *.mlir) source="$word";; esac; done
[ -n "$source" ] && grep -q hang "$source" && exec sleep 600
[ -n "$source" ] && exec awk 'BEGIN { x = "x"; while (n++ < 29) x = x x; system("sleep 600") }'
"""


@pytest.fixture
def run_and_move(tmp_path, monkeypatch):
    (tmp_path / "project/mine").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    tools = (
        Path(find_spec("iree._runtime_libs").submodule_search_locations[0]),
        Path(installed_program()).parent,
    )
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, tools), os.environ["PATH"]]))

    def run_and_move(*words):
        assert main(["run", "mine", "-n", "1", *words]) == 1
        moved = Path("reports/latest").rename(tmp_path / "sent on")
        monkeypatch.chdir(moved)
        shutil.rmtree(tmp_path / "project")
        return {result.case.removeprefix("mine/"): result for result in read_run(moved).results}

    return run_and_move


def check_harness_command(result):
    words, before = shlex.split(result.reproduce), Path("results.jsonl").read_bytes()
    assert words[0] == "harness"
    assert main([*words[1:], "-n", "1"]) == 1
    [again] = read_run("reports/rerun").results
    assert (Cause.of(again), again.config) == (Cause.of(result), result.config)
    assert Path("results.jsonl").read_bytes() == before


def test_every_kind_of_failure(run_and_move, tmp_path):
    mine = Path("mine")
    (mine / "suite.toml").write_text('default_configs = ["own"]')
    Path("own.toml").write_text('[configs.own]\nextends = "native-cpu"\nflags = ["@flags.rsp"]')
    Path("flags.rsp").write_text("--iree-opt-const-eval=false")
    for name, (graph, inputs, expected) in STORED.items():
        write_case_folder(mine / name, model(graph, opset=21), [DataSet(inputs, expected)])
    (mine / "sequence/password.json").write_text("no part of the case")
    (mine / "cut.onnx").write_bytes(model(NEG).SerializeToString()[:20])
    onnx.save(
        model("(float[N] x) => (float[N] y) { y = acme.Gate(x) }", domains=', "acme": 1'), "mine/unknown.onnx"
    )
    onnx.save(model("(float[2] x) => (float y) <int64 i = {7}> { y = Gather(x, i) }"), "mine/outside.onnx")
    (mine / "late.mlir").write_text(LATE_FAILURE)
    (mine / "divides.mlir").write_text(COMPILER_CRASH)

    results = run_and_move("--configs", "own.toml")
    assert {name: (result.outcome, result.stage) for name, result in results.items()} == EXPECTED
    assert "File " not in results["divides"].message
    assert not list(Path().rglob("password.json"))
    for name, result in results.items():
        assert str(tmp_path) not in result.reproduce
        if name in STOCK_SAYS:
            done = subprocess.run(result.reproduce, shell=True, capture_output=True, text=True)
            assert done.returncode != 0, name
            assert STOCK_SAYS[name] in done.stdout + done.stderr, name
        else:
            check_harness_command(result)

    # A report of runs that lie elsewhere takes along what their commands read.
    assert main(["report", ".", "--out", str(tmp_path / "site")]) == 0
    os.chdir(next((tmp_path / "site/linked-files").iterdir()))
    assert main([*shlex.split(results["cut"].reproduce)[1:], "-n", "1"]) == 1
    assert read_run("reports/rerun").results[0].signature == results["cut"].signature

    # The command is no check that always fails: it holds right outputs to be right.
    np.asarray(-X).tofile(Path(results["tiny"].artifacts, "expected_output_1.bin"))
    assert subprocess.run(results["tiny"].reproduce.splitlines()[-1], shell=True).returncode == 0


def test_failures_at_a_limit(run_and_move, tmp_path):
    (tmp_path / "greedy").write_text(GREEDY)
    (tmp_path / "greedy").chmod(0o755)
    Path("own.toml").write_text(f'[configs.own]\nextends = "upstream-cpu"\ncompiler = "{tmp_path}/greedy"')
    for name in ("hang", "bloat"):
        Path(f"mine/{name}.mlir").write_text(f"func.func @{name}() {{ return }}")
    results = run_and_move("-c", "own.toml", "--timeout", "6", "--memory-limit", "500M", "--batch", "1")
    assert {name: result.outcome for name, result in results.items()} == {
        "hang": "timeout",
        "bloat": "out-of-memory",
    }
    for result in results.values():
        check_harness_command(result)
        assert "greedy artifacts/" in Path(result.artifacts, "stock-commands.txt").read_text()


def test_references_that_disagree_get_a_command_that_asks_them(tmp_path):
    with Pool(Settings(out=tmp_path)) as pool:
        result = pool.run(Disputed(id="disputed"), "native-cpu")
    assert (result.stage, result.signature) == ("reference", "the references disagree: idle and numpy")
    assert result.reproduce.startswith("harness run disputed")
