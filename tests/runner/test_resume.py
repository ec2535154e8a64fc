"""Which results of an earlier run are kept or run again, and how cases are dealt to shards."""

import json
from dataclasses import replace
from pathlib import Path

import onnx
import pytest
from onnx_samples import NEG, cases, model

from harness.backends import get_config
from harness.cli import main
from harness.core.results import Outcome, Run, current_run_info, read_run
from harness.runner import Settings, Task
from harness.runner.resume import still_valid, task_digests

OUTCOMES = {"a": Outcome.PASS, "b": Outcome.ERROR, "c": Outcome.SKIPPED, "d": Outcome.TIMEOUT}


@pytest.fixture
def zoo(tmp_path):
    (tmp_path / "zoo").mkdir()
    for name in "abcde":
        (tmp_path / f"zoo/{name}.onnx").write_text(name)
    return tmp_path / "zoo"


def tasks(zoo, config="native-cpu", **options):
    return [Task(case, get_config(config)) for case in cases(zoo, **options)]


@pytest.fixture
def killed(zoo, tmp_path):
    digests = task_digests(tasks(zoo), Settings())
    results = [
        replace(t.blank_result(()), outcome=OUTCOMES[t.name], digest=digests[t.key]) for t in tasks(zoo)[:4]
    ]
    return Run(tmp_path, current_run_info([], {}), results)


def kept(earlier, chosen, settings=None, **changes):
    digests = task_digests(chosen, settings or Settings())
    return "".join(r.case[-1] for r in still_valid(earlier, replace(earlier.info, **changes), digests, print))


def test_skipped_results_are_run_again(zoo, killed):
    assert kept(killed, tasks(zoo)) == "abd"


def test_whatever_has_changed_is_run_again(zoo, killed):
    assert kept(killed, tasks(zoo), limits={"timeout": 2}) == "ab"
    assert kept(killed, tasks(zoo, seed=1)) == ""
    assert kept(killed, tasks(zoo), Settings(reference=get_config("native-vmvx"))) == ""
    config = get_config("native-cpu")
    other = replace(config, backend=replace(config.backend, flags=("-O1",)))
    assert kept(killed, [replace(task, config=other) for task in tasks(zoo)]) == ""
    assert kept(killed, tasks(zoo)[1:]) == "bd"
    (zoo / "a.onnx").write_text("another model")
    assert kept(killed, tasks(zoo)) == "bd"


@pytest.mark.parametrize(
    ("change", "said"),
    [({"toolchain": {"iree": "2"}}, "iree is 2 and not missing"), ({"source": "x"}, "source is x")],
)
def test_another_toolchain_starts_over(zoo, killed, capsys, change, said):
    assert kept(killed, tasks(zoo), **change) == ""
    assert said in capsys.readouterr().out


@pytest.fixture
def ran(tmp_path, monkeypatch):
    """A run on a config of the user's own, in which `bad` cannot be loaded and `good` passes."""
    monkeypatch.chdir(tmp_path)
    Path("zoo").mkdir()
    onnx.save(model(NEG), "zoo/good.onnx")
    Path("zoo/bad.onnx").touch()
    Path("own.toml").write_text('[configs.own]\nextends = "native-vmvx"')
    assert main(["run", "zoo", "-c", "own.toml", "--seed", "7", "-n", "1", "--out", "out"]) == 1
    return Path("out")


def mark(out):
    """Makes the stored results recognisable, and cuts the run short in the middle of a line."""
    records = [
        json.loads(line) | {"message": "kept"} for line in (out / "results.jsonl").read_text().splitlines()
    ]
    (out / "results.jsonl").write_text(
        "".join(json.dumps(r) + "\n" for r in records) + '{"case": "zoo/e", "con'
    )


def test_resume_keeps_the_finished_results_and_runs_the_rest(ran):
    mark(ran)
    onnx.save(model(NEG), "zoo/new.onnx")
    assert main(["run", "zoo", "-c", "own.toml", "--seed", "7", "-n", "1", "--out", "out", "--resume"]) == 1
    run = read_run(ran)
    assert {r.case: r.message for r in run.results} == {"zoo/bad": "kept", "zoo/good": "kept", "zoo/new": ""}
    assert run.info.finished


@pytest.mark.parametrize("targets", [[], ["zoo"]])
def test_failed_in_runs_what_did_not_pass_as_it_was_run(ran, targets, capsys):
    onnx.save(model(NEG), "zoo/bad.onnx")
    assert main(["run", *targets, "--failed-in", "out", "--out", "again"]) == 0
    [result] = read_run("again").results
    assert (result.case, result.config, result.outcome) == ("zoo/bad", "own", "pass")
    assert "--seed=7" in result.reproduce
    assert main(["run", "--failed-in", "again"]) == 2
    assert "no case failed" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["run", "sweep"])
def test_shards_hold_every_case_once(zoo, command, capsys):
    def listed(*words):
        assert main([command, str(zoo), "--list", *words]) == 0
        return capsys.readouterr().out.split()

    shards = [listed("--shard", f"{index}/3") for index in (1, 2, 3)]
    assert sorted(item for shard in shards for item in shard) == sorted(listed())
    assert [len(shard) for shard in shards] == [4, 4, 2]


@pytest.mark.parametrize("command", ["run", "sweep"])
def test_an_empty_shard_is_a_finished_run(zoo, command, tmp_path):
    assert main([command, str(zoo), "--shard", "6/6", "--out", str(tmp_path / "out")]) == 0
    run = read_run(tmp_path / "out")
    assert (run.info.shard, run.info.finished, run.results) == ("6/6", True, [])


@pytest.mark.parametrize("word", ["0/2", "3/2", "1", "a/b"])
def test_a_bad_shard_is_refused(word, capsys):
    with pytest.raises(SystemExit):
        main(["run", "--shard", word])
    assert "expected I/N" in capsys.readouterr().err
