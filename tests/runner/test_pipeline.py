"""Batching and caching, over a backend that records what it is asked and "compiles" to a number."""

import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from troubled_cases import MlirCase

from harness.backends import get_config
from harness.backends.iree.compiler import CompileFailure
from harness.core.backend import Backend, BatchFailure, Binary
from harness.core.errors import CannotRun
from harness.runner import Settings, Task
from harness.runner.cache import run_store
from harness.runner.messages import Finished
from harness.runner.pipeline import Pipeline

REFUSED, WRONG_IN_BATCH = 13, 17


class Recording(Backend):
    takes = ("mlir",)
    can_batch = True

    def __init__(self, build="1"):
        self.build, self.compiles = build, []

    def identity(self):
        return self.build

    def import_model(self, model, folder):
        assert not list(folder.iterdir())
        (folder / "module.mlir").write_text(model.text)
        return folder / "module.mlir"

    def source_of(self, imported):
        return imported

    def amount(self, module):
        return int(re.search(r"dense<(\d+)>", module.read_text())[1])

    def compile(self, module, folder):
        amount = self.amount(module)
        self.compiles.append(amount)
        if amount == REFUSED:
            raise CompileFailure("error: unlucky\n// -----// IR Dump After Luck Failed (luck) //----- //")
        (folder / "module.vmfb").write_text(str(amount))
        return Binary(folder / "module.vmfb", "0")

    def failure_from(self, diagnostics):
        return CompileFailure(diagnostics)

    def compile_batch(self, modules, folder):
        amounts, out = [self.amount(module) for module in modules], folder / "batch.vmfb"
        self.compiles.append(amounts)
        if REFUSED in amounts:
            raise BatchFailure
        out.write_text(" ".join(str(amount + (amount == WRONG_IN_BATCH)) for amount in amounts))
        return [Binary(out, str(i), shared=True) for i in range(len(amounts))]

    def load(self, binary, module):
        amount = np.int32(binary.path.read_text().split()[int(binary.entry)])
        return lambda inputs: [inputs[0] + amount]

    def write_artifacts(self, module, folder, inputs, expected):
        shutil.copy(module, folder)
        return []


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE_DIR", str(tmp_path / "cache"))

    def run(amounts, *, alone=(), build="1", expected=(), listed="", **settings):
        target, events, config = Recording(build), [], get_config("native-cpu")
        tasks = [
            Task(MlirCase(id=str(n), amount=n, expected=expected), config, n in alone, listed_error=listed)
            for n in amounts
        ]
        Pipeline(target, Settings(**settings), tmp_path, events.append).run(tasks)
        results = [event.evaluation.result for event in events if isinstance(event, Finished)]
        assert len(results) == len(amounts)
        return {int(r.case): r.signature or r.outcome for r in results}, target.compiles

    return run


def test_small_cases_share_one_compile_but_known_failures_stay_out(run):
    outcomes, compiles = run([1, 2, REFUSED, 3], alone=[REFUSED])
    assert outcomes == {1: "pass", 2: "pass", 3: "pass", REFUSED: "Luck: unlucky"}
    assert compiles == [REFUSED, [1, 2, 3]]


def test_no_case_finds_the_files_of_an_earlier_job(tmp_path):
    events, config = [], get_config("native-cpu")
    pipeline = Pipeline(Recording(), Settings(cache=False), tmp_path, events.append)
    for n in (1, 2):
        pipeline.run([Task(MlirCase(id=str(n), amount=n), config)])
    assert [each.evaluation.result.outcome for each in events if isinstance(each, Finished)] == ["pass"] * 2
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_batch_gives_the_outcomes_of_compiling_alone(run):
    amounts = [1, 2, REFUSED, 3, 4, WRONG_IN_BATCH, 5]
    batched, compiles = run(amounts, cache=False)
    assert batched == run(amounts, cache=False, batch=1)[0]
    assert batched[WRONG_IN_BATCH] == "pass"
    assert REFUSED in compiles and WRONG_IN_BATCH in compiles


def test_a_second_run_compiles_nothing_whatever_its_chunks(run):
    first, _ = run([1, 2, REFUSED, WRONG_IN_BATCH, 3])
    second, compiles = run([3, WRONG_IN_BATCH, REFUSED, 1])
    assert compiles == []
    assert second.items() <= first.items()


@pytest.mark.parametrize("listed", [None, "another error"])
def test_a_cached_failure_that_is_unexpected_must_happen_again(run, monkeypatch, listed):
    run([REFUSED])
    assert run([REFUSED], listed="Luck: unlucky") == ({REFUSED: "Luck: unlucky"}, [])
    monkeypatch.setitem(globals(), "REFUSED", -1)  # the machine has recovered
    assert run([13], listed=listed) == ({13: "pass"}, [13])
    assert run([13]) == ({13: "pass"}, [])


def test_a_failure_on_a_full_disk_ends_the_run_and_is_not_cached(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=4096))
        with pytest.raises(CannotRun, match=r"no space .*unlucky"):
            run([REFUSED])
    assert run([REFUSED])[1] == [REFUSED]


def test_a_cached_module_is_still_run_and_compared(run):
    run([1])
    assert run([1], expected=(2,)) == ({1: "wrong values [in Add]"}, [])


@pytest.mark.parametrize("change", [{"build": "2"}, {"cache": False}, {"batch": 1}])
def test_what_misses_the_cache(run, change):
    run([1, 2])
    assert run([1, 2], **change)[1]


@pytest.mark.parametrize("pattern", ["*.vmfb", "*.alone"])
@pytest.mark.parametrize("damage", [b"", b"7", b"\xff\x00{"])
def test_a_damaged_file_is_only_a_miss(run, pattern, damage):
    run([1])
    [file] = run_store(0).folder.glob(pattern)
    file.write_bytes(damage)
    assert run([1]) == ({1: "pass"}, [1])
    assert run([1]) == ({1: "pass"}, [])


def test_the_cache_keeps_to_its_limit(run):
    run(range(20, 40), batch=1)
    cache = run_store(10 * 4096)
    cache.trim()
    assert 0 < len(list(cache.folder.iterdir())) <= 10
    assert set(run(range(20, 40))[0].values()) == {"pass"}


def test_a_cache_that_cannot_be_written_fails_nothing(run, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert run([1, 2])[0] == {1: "pass", 2: "pass"}


def test_only_failures_keep_artifacts(run, tmp_path):
    run([1, REFUSED], batch=1, out=tmp_path / "out")
    [kept] = (tmp_path / "out").glob("artifacts/native-cpu/*/module.mlir")
    assert f"dense<{REFUSED}>" in kept.read_text()
