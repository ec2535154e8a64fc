import csv
import json
import shlex

import pytest

from harness.cli import main
from harness.core.results import Outcome, read_run

pytestmark = pytest.mark.usefixtures("rules_of_its_own")

# Each is wrong in one cell only.
FAULTS = """
from harness.lowering.onnx import rule
from harness.lowering.primitives import where

@rule("Abs")
def absolute(x):
    return x if x.dtype.name == "int16" else where(x < 0, -x, x)

@rule("Neg")
def negative(x):
    return x if x.rank == 5 else -x

@rule("Trilu")
def trilu(x, k=None, *, upper=1):
    offset = x.iota(-1) - x.iota(-2) - (0 if k is None else k)
    return where(offset >= 0 if upper else offset < 0, x, 0).to(x.dtype)
"""
QUICK = ["-c", "native-jit", "-n", "1", "--blame-on", "none"]


def harness(*words):
    return main([str(word) for word in words])


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "faults.py").write_text(FAULTS)
    words = ["fuzz", *QUICK, "--rules", folder / "faults.py", "--xfail-dir", folder / "xfail", "--kind", "op"]
    status = harness(*words, "--op", "Abs,Neg,Trilu", "--count", 12, "--seed", 3, "--out", folder / "run")
    return folder, words, status


def records(run):
    return {path.parent: json.loads(path.read_text()) for path in sorted(run.glob("triage/*/triage.json"))}


def test_faults_of_one_dtype_rank_or_attribute_are_found_and_reduced(found):
    folder, _, status = found
    reduced = records(folder / "run")
    wrong = [record for record in reduced.values() if record["outcome"] == "mismatch"]
    assert status == 1
    assert sorted(record["ops"] for record in wrong) == [["Abs"], ["Neg"], ["Trilu"]]
    assert all(len(record["nodes"]) == 1 for record in wrong)
    assert all((path / "issue.md").is_file() for path in reduced)
    with (folder / "run/coverage.csv").open() as file:
        rows = {(row["op"], row["value"]): (row["cases"], row["passed"]) for row in csv.DictReader(file)}
    assert rows["Abs", "int16"] == ("2", "0") and rows["Conv", "float32"] == ("0", "0")


def test_a_results_own_command_draws_its_case_again(found, tmp_path):
    failure = next(r for r in read_run(found[0] / "run").results if r.outcome == Outcome.MISMATCH)
    words = [word for word in shlex.split(failure.rerun)[1:] if not word.startswith(("--out", "--rules"))]
    assert harness(*words, "--rules", found[0] / "faults.py", "--out", tmp_path) == 1
    [again] = read_run(tmp_path).results
    assert (again.case, again.message) == (failure.case, failure.message)


def test_an_adopted_finding_is_a_listed_case_and_is_not_reported_again(found, tmp_path, monkeypatch, capsys):
    folder, words, _ = found
    monkeypatch.chdir(tmp_path)
    [finding] = [path for path, record in records(folder / "run").items() if record["ops"] == ["Abs"]]
    lists = ["--xfail-dir", folder / "xfail", "--rules", folder / "faults.py"]
    assert harness("adopt", finding, "--suite", "ours", *lists) == 0
    assert (tmp_path / "suites/ours/abs_mismatch/model.onnx").is_file()
    assert "abs_mismatch" in (folder / "xfail/ours/native-jit.toml").read_text()
    assert harness(*words, "--op", "Abs", "--count", 2, "--seed", 4, "--out", "again") == 0
    assert "0 new causes, and 1 known" in capsys.readouterr().out
    assert "expected-failure" in {result.verdict for result in read_run("again").results}
    assert not records(tmp_path / "again")


def test_a_budget_ends_the_run_early_and_finished(tmp_path):
    words = ["--op", "Relu", "--kind", "op", "--count", 500, "--budget", "0.01s"]
    assert harness("fuzz", *QUICK, *words, "--out", tmp_path) == 0
    run = read_run(tmp_path)
    assert run.info.finished and 0 < len(run.results) < 500


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["fuzz", "--op", "Rellu"], "Relu"),
        (["fuzz", "--kind", "onnx"], "kind of case"),
        (["fuzz", "--count", "2000000"], "1,000,000"),
        (["fuzz", "--aim", "nowhere"], "nowhere"),
        (["adopt", "nowhere", "--suite", "ours"], "nowhere is no folder of triage"),
    ],
)
def test_bad_input_gets_a_message(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert harness(*words) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
