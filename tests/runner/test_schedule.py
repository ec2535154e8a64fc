"""The order of jobs, the budget, and what happens when a machine is lost, on machines that run nothing."""

import threading
import time
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx_samples import cases, model
from troubled_cases import MlirCase

from harness.backends import get_config
from harness.core.results import Outcome
from harness.runner import Evaluation, Settings, Task, cluster
from harness.runner.jobs import Job, make_jobs
from harness.runner.local_files import files_of, with_paths
from harness.runner.schedule import Machine, MachineLost, Schedule

CONFIG = get_config("native-cpu")


class Pretend(Machine):
    def __init__(self, slots, budget, memory_limit=None, takes=None, dies_on=""):
        super().__init__(slots, budget, memory_limit)
        self.takes, self.dies_on = takes or {}, dies_on
        self.started, self.held, self.peak, self.lock = [], 0, 0, threading.Lock()

    def run(self, job, memory):
        with self.lock:
            self.held += memory
            self.peak = max(self.peak, self.held)
        try:
            for task in job.tasks:
                self.started.append((task.name, memory))
                time.sleep(0.01)
                if task.name == self.dies_on:
                    raise MachineLost("gone")
                fits = self.takes.get(task.name, 0) <= memory
                outcome = Outcome.PASS if fits else Outcome.OUT_OF_MEMORY
                yield Evaluation(replace(task.blank_result(()), outcome=outcome))
        finally:
            with self.lock:
                self.held -= memory


def sweep(machines, **needs):
    """A name such as `a_b` is a job of two cases."""
    jobs = [
        Job([Task(MlirCase(id=n), CONFIG) for n in name.split("_")], need) for name, need in needs.items()
    ]
    results = (each.result for each in Schedule(lambda: machines, Settings()).run(jobs))
    return sorted((result.case, result.outcome) for result in results)


def test_the_largest_goes_first():
    machine = Pretend(1, 100)
    sweep([machine], small=1, large=90, middle=40)
    assert [name for name, _ in machine.started] == ["large", "middle", "small"]


def test_shares_never_add_up_to_more_than_the_budget():
    machine = Pretend(4, 100)
    assert len(sweep([machine], a=70, b=60, c=30, d=5, e=5, huge=500)) == 6
    assert dict(machine.started) == {"huge": 100, "a": 70, "b": 60, "c": 30, "d": 25, "e": 25}
    assert machine.peak == 100


def test_a_job_that_outgrows_its_share_gets_the_whole_budget_once():
    machine = Pretend(2, 100, takes={"hungry": 80, "endless": 101})
    assert sweep([machine], hungry=1, endless=1) == [("endless", "out-of-memory"), ("hungry", "pass")]
    assert sorted(machine.started) == [("endless", 50), ("endless", 100), ("hungry", 50), ("hungry", 100)]


def test_a_large_job_waits_for_a_machine_that_can_hold_it():
    small, large = Pretend(1, 10), Pretend(1, 100, memory_limit=60)
    sweep([small, large], a=80, b=50)
    assert (small.started, large.started) == ([], [("a", 60), ("b", 60)])


def test_a_case_that_kills_machines_costs_one_result():
    machine = Pretend(1, 100, dies_on="killer")
    assert sweep([machine], a_killer_z=1) == [("a", "pass"), ("killer", "crash"), ("z", "pass")]
    assert [name for name, _ in machine.started].count("killer") == 3


def test_a_fault_in_a_job_is_raised():
    with pytest.raises(TypeError):
        sweep([Pretend(1, 100, takes={"a": None})], a=1)


def test_external_data_counts_towards_a_models_size(tmp_path):
    for name, size in (("a", 1 << 18), ("b", 1 << 19), ("c", 512), ("d", 512)):
        proto = model("(float[1] x) => (float[n] y) { y = Add(x, w) }")
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(size, np.float32), "w"))
        onnx.save(proto, tmp_path / f"{name}.onnx", save_as_external_data=True, location=name * 150)
    jobs = make_jobs([Task(case, CONFIG) for case in cases(tmp_path)], batch=32, slots=1)
    by_need = sorted(jobs, key=lambda job: -job.need)
    assert [[task.name for task in job.tasks] for job in by_need] == [["b"], ["a"], ["c", "d"]]


def test_a_model_cannot_have_files_outside_its_folder_sent_away(tmp_path):
    (tmp_path / "private").write_text("not for the cluster")
    (tmp_path / "zoo").mkdir()
    proto = model("(float[1] x) => (float[1] y) { y = Add(x, w) }")
    proto.graph.initializer.add(name="w").external_data.add(key="location", value="../private")
    (tmp_path / "zoo/a.onnx").write_bytes(proto.SerializeToString())
    assert files_of(Task(cases(tmp_path / "zoo/a.onnx")[0], CONFIG)) == [tmp_path / "zoo/a.onnx"]


def test_a_case_folder_is_sent_with_the_folders_that_it_links_to(tmp_path):
    for name in ("case/model.onnx", "data/input_0.pb"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    (tmp_path / "case/test_data_set_0").symlink_to(tmp_path / "data")
    (tmp_path / "case/again").symlink_to(tmp_path / "case")
    files = files_of(Task(cases(tmp_path / "case")[0], CONFIG))
    assert files == [tmp_path / "case/model.onnx", tmp_path / "case/test_data_set_0/input_0.pb"]


def test_every_path_of_a_task_moves_to_the_workers_copy(tmp_path):
    (tmp_path / "x.npy").touch()
    (tmp_path / "suite.toml").write_text('[[source]]\nkind = "models"')
    (tmp_path / "models.toml").write_text('[models.a]\npath = "a.onnx"')
    [case] = cases(tmp_path, inputs={"x": tmp_path / "x.npy"})
    task = Task(case, CONFIG.with_rules([str(tmp_path / "own.py"), "acme.rules"]))
    there = with_paths(task, lambda path: tmp_path / "copy" / path.name)
    assert there.case.entry.path == tmp_path / "copy/a.onnx"
    assert there.case.options.inputs == {"x": tmp_path / "copy/x.npy"}
    assert there.config.rules == (str(tmp_path / "copy/own.py"), "acme.rules")


def test_files_are_sent_whole_in_bounded_messages(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_PIECE_BYTES", 4)
    contents = {tmp_path / "a": b"0123456789", tmp_path / "empty": b"", tmp_path / "b": b"abcdef"}
    for path, content in contents.items():
        path.write_bytes(content)
    arrived = {}
    for message in cluster._in_pieces(list(contents)):
        assert sum(len(piece) for _, piece in message) <= 4
        for path, piece in message:
            arrived[path] = arrived.get(path, b"") + piece
    assert arrived == contents
