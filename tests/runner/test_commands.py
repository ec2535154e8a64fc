"""`harness run` and pytest as a user starts them, with a compiler that dies in every way it can."""

import json
import os
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import psutil
import pytest
from onnx import parser, save

from harness.cli import main
from harness.core.results import read_run

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the compiler here is a shell script")

COMPILER = """#!/bin/sh
for word; do case "$word" in *.mlir) source="$word";; esac; done
grep -q segfault "$source" && kill -SEGV $$
grep -q abort "$source" && kill -ABRT $$
grep -q hang "$source" && touch "$(dirname "$0")/hanging" && exec sleep 600
grep -q bloat "$source" && exec "{python}" -c "import time; x = b'x' * 2**30; time.sleep(600)"
for word; do [ "$last" = -o ] && echo module > "$word"; last="$word"; done
"""
OUTCOMES = {
    "segfault": "crash",
    "abort": "crash",
    "hang": "timeout",
    "bloat": "out-of-memory",
    "fine": "compiled",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    def make(*names):
        for name in names:
            (tmp_path / "mine" / f"{name}.mlir").write_text(f"func.func @{name}() {{ return }}")
        return tmp_path

    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/suite.toml").write_text('default_configs = ["own"]')
    (tmp_path / "configs.toml").write_text('[configs.own]\nextends = "upstream-cpu"\ncompiler = "./compiler"')
    (tmp_path / "compiler").write_text(COMPILER.format(python=sys.executable))
    (tmp_path / "compiler").chmod(0o755)
    monkeypatch.setenv("HARNESS_CONFIGS", str(tmp_path / "configs.toml"))
    return make


def python(*words):
    return subprocess.run([sys.executable, "-m", *words], capture_output=True, text=True)


def outcomes(folder):
    return {result.case.removeprefix("mine/"): result.outcome for result in read_run(folder).results}


def test_run_survives_a_dying_compiler_and_then_accepts_the_listed_failures(project):
    folder = project(*OUTCOMES)
    limits = ["--timeout", "6", "--memory-limit", "500M", "-n", "1", "--batch", "1", "--out", "out"]
    assert main(["run", "mine", *limits]) == 1
    assert outcomes(folder / "out") == OUTCOMES
    assert {result.stage for result in read_run(folder / "out").results} == {"compile"}
    assert (folder / "out/index.html").is_file()
    assert main(["xfail", "update", "out"]) == 0
    assert main(["run", "mine", "-k", "fine or segfault", *limits]) == 0


def test_pytest_under_xdist_survives_a_crash_in_a_batch_and_reruns_the_last_failed(project):
    folder = project("abort", "fine", "segfault", "well")
    done = python("pytest", "mine", "-n", "2", "--harness-out=out", "--junitxml=junit.xml")
    assert done.returncode == 1, done.stdout
    expected = {"abort": "crash", "fine": "compiled", "segfault": "crash", "well": "compiled"}
    assert outcomes(folder / "out") == expected
    assert len((folder / "out/results.jsonl").read_text().splitlines()) == 4
    assert read_run(folder / "out").info.finished
    assert ElementTree.parse(folder / "junit.xml").find("testsuite").get("failures") == "2"

    assert main(["xfail", "update", "out"]) == 0
    (folder / "mine/abort.mlir").write_text("func.func @mended() { return }")
    again = python("pytest", "mine", "--lf", "--harness-out=out")
    assert outcomes(folder / "out") == {"abort": "compiled", "segfault": "crash"}
    assert again.returncode == 1
    assert "unexpected pass" in again.stdout


@pytest.mark.parametrize(
    ("command", "ending"),
    [
        ("harness run mine -n 1 --batch 1 --out out", "SIGINT"),
        ("harness run mine -n 1 --batch 1 --out out", "SIGKILL"),
        ("pytest mine --harness-batch=1 --harness-out=out", "SIGINT"),
    ],
)
def test_an_interrupted_run_keeps_its_results_and_leaves_no_process(project, monkeypatch, command, ending):
    folder = project("fine", "hang")
    # A shared cache remembers that "hang" takes long, and it would then run first.
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(folder / "cache"))
    run = subprocess.Popen([sys.executable, "-m", *command.split()], stderr=subprocess.PIPE, text=True)
    results = folder / "out/results.jsonl"
    while not ((folder / "hanging").exists() and results.stat().st_size):
        assert run.poll() is None, run.stderr.read()
        time.sleep(0.1)
    descendants = psutil.Process(run.pid).children(recursive=True)
    run.send_signal(getattr(signal, ending))
    errors = run.communicate(timeout=120)[1]
    assert run.returncode != 0
    assert "Traceback" not in errors
    assert descendants
    _, alive = psutil.wait_procs(descendants, timeout=30)
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    assert outcomes(folder / "out") == {"fine": "compiled"}
    assert not read_run(folder / "out").info.finished


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rnu mine", "did you mean 'run'"),
        ("run mine -c native-cpi", "did you mean 'native-cpu'"),
        ("run mine --no-cahce", "did you mean '--no-cache'"),
        ("run mine -k nothing", "matches none of the 1 cases"),
        ("run mine --rules absent.py", "no such rule file"),
        ("run absent.onnx", "no such suite, file or folder"),
    ],
)
def test_bad_usage_exits_2_and_writes_nothing(project, capsys, words, message):
    folder = project("fine")
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err
    assert not (folder / "reports").exists()


def test_help_imports_no_compiler():
    code = "import sys; from harness.cli import main, run; main(['--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"iree", "onnx", "torch", "jinja2", "numpy"} & set(loaded.split())


def test_lower_and_ops(project, capsys):
    folder = project()
    header = '<ir_version: 8, opset_import: ["" : 17, "acme" : 1]> g (float[2] x) => (float[2] y)'
    save(parser.parse_model(header + "{ y = Relu(x) }"), "relu.onnx")
    save(parser.parse_model(header + "{ h = Relu(x) y = acme.Gate(h) }"), "gate.onnx")
    assert main(["lower", "relu.onnx", "-o", "relu.mlir"]) == 0
    assert "func.func @main(" in (folder / "relu.mlir").read_text()
    assert main(["lower", "gate.onnx", "-o", "gate.mlir"]) == 1
    assert "acme.Gate" in capsys.readouterr().err
    assert not (folder / "gate.mlir").exists()
    assert main(["ops", "gate.onnx", "--json"]) == 1
    assert {use["op"]: use["how"] for use in json.loads(capsys.readouterr().out)} == {
        "Relu": "rule",
        "acme.Gate": "none",
    }
