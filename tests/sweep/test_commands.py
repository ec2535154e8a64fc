"""`harness sweep` with real processes that get killed: the command itself, and a Dask worker."""

import json
import os
import shlex
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import onnx
import psutil
import pytest
from onnx_samples import NEG, model
from troubled_cases import MlirCase

from harness.backends import get_config
from harness.cli import main
from harness.core.case import DataSet
from harness.core.errors import UsageError
from harness.core.results import read_run
from harness.formats.onnx.folders import write_case_folder
from harness.runner import Pool, Settings, Task, cluster, remote

X = np.arange(6, dtype=np.float32).reshape(2, 3)
# Each job's process loads the rule file. The one that finds `GATE` at 0 says so, and hangs.
GATE_RULES = """
import os, pathlib, time
if gate := os.environ.get("GATE"):
    left = int(pathlib.Path(gate).read_text())
    pathlib.Path(gate).write_text(str(left - 1))
    if left == 0:
        pathlib.Path(gate + ".reached").write_text(__file__)
        time.sleep(600)
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def python(*words, **environment):
        with (tmp_path / f"process-{len(started)}.log").open("w") as log:
            command, env = [sys.executable, "-m", *map(str, words)], os.environ | environment
            started.append(subprocess.Popen(command, env=env, cwd=tmp_path, stdout=log, stderr=log))
        return started[-1]

    yield python
    for process in started:
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
        process.wait()


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def zoo(suite, tmp_path):
    """`right` passes and has external data; `wrong` is a mismatch. They run in that order."""
    folder = suite(
        '[models.right]\npath = "right.onnx"\nmegabytes = 2\n[models.wrong]\npath = "wrong"\nmegabytes = 1'
    )
    proto = model("(float[512] x) => (float[512] y) { y = Add(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(512, dtype=np.float32), "w"))
    onnx.save(proto, folder / "right.onnx", save_as_external_data=True, location="weights")
    write_case_folder(folder / "wrong", model(NEG), [DataSet([X], [X])])
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/gate.py").write_text(GATE_RULES)
    return [str(folder), "-c", "native-cpu", "--rules", str(tmp_path / "rules/gate.py")]


def lines(out):
    return [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]


def outcomes(out):
    return sorted((line["case"], line["outcome"]) for line in lines(out))


def test_a_killed_sweep_resumes_and_triages(zoo, start, tmp_path, capsys, monkeypatch):
    out, gate = tmp_path / "out", tmp_path / "gate"
    words = ["sweep", *zoo, "-n", "1", "--out", str(out)]
    gate.write_text("1")
    sweep = start("harness", *words, GATE=str(gate))
    wait_for(gate.with_suffix(".reached").exists, sweep)
    sweep.kill()
    sweep.wait()
    [first] = lines(out)
    assert {"compile", "inference", "reference_inference"} <= first["timings"].keys() and first["peak_memory"]

    triaged = []  # reducing is slow, and has tests of its own
    monkeypatch.setattr("harness.cli.triage.main", lambda args: triaged.append(read_run(args.target)) or 0)
    assert main([*words, "--triage"]) == 1
    assert "Resuming: 1 of 2" in capsys.readouterr().err
    assert lines(out)[0] == first and read_run(out).info.finished
    assert outcomes(out) == [("zoo/right", "pass"), ("zoo/wrong", "mismatch")]
    assert all("right" in (out / f"models.{kind}").read_text() for kind in ("md", "csv", "junit.xml"))
    assert [len(run.results) for run in triaged] == [2]


def test_a_share_of_memory_is_enforced():
    task = Task(MlirCase(id="bloat", in_load="bloat"), get_config("upstream-cpu"), alone=True)
    with Pool(Settings(memory_limit=1 << 40, memory_budget=256 << 20, timeout=60)) as pool:
        [result] = pool.run_all([task])
    assert result.outcome == "out-of-memory" and "0.25 GiB" in result.message


def test_a_dask_worker_killed_mid_run_loses_and_doubles_nothing(zoo, start, tmp_path, capsys, monkeypatch):
    distributed = pytest.importorskip("distributed")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    file, gate, out = tmp_path / "scheduler.json", tmp_path / "gate", tmp_path / "the out"
    scheduler = start("dask", "scheduler", *local, "--port", 0, "--scheduler-file", file)
    wait_for(lambda: file.exists() and file.read_text().endswith("}"), scheduler)
    address = json.loads(file.read_text())["address"]
    gate.write_text("0")
    worker = ["dask", "worker", address, *local, "--nthreads", 1, "--no-nanny", "--memory-limit", "4G"]
    doomed = start(*worker, GATE=str(gate), HARNESS_CACHE_DIR=str(tmp_path / "cache-1"), TMPDIR=str(tmp_path))
    start(*worker, HARNESS_CACHE_DIR=str(tmp_path / "cache-2"), TMPDIR=str(tmp_path))
    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=300)
    words = ["sweep", *zoo, "--scheduler", address, "--out", str(out)]
    monkeypatch.setattr(Pool, "check_all", lambda *_: None)  # saves starting a local worker twice

    with monkeypatch.context() as patch:
        patch.setattr(remote, "toolchain", lambda own=remote.toolchain: own() | {"onnx": "0.1"})
        assert main(words) == 2
    assert f"onnx is {onnx.__version__} and not 0.1" in capsys.readouterr().err and not out.exists()

    def kill_when_busy():
        wait_for(lambda: reached.exists() and reached.read_text(), doomed)
        doomed.kill()

    reached = gate.with_suffix(".reached")
    threading.Thread(target=kill_when_busy, daemon=True).start()
    assert main(words) == 1
    assert "is gone" in capsys.readouterr().err
    # These workers could see our disk. That they read what they were sent shows that they need not.
    assert "harness-cluster-" in reached.read_text()
    assert outcomes(out) == [("zoo/right", "pass"), ("zoo/wrong", "mismatch")]
    [wrong] = [result for result in read_run(out).results if result.artifacts]
    source = out / wrong.artifacts / "module.mlir"
    assert "func.func @main" in source.read_text() and str(source.relative_to(out)) in shlex.split(
        wrong.reproduce
    )


def test_a_scheduler_that_does_not_answer_is_a_usage_error(monkeypatch, tmp_path):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as unused, pytest.raises(UsageError, match="cannot connect"):
        unused.bind(("127.0.0.1", 0))
        cluster.Cluster(f"127.0.0.1:{unused.getsockname()[1]}", Settings(out=tmp_path), print)
