import pytest
from sample_runs import result, write_run

from harness.cli import diff as diff_command
from harness.core.errors import UsageError
from harness.report.diff import diff_results


def titles(old, new):
    diff = diff_results(*({(r.case, r.config): r for r in results} for results in (old, new)))
    return [table.title for table in diff.tables()]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (("pass",), ("pass",), []),
        (("error",), ("error",), []),
        (("pass",), ("timeout",), ["Regressions"]),
        (("compiled",), ("error", "compile"), ["Regressions"]),
        (("mismatch",), ("pass",), ["Fixes"]),
        (("error", "compile"), ("compiled",), ["Fixes"]),
        (("error", "compile"), ("error", "run"), ["Changed failures"]),
        (("error", "run", "one"), ("error", "run", "two"), ["Changed failures"]),
        (("mismatch",), ("compiled",), ["Skipped or only compiled on one side"]),
        (("error",), ("skipped",), ["Skipped or only compiled on one side"]),
        (("pass",), ("skipped",), ["Skipped or only compiled on one side"]),
    ],
)
def test_kinds_of_change(old, new, expected):
    assert titles([result("a", *old)], [result("a", *new)]) == expected


@pytest.mark.parametrize(
    ("timing", "old", "new", "slower"),
    [
        ("compile", 2, 4, True),
        ("compile", 0.1, 0.5, False),
        ("compile", 100, 110, False),
        ("compile", 0, 5, False),
        ("inference", 0.01, 0.02, True),
        ("run", 1, 3, True),
        ("load", 1, 30, False),
    ],
)
def test_only_clear_slowdowns_are_listed(timing, old, new, slower):
    found = titles([result("a", timings={timing: old})], [result("a", timings={timing: new})])
    assert found == (["Slowdowns"] if slower else [])


@pytest.mark.parametrize(
    ("measure", "old", "new", "grown"),
    [
        ("module_size", 50_000, 60_000, True),
        ("module_size", 50_000, 52_000, False),
        ("module_size", 1000, 1500, False),
        ("module_size", None, 60_000, False),
        ("dispatches", 100, 101, True),
        ("dispatches", 0, 1, True),
        ("dispatches", 5, 4, False),
    ],
)
def test_growth_of_a_module_is_listed(measure, old, new, grown):
    found = titles([result("a", **{measure: old})], [result("a", **{measure: new})])
    assert found == (["Growth"] if grown else [])


def test_two_configs_of_one_run(tmp_path, command):
    other = {"config": "native-vmvx"}
    write_run(
        tmp_path,
        [
            result("a"),
            result("a", "crash", **other),
            result("b", dispatches=2),
            result("b", dispatches=3, **other),
        ],
    )
    status, printed = command(diff_command, tmp_path, "-c", "native-cpu", "-c", "native-vmvx")
    assert status == 1
    assert "2 results compared: 1 regression, 0 fixes" in printed
    assert "ops/b native-vmvx dispatches 2 3 1.50x" in " ".join(printed.split())
    status, printed = command(diff_command, tmp_path, "-c", "native-vmvx", "-c", "native-cpu")
    assert (status, "0 regressions, 1 fix" in printed) == (0, True)
    with pytest.raises(UsageError, match=r"no results on config cpu[.] It has native-cpu, native-vmvx"):
        command(diff_command, tmp_path, "-c", "cpu", "-c", "native-vmvx")


def test_a_cold_cache_is_no_slowdown():
    warm, cold = result("a", timings={"compile": 0.01}, cached=True), result("a", timings={"compile": 9})
    assert titles([warm], [cold]) == []


def test_the_command_exits_1_only_on_a_regression(tmp_path, command):
    write_run(tmp_path / "old", [result("a"), result("gone")])
    write_run(
        tmp_path / "new" / "shard-1", [result("a", "crash", "run", "SIGFPE")], toolchain={"onnx": "1.25.0"}
    )
    write_run(tmp_path / "new" / "shard-2", [result("fresh", "error")], toolchain={"onnx": "1.25.0"})
    status, printed = command(
        diff_command, tmp_path / "old", tmp_path / "new", "--markdown", tmp_path / "d.md"
    )
    assert status == 1
    assert "1 regression, 0 fixes, 0 changed failures, 1 added, 1 removed" in printed
    assert ["onnx", "1.24.0", "1.25.0"] in [line.split() for line in printed.splitlines()]
    assert "| ops/a | native-cpu | pass | crash at run: SIGFPE |" in (tmp_path / "d.md").read_text()
    assert command(diff_command, tmp_path / "new", tmp_path / "old")[0] == 0


def test_an_empty_run_is_not_taken_for_a_clean_one(tmp_path, command):
    write_run(tmp_path / "old", [result("a")])
    write_run(tmp_path / "new", [])
    with pytest.raises(UsageError, match="no results"):
        command(diff_command, tmp_path / "old", tmp_path / "new")
