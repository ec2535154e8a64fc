"""The command, with real workers and real compiles."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from triage_stand_in import StandIn, chain, parse, run_triage, stops

from harness.cli import main
from harness.core.results import read_run
from harness.report.reduced import read_reduced

REGRESSIONS = Path(__file__).parents[2] / "suites" / "onnx_regressions"
posix = pytest.mark.skipif(os.name != "posix", reason="uses a shell script")


def harness(*words):
    return main([str(word) for word in words])


def record_in(folder):
    return json.loads((folder / "triage.json").read_text())


def saved(model, path):
    onnx.save(model, path)
    return path


def shell(commands, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        commands, shell=True, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )


@posix
def test_wrong_numbers_from_the_upstream_importer(tmp_path):
    model = parse("""(float[1,9,1,2] x) => (float[1,1,3,6] y) {
        a = Neg(x) y = DepthToSpace<blocksize=3, mode="CRD">(a) }""")
    out = tmp_path / "it's here"
    words = ("-c", "upstream-cpu", "--out", out, "--blame-on", "native-cpu")
    assert harness("triage", saved(model, tmp_path / "m.onnx"), *words) == 0
    record = record_in(out)
    assert (record["ops"], record["outcome"], record["stage"]) == (["DepthToSpace"], "mismatch", "compare")
    assert (record["blame"]["cause"], record["blame"]["evidence"]["native-cpu"]) == ("importer", "pass")

    issue = (out / "issue.md").read_text()
    assert "iree-base-compiler" in issue and "[DepthToSpace]" in issue and str(tmp_path) not in issue
    assert "[FAILED] result[0]" in shell("sh repro.sh", out).stdout
    inline = re.search("iree-run-module .*", issue)[0]
    assert "@" not in inline
    assert "[FAILED] result[0]" in shell(inline, out).stdout


@posix
def test_a_crash_and_every_compile_is_counted(tmp_path):
    compiler = tmp_path / "compiler"
    compiler.write_text(
        f"#!/bin/sh\n[ $1 = --version ] && exit\necho >> '{tmp_path}/calls'\n"
        'for word; do case "$word" in *.mlir) grep -q onnx.Sin "$word" && kill -SEGV $$;; esac; done\n'
        "echo 'error: not today' >&2; exit 1\n"
    )
    compiler.chmod(0o755)
    (tmp_path / "mine.toml").write_text('[configs.mine]\nextends = "upstream-cpu"\ncompiler = "./compiler"\n')
    model = saved(chain(40, {27: "{y} = Sin({x})"}), tmp_path / "m.onnx")
    assert (
        harness("triage", model, "-c", tmp_path / "mine.toml", "--out", tmp_path, "--blame-on", "none") == 0
    )
    record = record_in(tmp_path)
    assert (record["ops"], record["outcome"], record["signature"]) == (["Sin"], "crash", "SIGSEGV")
    assert record["checks"] == len((tmp_path / "calls").read_text())
    assert [failure["signature"] for failure in record["other_failures"]] == ["not today"]


def test_torch_onnx_mlir(tmp_path):
    source = REGRESSIONS / "mlir" / "loop_scan_output_runtime_trip_count.mlir"
    assert harness("triage", source, "-c", "upstream-cpu", "--out", tmp_path, "--blame-on", "none") == 0
    assert record_in(tmp_path)["ops"] == ["Loop"]
    assert "onnx.Loop" in (tmp_path / "repro.mlir").read_text()


def test_a_run_gets_one_reduction_for_each_cause(tmp_path):
    (tmp_path / "models").mkdir()
    for name, op in (("a", "Gate"), ("b", "Gate"), ("c", "Fuse")):
        saved(chain(9, {4: f"{{y}} = local.{op}({{x}})"}, shape="n,6"), tmp_path / "models" / f"{name}.onnx")
    run = tmp_path / "run"
    assert harness("run", tmp_path / "models", "-c", "native-cpu", "--dim", "n=3", "-n", 1, "--out", run) == 1
    assert harness("triage", run, "--blame-on", "none") == 0
    reduced = read_reduced(read_run(run))
    assert [each.ops for each in reduced] == [["local.Gate"], ["local.Fuse"]]
    assert "triage/1" in (run / "index.html").read_text()
    fed = onnx.load_tensor(reduced[0].folder / "case" / "test_data_set_0" / "input_0.pb")
    assert list(fed.dims) == [3, 6]


def test_a_model_that_passes_exits_with_1(tmp_path, capsys):
    model = saved(parse("(float[2] x) => (float[2] y) { y = Neg(x) }"), tmp_path / "m.onnx")
    assert harness("triage", model, "-c", "native-vmvx", "--out", tmp_path, "--budget", 1) == 1
    assert "passes on native-vmvx" in capsys.readouterr().out


def test_bad_usage_costs_no_file(tmp_path, capsys):
    model = tmp_path / "case" / "model.onnx"
    model.parent.mkdir()
    model.write_bytes(b"not a model")
    (tmp_path / "other.onnx").write_bytes(b"")
    for words, message in (
        ((model, "--out", tmp_path), "replaced by its own triage"),
        ((tmp_path / "other.onnx", "--out", tmp_path), "is in the way"),
        ((tmp_path, "--out", tmp_path / "out"), "holds 2 cases"),
        ((model, "--out", tmp_path / "out"), "not an ONNX model"),
    ):
        assert harness("triage", *words) == 2
        assert message in capsys.readouterr().err
    assert model.read_bytes() == b"not a model"


def test_names_stay_text_in_the_issue(tmp_path):
    model = parse("(float[2] x) => (float[2] y) { y = Sin(x) }")
    model.graph.node[0].name = "```\n# heading \x1b[31m"
    run_triage(
        tmp_path, model, StandIn(stops("Sin", signature="<b>@all", message="{}")), [np.ones(2, np.float32)]
    )
    issue = (tmp_path / "issue.md").read_text()
    assert "````text\n```\n# heading \\x1b[31m\n````" in issue
    assert "<b>" not in issue
