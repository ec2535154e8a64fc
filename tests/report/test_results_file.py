import json
import math

import pytest
from sample_runs import info, result, write_run

from harness.core.errors import UsageError
from harness.core.results import RunWriter, current_run_info, read_run


def append(folder, content):
    with (folder / "results.jsonl").open("ab") as file:
        file.write(content)


def test_every_field_survives(tmp_path):
    full = result(
        "é\u2028x", "mismatch", signature="values", ops=["Add"], opsets={"": 14}, message="a\nb\udcff",
        max_error=0.5, weak=True, timings={"compile": 0.25}, peak_memory=2**33, verdict="new-failure",
    )  # fmt: skip
    written = write_run(tmp_path, [full, result("b")], shard="1/2")
    assert read_run(tmp_path) == written


@pytest.mark.parametrize("value", [math.inf, -math.inf, math.nan])
def test_non_finite_numbers_are_strict_json(tmp_path, value):
    write_run(tmp_path, [result("a", "mismatch", max_error=value)])
    json.loads((tmp_path / "results.jsonl").read_text(), parse_constant=pytest.fail)
    assert str(read_run(tmp_path).results[0].max_error) == str(value)


def test_results_are_on_disk_before_the_run_ends(tmp_path):
    with RunWriter(tmp_path, info()) as writer:
        writer.write(result("a"))
        assert read_run(tmp_path).results == [result("a")]
    assert not read_run(tmp_path).info.finished


def test_cut_off_last_line_is_left_out_with_a_warning(tmp_path, capsys):
    write_run(tmp_path, [result("a")])
    append(tmp_path, b'{"case": "ops/\xc3')
    run = read_run(tmp_path)
    assert run.results == [result("a")]
    assert not run.info.finished
    assert "cut off" in capsys.readouterr().err


def test_kept_results_replace_the_earlier_ones_and_later_lines_win(tmp_path):
    write_run(tmp_path, [result("c")])
    with RunWriter(tmp_path, info(), [result("a", "timeout"), result("b")]) as writer:
        writer.write(result("a"))
    assert read_run(tmp_path).results == [result("a"), result("b")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"case": "x"', "not JSON"),
        (b"[1]", "must be a table"),
        (b'{"case": "x", "config": "c", "stage": "run"}', "'outcome' is missing"),
        (b'{"case": "x", "config": "c", "stage": "run", "outcome": "fine"}', "one of pass, .*, not 'fine'"),
        (
            b'{"case": "x", "config": "c", "stage": "run", "outcome": "pass", "ops": "Add"}',
            "'ops' must be a list",
        ),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    write_run(tmp_path, [result("a")])
    append(tmp_path, line + b"\n")
    with pytest.raises(UsageError, match=rf"results\.jsonl:2: .*{cause}"):
        read_run(tmp_path)


def test_unknown_keys_are_ignored(tmp_path):
    (tmp_path / "run.json").write_text('{"format": 1, "architecture": "riscv64", "colour": "red"}')
    append(tmp_path, b'{"case": "ops/a", "suite": "ops", "config": "native-cpu", "outcome": "pass", ')
    append(tmp_path, b'"stage": "compare", "colour": "red", "message": null}\n')
    run = read_run(tmp_path)
    assert (run.results, run.info.architecture) == ([result("a")], "riscv64")


def test_a_newer_format_is_refused(tmp_path):
    write_run(tmp_path, [])
    (tmp_path / "run.json").write_text('{"format": 2, "toolchain": []}')
    with pytest.raises(UsageError, match="format 2 is newer"):
        read_run(tmp_path)


def test_an_output_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="cannot write"):
        RunWriter(tmp_path / "file" / "out", info())


def test_run_info_has_the_installed_versions():
    assert current_run_info(["run"], {}).toolchain["numpy"] == pytest.importorskip("numpy").__version__
