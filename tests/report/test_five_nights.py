"""`harness report` and `harness diff` on five nights of shards: the files, and the page in a browser."""

import csv

import pytest
from sample_nights import LINK, NIGHTS, NOTE, write_nights

from harness import cli
from harness.cli import diff

expect = pytest.importorskip("playwright.sync_api").expect
BISECT = (
    "harness bisect ops/breaks_last --good 3.13.0 --bad 3.14.0 -c native-cpu --seed=3 --out reports/bisect-"
)


@pytest.fixture(scope="module")
def nightly(tmp_path_factory):
    folder = write_nights(tmp_path_factory.mktemp("nightly"))
    assert cli.main(["report", str(folder)]) == 0
    return folder


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def facts(page):
    return dict(zip(*(page.locator(f".detail {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True))


def test_changes_csv_says_what_changed_and_since_when(nightly):
    assert [(row["case"], row["change"], row["since"]) for row in rows(nightly / "changes.csv")] == [
        ("ops/breaks_last", "broke", NIGHTS[4]),
        ("ops/breaks_last_too", "broke", NIGHTS[4]),
        ("ops/breaks_unseen", "broke", NIGHTS[4]),
        ("ops/changes", "changed", NIGHTS[4]),
        ("ops/fixed", "fixed", NIGHTS[4]),
        ("ops/removed", "removed", NIGHTS[4]),
        ("ops/removed_beside_the_gap", "removed", NIGHTS[3]),
        ("ops/breaks_on_third", "broke", NIGHTS[2]),
        ("ops/flaky", "flaky", NIGHTS[1]),
    ]


def test_a_missing_shard_stays_in_its_night_and_a_removed_case_is_gone(nightly):
    nights = rows(nightly / "history.csv")
    assert [(night["night"], int(night["results"])) for night in nights] == list(
        zip(NIGHTS, [12, 12, 12, 8, 11], strict=True)
    )
    assert [night["incomplete"] for night in nights] == ["", "", "", "Only 1 of 2 shards are here (1).", ""]
    assert not [row for row in rows(nightly / "results.csv") if "removed" in row["case"]]


def test_the_summary_says_the_same(nightly):
    summary = (nightly / "report.md").read_text(encoding="utf-8")
    assert (
        "2026-03-05: 3 broke, 1 changed, 1 fixed, 1 removed, 1 flaky. 1 new result, with 1 failure."
        in summary
    )
    assert "**broke 2**, since 2026-03-05: crash at run: SIGFPE" in summary
    assert "**broke 1**, since 2026-03-03: error at compile: failed to legalize" in summary
    assert "iree-base-compiler 3.13.0 → 3.14.0" in summary
    assert BISECT in summary
    assert "harness bisect ops/fixed --good 3.14.0 --bad 3.13.0 -c native-cpu" in summary


@pytest.mark.parametrize("later", [[], [NIGHTS[4]], [""]])
def test_diff_compares_the_last_night_with_those_before(nightly, command, later):
    status, printed = command(diff, nightly, *(nightly / name for name in later))
    assert status == 1
    assert "From 2026-03-04 to 2026-03-05." in printed
    assert "10 results compared: 3 regressions, 2 fixes, 1 changed failure, 1 added, 1 removed" in printed
    assert "incomplete" not in printed


def test_the_page_opens_on_last_night(nightly, visit):
    page = visit(nightly / "index.html")
    expect(page.locator(".tile")).to_have_text(["3 broke", "1 changed", "1 fixed", "1 removed", "1 flaky"])
    groups = page.locator("#changes-last .change")
    expect(groups.locator(".heading .pill")).to_have_text(
        ["broke 2", "broke 1", "changed 1", "fixed 1", "removed 1"]
    )
    expect(groups.first.locator("summary code")).to_have_text(["ops/breaks_last", "ops/breaks_last_too"])
    expect(groups.first.locator(".version")).to_have_text("iree-base-compiler 3.13.0 → 3.14.0")
    expect(groups.last).to_contain_text("ops/removed")
    expect(page.locator("#changes-failing")).to_contain_text("breaks_on_third --good 3.12.0 --bad 3.13.0")
    expect(page.locator("#changes-flaky summary code")).to_have_text(["ops/flaky"])
    groups.first.get_by_text("Copy").click()
    assert page.evaluate("navigator.clipboard.readText()").startswith(BISECT)
    page.click(".tile.broke")
    expect(page.locator("#result-count")).to_have_text("3 of 11 results")


@pytest.mark.parametrize(
    ("case", "strip", "dates"),
    [
        ("breaks_on_third", "pass pass error error error", [NIGHTS[1], NIGHTS[2], None]),
        ("breaks_unseen", "pass pass pass not-run error", [NIGHTS[2], NIGHTS[4], None]),
        ("changes", "pass error error error crash", [NIGHTS[0], NIGHTS[1], NIGHTS[4]]),
        ("added", "absent absent absent absent error", ["never, in these nights", NIGHTS[4], None]),
        (
            "known",
            "mismatch mismatch mismatch not-run mismatch",
            ["never, in these nights", f"{NIGHTS[0]} or before", None],
        ),
    ],
)
def test_a_result_shows_its_nights(nightly, visit, case, strip, dates):
    page = visit(nightly / "index.html", f"#results?case=ops/{case}")
    assert (
        page.locator(".detail .strip i").evaluate_all("cells => cells.map(c => c.className)") == strip.split()
    )
    shown = facts(page)
    assert [shown.get(name) for name in ("last pass", "failing since", "this failure since")] == dates


def test_a_result_shows_the_lines_of_its_times_and_sizes(nightly, visit):
    page = visit(nightly / "index.html", "#results?case=ops/steady_in_the_gap")
    expect(page.locator("figcaption b")).to_have_text(["6 s", "4 ms", "256 MiB", "10 KiB", "11"])
    points = [f"{NIGHTS[night]}: {7 + night}" for night in (0, 1, 2, 4)]
    expect(page.locator("figure").last.locator("title")).to_have_text(points)


def test_notes_and_links_are_shown_with_the_result_and_its_cause(nightly, visit):
    page = visit(nightly / "index.html", "#results?q=stored+output")
    for place in (".cause", ".detail"):
        expect(page.locator(f"#results {place} .notes")).to_contain_text(NOTE)
        expect(page.locator(f"#results {place} .notes a")).to_have_attribute("href", LINK)


def test_a_link_to_a_cause_holds_the_next_day(nightly, visit, tmp_path):
    cli.main(["report", str(write_nights(tmp_path, nights=3))])
    page = visit(tmp_path / "index.html", "#results")
    page.click("#causes .mismatch button")
    page = visit(nightly / "index.html", "#" + page.url.partition("#")[2])
    expect(page.locator("#rows summary code")).to_have_text(["ops/known"])


def test_a_last_night_with_a_missing_shard_is_incomplete(visit, tmp_path):
    cli.main(["report", str(write_nights(tmp_path, nights=4))])
    page = visit(tmp_path / "index.html")
    expect(page.locator("header")).to_contain_text("Incomplete")
    page.click("text=Show the older results")
    older = ["ops/known", "ops/breaks_unseen", "ops/steady_in_the_gap"]
    expect(page.locator("#rows summary code")).to_have_text(older)
