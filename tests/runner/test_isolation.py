"""Real processes die here. The ExecutionEngine is the target, since it compiles fastest."""

import pytest
from troubled_cases import ENDLESS, WILD_READ, MlirCase

from harness.backends import get_config
from harness.cases import discover
from harness.runner import Pool, Settings, Task, launch

pytest.importorskip("torch_mlir")
JIT = get_config("native-jit")


@pytest.fixture(scope="module")
def pool():
    with Pool(Settings(memory_limit=700 << 20)) as pool:
        yield pool


@pytest.mark.parametrize(
    ("trouble", "outcome", "stage", "signature"),
    [
        ({"in_load": "segfault"}, "crash", "load", "SIGSEGV"),
        ({"in_reference": "abort"}, "crash", "reference", "SIGABRT [in Add]"),
        ({"in_reference": "exit"}, "crash", "reference", "exit status 3 [in Add]"),
        ({"in_reference": "bloat"}, "out-of-memory", "reference", "over the memory limit [in Add]"),
        ({"in_load": "bloat in a fork"}, "out-of-memory", "load", "over the memory limit"),
        ({"text": WILD_READ}, "crash", "run", "SIGSEGV [in Add]"),
        ({"in_reference": "raise"}, "error", "reference", "numpy: no kernel for '_' of size N"),
        ({"in_load": "unreadable"}, "error", "load", "the file is empty"),
        ({"in_load": "absent"}, "skipped", "load", ""),
        ({"expected": (1, 2)}, "mismatch", "compare", "wrong values [in Add]"),
        ({"property_says": "too regular"}, "mismatch", "compare", "property fails: says [in Add]"),
    ],
)
def test_trouble_costs_one_result(pool, trouble, outcome, stage, signature):
    cases = [MlirCase(id="before"), MlirCase(id="bad", **trouble), MlirCase(id="after")]
    results = list(pool.run_all(Task(case, JIT) for case in cases))
    assert sorted((r.case, r.outcome) for r in results) == [
        ("after", "pass"),
        ("bad", outcome),
        ("before", "pass"),
    ]
    [bad] = (result for result in results if result.case == "bad")
    assert (bad.stage, bad.signature) == (stage, signature)


def test_a_crash_counts_only_if_a_fresh_worker_crashes_too(pool, tmp_path):
    pool.run(MlirCase(id="earlier"), JIT)
    result = pool.run(MlirCase(id="victim", in_load="segfault", only_once=tmp_path / "seen"), JIT)
    assert result.outcome == "pass"
    assert "SIGSEGV" in result.message


def test_after_wrong_code_has_run_an_error_in_loading_is_confirmed_in_a_fresh_worker(tmp_path):
    cases = [
        MlirCase(id="wrong", expected=(2,)),
        MlirCase(id="victim", in_load="raise", only_once=tmp_path / "seen"),
        MlirCase(id="broken", in_load="raise"),
    ]
    with Pool(Settings(jobs=1)) as pool:
        outcomes = [(r.case, r.outcome) for r in pool.run_all(Task(case, JIT) for case in cases)]
    assert outcomes == [("wrong", "mismatch"), ("victim", "pass"), ("broken", "error")]


def test_timeouts_are_tried_again_last(tmp_path):
    cases = [
        MlirCase(id="slow once", in_load="hang", only_once=tmp_path / "seen"),
        MlirCase(id="endless", text=ENDLESS),
        MlirCase(id="fine"),
    ]
    with Pool(Settings(timeout=2)) as pool:
        results = list(pool.run_all(Task(case, JIT) for case in cases))
    assert [(r.case, r.outcome, r.stage) for r in results] == [
        ("fine", "pass", "compare"),
        ("slow once", "pass", "compare"),
        ("endless", "timeout", "run"),
    ]


def test_outputs_come_back_on_request(pool):
    evaluation = pool.evaluate(MlirCase(id="wrong", amount=5, expected=(6,)), "native-jit")
    assert evaluation.result.outcome == "mismatch"
    assert evaluation.outputs[0][0].tolist() == [6, 7, 8]
    assert evaluation.expected[0][0].tolist() == [7, 8, 9]


def test_workers_can_be_started_without_fork(monkeypatch):
    monkeypatch.setattr(launch, "CAN_FORK", False)
    with Pool() as pool:
        assert pool.run(MlirCase(id="bad", in_load="abort"), JIT).signature == "SIGABRT"
        assert pool.run(MlirCase(id="fine"), JIT).outcome == "pass"


def test_pytorch_has_one_thread_in_a_worker_whatever_the_environment_says(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    (tmp_path / "threads.py").write_text(
        "import torch\nfrom harness.cases.torch import case\n"
        "@case(torch.zeros(1))\ndef count(x):\n    return x + torch.get_num_threads()\n"
    )
    with Pool() as pool:
        evaluation = pool.evaluate(discover([str(tmp_path / "threads.py")])[0].cases[0], JIT)
    assert evaluation.expected[0][0].tolist() == [1]
