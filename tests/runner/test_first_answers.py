"""Which cases a smoke test takes, which start first, and what is said before the run ends."""

from dataclasses import replace

import pytest
from onnx_samples import cases

from harness.backends import get_config
from harness.cli import main
from harness.core.case import Exercise
from harness.core.results import Outcome, read_run
from harness.report.terminal import progress
from harness.runner import Task
from harness.runner.jobs import make_jobs
from harness.runner.last_time import LastTime
from harness.runner.resume import case_digests
from harness.runner.smoke import choose


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path / "cache"))


def test_the_cover_holds_every_op_and_what_is_rare_and_leaves_out_repeats():
    plain = {f"add{n}": Exercise(["Add"], {"Add": ["dtype:float32"]}, ["addf f32"], 1) for n in range(200)}
    rare = {
        "attribute": Exercise(["Add"], {"Add": ["attribute:axis=negative"]}, [], 1),
        "form": Exercise(["Add"], {}, ["addi i8"], 1),
        "only_among_others": Exercise(["Add", "Mul", "Range"], {}, [], 50),
        "own_case": Exercise(["Mul"], {}, [], 90),
        "unreadable": Exercise(),
    }
    needless = {"mixed": Exercise(["Add", "Mul"], {"Mul": ["dtype:int8"]}, [], 1)}
    assert choose(plain | rare | needless) == {"add0", *rare}


def test_a_weak_case_stands_for_its_op_only_if_there_is_no_other():
    exercises = {
        "empty": Exercise(["Trilu"], {"Trilu": ["attribute:upper=0"]}, [], 0, weak=True),
        "full": Exercise(["Trilu"], {}, [], 5),
        "only": Exercise(["Size"], {}, [], 0, weak=True),
    }
    assert choose(exercises) == {"full", "only"}


def test_a_smoke_run_has_every_op_of_its_suite(tmp_path, monkeypatch):
    monkeypatch.delenv("HARNESS_CACHE_DIR")  # the node cases are slow to make
    words = ["run", "onnx_node", "-c", "native-jit", "-k", "test_add or test_sub or test_mul or test_abs"]
    assert main([*words, "--smoke", "-n", "1", "--out", str(tmp_path / "run")]) == 0
    results = read_run(tmp_path / "run").results
    assert {op for result in results for op in result.ops} == {"Abs", "Add", "Mul", "Sub"}
    assert len(results) <= 20 and all(result.outcome == Outcome.PASS for result in results)


def test_surprises_start_first_and_then_what_was_edited_and_what_failed(tmp_path):
    (zoo := tmp_path / "zoo").mkdir()
    for name in "abcde":
        (zoo / f"{name}.onnx").write_text(name)
    (rules := tmp_path / "rules.py").write_text("# Relu")
    config = get_config("native-cpu").with_rules([str(rules)])

    def recalled():
        tasks = [Task(case, config) for case in cases(zoo)]
        return tasks, LastTime(tasks, case_digests(task.case for task in tasks))

    tasks, last = recalled()
    a, b, c, d, e = (replace(task.blank_result(()), outcome=Outcome.PASS, ops=["Abs"]) for task in tasks)
    b.outcome, d.ops, e.verdict = Outcome.ERROR, ["Relu"], "unexpected-pass"
    last.update([a, b, c, d, e], ["unexpected-pass"])
    (zoo / "c.onnx").write_text("another model")
    rules.write_text("# Relu, edited")
    tasks, last = recalled()
    jobs = make_jobs(tasks, batch=32, slots=1, last=last)
    assert ["".join(task.name for task in job.tasks) for job in jobs] == ["e", "cd", "b", "a"]


def test_an_unexpected_result_is_printed_as_it_arrives(tmp_path, capsys):
    (tmp_path / "odd[red].onnx").write_text("")
    result = Task(cases(tmp_path)[0], get_config("native-cpu")).blank_result(())
    with progress(100) as advance:
        advance(replace(result, verdict="expected-failure"))
        assert not capsys.readouterr().err
        advance(replace(result, verdict="new-failure", signature="it broke"))
        said = capsys.readouterr().err
    assert said.startswith("new-failure") and "odd[red]" in said and "it broke" in said
