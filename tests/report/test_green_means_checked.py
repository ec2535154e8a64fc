"""No output is green for a run that checked nothing, or was cut short."""

import re
import shutil
from xml.etree import ElementTree

import pytest
from sample_runs import result, write_run

from harness import cli
from harness.cli import diff, report
from harness.core.errors import UsageError
from harness.report import write_report
from harness.report.terminal import print_summary

FINE = [result("a", verdict="ok", suite="models"), result("b", verdict="ok", suite="models")]


def stop_early(folder):
    write_run(folder, FINE[:1], finished=False)


def cut_the_last_line(folder):
    path = write_run(folder, FINE).folder / "results.jsonl"
    path.write_bytes(path.read_bytes()[:-20])


def lose_a_shard(folder):
    write_run(folder / "shard-1", FINE[:1], shard="1/2")


cut_short = pytest.mark.parametrize("make", [stop_early, cut_the_last_line, lose_a_shard])


def header(folder):
    markup = re.search("<header>.*</header>", (folder / "index.html").read_text(encoding="utf-8"), re.DOTALL)[
        0
    ]
    return " ".join(re.sub("<.*?>", " ", markup, flags=re.DOTALL).split())


def everywhere(run, capsys):
    print_summary(run)
    write_report([run], run.folder)
    texts = (
        capsys.readouterr().out,
        header(run.folder),
        (run.folder / "report.md").read_text(encoding="utf-8"),
    )
    return [each.lower() for each in texts]


def failures(file):
    root = ElementTree.parse(file).getroot()
    assert sum(int(suite.get("failures")) for suite in root) == len(root.findall(".//failure"))
    return len(root.findall(".//failure"))


def test_every_summary_says_how_many_results_were_compared(tmp_path, capsys):
    others = [
        result("c", "mismatch", verdict="expected-failure"),
        result("d", "error", verdict="expected-failure"),
        result("e", "compiled", verdict="ok"),
        result("f", "skipped", verdict="skipped"),
    ]
    for said in everywhere(write_run(tmp_path, FINE + others), capsys):
        assert "3 of 6 results compared with a reference" in said
        assert "all as expected" in said


@pytest.mark.parametrize(
    ("results", "finished"), [(FINE, False), ([result("a", "skipped", verdict="skipped")], True)]
)
def test_a_run_that_is_unfinished_or_only_skipped_is_not_as_expected(tmp_path, capsys, results, finished):
    for said in everywhere(write_run(tmp_path, results, finished=finished), capsys):
        assert "as expected" not in said


@cut_short
def test_the_page_and_junit_of_a_run_that_was_cut_short(tmp_path, command, make):
    make(tmp_path)
    command(report, tmp_path, "--junit", tmp_path / "all.xml")
    assert "Incomplete" in header(tmp_path)
    assert "as expected" not in header(tmp_path)
    assert [failures(tmp_path / name) for name in ("all.xml", "models.junit.xml")] == [1, 1]


def test_junit_fails_for_a_run_that_stopped_before_its_first_result(tmp_path, command):
    write_run(tmp_path, [], finished=False)
    with pytest.raises(UsageError, match="stopped early"):
        command(report, tmp_path, "--junit", tmp_path / "all.xml")
    assert failures(tmp_path / "all.xml") == 1


def test_a_finished_shard_is_whole_by_itself(tmp_path, command):
    for night in "ab":
        run = write_run(tmp_path / night / "shard-1", FINE, shard="1/2")
    write_report([run], run.folder)
    assert failures(run.folder / "models.junit.xml") == 0
    assert command(diff, tmp_path / "a" / "shard-1", run.folder)[0] == 0
    assert command(diff, tmp_path / "a", tmp_path / "b")[0] == 1


@cut_short
def test_diff_fails_if_either_run_was_cut_short(tmp_path, command, make):
    write_run(tmp_path / "whole", FINE)
    make(tmp_path / "short")
    status, printed = command(diff, tmp_path / "whole", tmp_path / "short")
    assert (status, "0 removed" in printed, "1 not run" in printed) == (1, True, True)
    assert command(diff, tmp_path / "short", tmp_path / "whole")[0] == 1


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (result("z"), "no case in common"),
        (result("a", suite="models", config="native-vmvx"), "add -c native-cpu -c native-vmvx"),
        (result("a", "skipped", suite="models"), "was skipped"),
    ],
)
def test_diff_exits_2_for_runs_with_nothing_in_common(tmp_path, capsys, other, cause):
    write_run(tmp_path / "old", FINE)
    write_run(tmp_path / "new", [other])
    assert cli.main(["diff", str(tmp_path / "old"), str(tmp_path / "new")]) == 2
    assert cause in capsys.readouterr().err


def test_diff_never_compares_the_only_night_with_itself(tmp_path, command):
    write_run(tmp_path / "monday", FINE)
    for arguments in ([tmp_path], [tmp_path, tmp_path / "monday"]):
        with pytest.raises(UsageError, match="no night before monday"):
            command(diff, *arguments)


def test_a_runs_own_report_links_to_its_files_after_a_move(tmp_path):
    run = write_run(tmp_path / "run", [result("a", "error", artifacts="artifacts/a")])
    (run.folder / "artifacts" / "a").mkdir(parents=True)
    write_report([run], run.folder)
    moved = shutil.move(run.folder, tmp_path / "elsewhere")
    page = (moved / "index.html").read_text(encoding="utf-8")
    assert '"./artifacts/a"' in page
    assert str(tmp_path) not in page
