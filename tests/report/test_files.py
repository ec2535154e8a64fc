import csv
import json
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from sample_runs import result, write_run

from harness.cli import report
from harness.core import text
from harness.core.errors import UsageError
from harness.report import write_report

MODELS = [
    result(
        "bert",
        suite="models",
        ops=["Add"],
        max_error=2.5e-6,
        peak_memory=3 * 2**29,
        timings={"compile": 31.25, "inference": 0.12, "reference_inference": 0.05},
    ),
    result("known", "error", suite="models", ops=["Add"], verdict="expected-failure"),
    result("new", "crash", "run", "SIGFPE\x00", suite="models", message="<trace>\x1b", verdict="new-failure"),
    result("mended", suite="models", verdict="unexpected-pass"),
    result("offline", "skipped", suite="models"),
]


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_model_tables(tmp_path, command):
    write_run(tmp_path, MODELS)
    status, printed = command(report, tmp_path)
    shown = "bert native-cpu pass compare 2.5e-06 31.2 s 1.50 GiB 120 ms 50 ms 2.40x"
    assert status == 0
    assert shown in " ".join(printed.split())
    assert shown in (tmp_path / "models.md").read_text().replace(" | ", " ")
    bert = rows(tmp_path / "models.csv")[0]
    assert (bert["compile (s)"], bert["peak memory (bytes)"]) == ("31.25", str(3 * 2**29))
    suite = ElementTree.parse(tmp_path / "models.junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite.get("skipped")) == ("5", "2", "2")
    failed = [case.get("name") for case in suite if case.find("failure") is not None]
    assert failed == ["models/mended", "models/new"]
    assert suite.find("testcase/properties/property[@name='inference_seconds']").get("value") == "0.12"


def test_paths_in_a_sweep_are_models_and_old_tables_do_not_linger(tmp_path):
    results = [result("zoo/a", suite="", ops=["Add"])]
    write_report([write_run(tmp_path, results, command=["harness", "sweep", "zoo"])], tmp_path)
    assert [(tmp_path / name).exists() for name in ("models.csv", "ops.csv")] == [True, False]
    write_report([write_run(tmp_path, results, command=["harness", "run", "zoo"])], tmp_path)
    assert [(tmp_path / name).exists() for name in ("models.csv", "ops.csv")] == [False, True]


def test_the_op_table_comes_from_merged_shards_and_leaves_out_models(tmp_path, command):
    add = {"ops": ["Add"], "opsets": {"": 14}}
    write_run(tmp_path / "1", [result("a", **add), result("a", "error", config="upstream-cpu", **add)])
    write_run(tmp_path / "2", [result("b", **add), *MODELS])
    table = tmp_path / "docs" / "op-coverage.md"
    command(report, tmp_path / "1", tmp_path / "2", "--out", tmp_path / "all", "--op-table", table)
    assert "| op | opsets | native-cpu | upstream-cpu |" in table.read_text()
    assert "| Add | 14 | 2/2 | 0/1 |" in table.read_text()
    assert [(row["config"], row["cases"]) for row in rows(tmp_path / "all" / "totals.csv")] == [
        ("native-cpu", "7"),
        ("upstream-cpu", "1"),
    ]


def test_a_run_with_no_op_cases_leaves_the_op_table_alone(tmp_path, command):
    write_run(tmp_path, MODELS)
    with pytest.raises(UsageError, match="no op cases"):
        command(report, tmp_path, "--op-table", tmp_path / "table.md")
    assert not (tmp_path / "table.md").exists()


def test_the_latest_run_counts_whatever_the_order_given(tmp_path, command):
    write_run(tmp_path / "new", [result("a", "error")], day=2)
    write_run(tmp_path / "old", [result("a"), result("b")], day=1)
    command(report, tmp_path / "new", tmp_path / "old", "--out", tmp_path)
    assert [row["outcome"] for row in rows(tmp_path / "results.csv")] == ["error"]
    assert [row["native-cpu"] for row in rows(tmp_path / "history.csv")] == ["1.0", "0.0"]
    assert [row["change"] for row in rows(tmp_path / "changes.csv")] == ["broke", "removed"]


@pytest.mark.parametrize(
    "words", ["a | b", "<img src=x>", "[a](b) ![c](d)", "*a* __b__ `c` ~~d~~", "a\\|b &amp;", "_a_ test_b_c"]
)
def test_markdown_shows_users_text_as_it_is(words):
    tokens = MarkdownIt("js-default", {"html": True}).parse(f"| h |\n|---|\n| {text.markdown(words)} |\n")
    cell = [token for token in tokens if token.type == "inline"][-1]
    assert [(child.type, child.content) for child in cell.children] == [("text", words)]


def test_csv_holds_no_formula_and_any_file_name_can_be_reported(tmp_path):
    odd = result(
        "=1+1", "error", signature='@a,"b"\nc', suite="", message="-x", ops=["\udcff"], max_error=-1.5
    )
    write_report([write_run(tmp_path, [odd, result("\udcff")])], tmp_path)
    first, second = rows(tmp_path / "results.csv")
    assert (first["case"], first["signature"], first["message"]) == ("'=1+1", '\'@a,"b"\nc', "'-x")
    assert (first["max_error"], second["case"]) == ("-1.5", "ops/\\udcff")


def test_a_broken_triage_index_costs_only_its_links(tmp_path):
    (tmp_path / "triage").mkdir()
    (tmp_path / "triage" / "index.json").write_text(json.dumps({"groups": [{"folder": "triage/1"}]}))
    page = write_report([write_run(tmp_path, [result("a", "error")])], tmp_path)
    assert "index.json: &#39;outcome&#39; is missing" in page.read_text(encoding="utf-8")


def test_a_rate_never_rounds_to_all_or_none():
    assert [text.percent(share) for share in (0, 1e-5, 0.99999, 1)] == ["0.0%", "0.1%", "99.9%", "100.0%"]
