"""What release 1efa127 wrote, and the names that its docs give, still work.

The folder beside this file is a project as that release left it at `/project`, less the report's files. Its
suite file ends in `.txt`, so that pytest does not collect it.
"""

import importlib
import json
import shutil
from pathlib import Path

import pytest

from harness.backends import get_config
from harness.cli import main
from harness.core.results import fault_of
from harness.results import read_run

NAMES = {
    "harness.backends": "get_config",
    "harness.backends.signatures": "without_ops",
    "harness.cases": "discover",
    "harness.cases.case": """
        Case DataSet MlirModel OnnxModel PropertyCheck Reference Subject Tolerance TorchModel""",
    "harness.cases.torch": "case",
    "harness.errors": "LoadError SkipCase UsageError",
    "harness.lowering": """
        InvalidModel Lowered LoweringError OpUse Profile Refusal Unsupported load_rules lower_fx lower_onnx
        lower_torch onnx_op_support torch_op_support""",
    "harness.lowering.aten": "decomposition rule",
    "harness.lowering.onnx": "rule",
    "harness.lowering.primitives": """
        DType Refuse Tensor arange clip concat constant cos dtype_named einsum erf exp floor full grid log
        matmul maximum mean minimum pad power reduce_max reduce_min reduce_sum sigmoid sin softmax sqrt take
        take_along tanh where""",
    "harness.results": "read_run",
    "harness.runner": "Pool Settings Task",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).with_name("1efa127"), tmp_path / "project")
    (folder / "suites/acme/suite.toml.txt").rename(folder / "suites/acme/suite.toml")
    for file in (folder / "run/results.jsonl", folder / "run/run.json"):
        file.write_text(file.read_text().replace("/project", folder.as_posix()))
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("module", NAMES)
def test_every_documented_name_imports_from_its_module(module):
    imported = importlib.import_module(module)
    assert [name for name in NAMES[module].split() if not callable(getattr(imported, name, None))] == []


def test_a_run_opens_whole(project):
    run = read_run("run")
    stored = [json.loads(line) for line in Path("run/results.jsonl").read_text().splitlines()]
    assert [{key: getattr(result, key) for key in stored[0]} for result in run.results] == stored
    info = json.loads(Path("run/run.json").read_text())
    assert {key: getattr(run.info, key) for key in info} == info
    assert [fault_of(result).ops for result in run.results if result.outcome.failed] == [("acme.Gate",), ()]


def test_its_report_links_the_reduced_cases(project):
    assert main(["report", "run"]) == 0
    assert "triage/2" in Path("run/index.html").read_text()


def test_the_config_file_keeps_its_meaning_and_a_name_that_a_backend_now_has(project):
    old, namesake = (get_config(name, [Path("configs.toml")]) for name in ("old-vmvx", "openvino"))
    assert old.describe() == read_run("run").info.configs["old-vmvx"]
    assert namesake.describe() == {"frontend": "upstream at opset 17", "target": "llvm-cpu"}


def test_the_suite_gives_the_same_results_and_meets_its_list(project):
    assert main(["run", "acme", "--configs", "configs.toml", "-n", "1", "--out", "again"]) == 0

    def endings(folder):
        return sorted(
            (r.case, r.outcome, r.stage, r.signature, r.tolerance) for r in read_run(folder).results
        )

    assert endings("again") == endings("run")
    assert {result.verdict for result in read_run("again").results} == {"ok", "expected-failure"}
    assert main(["diff", "run", "again"]) == 0


def test_the_failures_of_a_run_are_found_again(project, capsys):
    assert main(["run", "--failed-in", "run", "--list"]) == 0
    assert sorted(capsys.readouterr().out.split()) == [
        "acme/cases/custom[old-vmvx]",
        "acme/cases/wrong[old-vmvx]",
    ]


def test_a_triage_record_is_read_and_a_new_one_has_its_keys(project):
    case = ["acme/cases/custom", "-c", "old-vmvx", "--configs", "configs.toml"]
    assert main(["bisect", *case, "--same-as", "run/triage/2"]) == 1
    old = json.loads(Path("run/triage/2/triage.json").read_text())
    assert main(["triage", *case, "--blame-on", "none", "--out", "run/triage/2"]) == 0
    new = json.loads(Path("run/triage/2/triage.json").read_text())
    assert old.keys() <= new.keys()
    assert all(old[key] == new[key] for key in ("format", "outcome", "stage", "signature", "ops", "nodes"))


def test_the_documented_program_runs():
    from harness.cases import discover
    from harness.runner import Pool, Settings, Task

    [selection] = discover(["onnx_node/test_abs", "onnx_node/test_neg"])
    config = get_config("native-vmvx")
    with Pool(Settings(jobs=2, timeout=300)) as pool:
        assert pool.run(selection.cases[0], config).outcome == "pass"
        evaluation = pool.evaluate(selection.cases[0], "native-vmvx")
        assert (evaluation.outputs[0][0] == evaluation.expected[0][0]).all()
        assert [r.outcome for r in pool.run_all(Task(case, config) for case in selection.cases)] == [
            "pass"
        ] * 2
