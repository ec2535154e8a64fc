import subprocess
import sys

import pytest
from rich.text import Text
from sample_runs import info, result

from harness.core.results import Run
from harness.report import terminal


@pytest.fixture
def summary(capsys, tmp_path):
    def printed(results, notes=(), **fields):
        terminal.print_summary(Run(tmp_path / "my run", info(**fields), results), notes)
        return capsys.readouterr().out

    return printed


def test_each_surprise_has_its_own_label(summary):
    printed = summary(
        [
            result("a", "error", verdict="new-failure", message="what happened", reproduce="how to see it"),
            result("b", verdict="unexpected-pass", expected="crash at run"),
            result("c", "crash", verdict="changed-failure", expected="error at compile"),
            result("d", "error", signature="reworded", verdict="changed-signature"),
        ],
        ["another toolchain"],
    )
    labels = ("new failure (1)", "unexpected pass (1)", "changed failure (1)", "changed signature (1)")
    details = (
        "what happened",
        "how to see it",
        "listed as crash at run",
        "another toolchain",
        "3 of 4 results",
    )
    assert [text for text in labels + details if text not in printed] == []
    assert printed.endswith("my run'\n")


def test_the_summary_stays_short(summary):
    failures = [result(f"c{n}", "error", signature=f"s{n % 300}", verdict="new-failure") for n in range(3000)]
    assert len(summary(failures).splitlines()) < 50


def test_an_interrupted_run_is_not_called_fine(summary):
    assert "all as expected" in summary([result("a", verdict="ok")])
    assert "all as expected" not in summary([result("a", verdict="ok")], finished=False)


def test_users_text_is_not_markup_or_escape_codes(summary):
    printed = summary(
        [result("[/red]:smile:", "error", verdict="new-failure", message="\x1b[2J", suite="models")]
    )
    assert printed.count("[/red]:smile:") == 2
    assert "\x1b" not in printed
    assert "\\x1b[2J" in printed


@pytest.mark.parametrize(
    ("on_terminal", "expected"), [("1", "2/2"), ("0", "2/2: 1 passed, 1 failed, 1 unexpected")]
)
def test_progress(capsys, monkeypatch, on_terminal, expected):
    monkeypatch.setenv("TTY_COMPATIBLE", on_terminal)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "_REDRAW_SECONDS", 0)
    monkeypatch.setattr(terminal, "_LOG_SECONDS", 0)
    with terminal.progress(2) as advance:
        advance(result("a"))
        advance(result("b", "error", verdict="new-failure"))
    printed = capsys.readouterr().err
    assert expected in printed
    assert ("\x1b" in printed) == (on_terminal == "1")


def test_a_narrow_terminal_breaks_no_name_or_number(summary, monkeypatch):
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm", "COLUMNS": "80"}.items():
        monkeypatch.setenv(name, value)
    printed = summary([result("a-model-with-a-long-name", suite="models", peak_memory=2**30)])
    lines = Text.from_ansi(printed).plain.splitlines()
    assert max(map(len, lines)) <= 80
    row = lines[lines.index("a-model-with-a-long-name") + 1]
    assert row.split() == ["native-cpu", "pass", "compare", "1.00", "GiB"]


def test_only_writing_a_report_imports_jinja():
    modules = "harness.cli.diff, harness.cli.report, harness.cli.xfail"
    code = f"import sys, {modules}; print(sorted({{'jinja2', 'numpy'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
