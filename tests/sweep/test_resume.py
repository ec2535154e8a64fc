"""Which results of a killed sweep are kept, and how cases are dealt to shards."""

from dataclasses import replace

import pytest
from onnx_samples import cases

from harness.backends import get_config
from harness.cli import main
from harness.core.errors import UsageError
from harness.core.results import Outcome, RunWriter, current_run_info, read_run
from harness.runner import Task, identity
from harness.runner.resume import Checkpoint

OUTCOMES = {"a": Outcome.PASS, "b": Outcome.ERROR, "c": Outcome.SKIPPED, "d": Outcome.TIMEOUT}


@pytest.fixture
def zoo(tmp_path, monkeypatch):
    monkeypatch.setattr(identity, "toolchain", lambda: {"iree": "1"})
    (tmp_path / "zoo").mkdir()
    for name in "abcde":
        (tmp_path / f"zoo/{name}.onnx").write_text(name)
    return tmp_path / "zoo"


def tasks(zoo, **options):
    return [Task(case, get_config("native-cpu")) for case in cases(zoo, **options)]


@pytest.fixture
def killed(zoo, tmp_path):
    out, info = tmp_path / "out", current_run_info([], {})
    Checkpoint(out, tasks(zoo), [1]).begin(info, [])
    with RunWriter(out, info, resume=True) as writer:
        for task in tasks(zoo)[:4]:
            writer.write(replace(task.blank_result(()), outcome=OUTCOMES[task.name]))
    with (out / "results.jsonl").open("a") as file:
        file.write('{"case": "zoo/e", "con')
    return out


def kept(out, chosen, limit=1):
    return "".join(result.case[-1] for result in Checkpoint(out, chosen, [limit]).still_valid(print))


def test_skipped_and_cut_off_results_are_run_again(zoo, killed):
    assert kept(killed, tasks(zoo)) == "abd"


def test_whatever_has_changed_is_run_again(zoo, killed):
    assert kept(killed, tasks(zoo), limit=2) == "ab"
    assert kept(killed, tasks(zoo, seed=1)) == ""
    assert kept(killed, [replace(t, config=replace(t.config, own_flags=("-O1",))) for t in tasks(zoo)]) == ""
    assert kept(killed, tasks(zoo)[1:]) == "bd"
    (zoo / "a.onnx").write_text("another model")
    assert kept(killed, tasks(zoo)) == "bd"


def test_another_toolchain_starts_over(zoo, killed, monkeypatch, capsys):
    monkeypatch.setattr(identity, "toolchain", lambda: {"iree": "2"})
    assert kept(killed, tasks(zoo)) == ""
    assert "iree is 2 and not 1" in capsys.readouterr().out


def test_a_finished_sweep_is_not_resumed(zoo, killed):
    RunWriter(killed, read_run(killed).info, resume=True).finish()
    assert kept(killed, tasks(zoo)) == ""


def test_a_damaged_state_is_an_error(zoo, killed):
    (killed / "sweep.json").write_text("[]")
    with pytest.raises(UsageError, match=r"sweep\.json.*--fresh"):
        kept(killed, tasks(zoo))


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
