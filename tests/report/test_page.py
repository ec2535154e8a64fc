"""A full-size report, moved away from its runs and opened from disk in headless Chromium."""

import re
import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from sample_nights import write_triage_index
from sample_runs import result, write_run

from harness import cli
from harness.core.measures import Difference, Noise

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = "</script><!--<img src=x onerror=\"document.title='ran'\">{{ 7*7 }} & é"
LONG = "test_" + "a_very_long_name_" * 8
VIEWS = [
    "changes",
    "totals",
    "results",
    "onnx-ops",
    "aten-ops",
    "models",
    "blockers",
    "configs",
    "history",
    "runs",
]
BORDER = Difference(0, [3, 4], 4, 0.5, 0.25, 12.0, "on the border of axis 1", ["9000", "9000", "9003"])
ONNX = {"opsets": {"": 14}}
UPSTREAM = {"config": "upstream-cpu", "verdict": "expected-failure"}


def bulk():
    """As many cases and ops as the built-in suites have, on three configs."""
    for config in ("native-cpu", "native-vmvx", "upstream-cpu"):
        for n in range(2200):
            yield result(f"op_{n}", ops=[f"Op{n % 200}"], config=config, verdict="ok", **ONNX)
        for n in range(1100):
            yield result(f"aten_{n}", suite="torch", ops=[f"aten.op{n % 300}"], config=config, verdict="ok")


def night(day):
    return [
        *bulk(),
        result("add", ops=["Add"], verdict="ok", noise=Noise(0.0013, 0.0019), **ONNX),
        *(result(f"lstm_{n}", ops=["LSTM"], verdict="ok") for n in range(3)),
        *(result(f"lstm_{n}", "error", signature="no loops", ops=["LSTM"], **UPSTREAM) for n in range(3)),
        result("div_expanded", "error", signature="too deep", ops=["Add", "Div"], verdict="expected-failure"),
        result(
            "div", "crash" if day == 3 else "pass", "run", "SIGFPE", ops=["Div"], verdict="new-failure",
            message="Integer divide by zero", reproduce="iree-run-module 'a b.vmfb'", artifacts="files/a #b",
        ),
        result(
            MARKUP, "error", signature=MARKUP, config=MARKUP, ops=[MARKUP], opsets={"": 1},
            message=MARKUP, artifacts="../2", notes=[MARKUP], links=["javascript:alert(1)"],
        ),
        result(
            f"dynamic/{LONG}", "mismatch", signature=LONG, ops=["Add"], variant="dynamic", difference=BORDER
        ),
        result("sort", "timeout" if day == 2 else "pass", suite="torch", ops=["aten.sort"], weak=True),
        result("speech", "error", signature="no loops", suite="models", ops=["Add", "LSTM"], **UPSTREAM),
        result("sum", "error", signature="illegal onnx.Op7", suite="models", ops=["Op7"], **UPSTREAM),
        result("sum2", "error", signature="illegal onnx.Op7", suite="models", ops=["Op7"], **UPSTREAM),
        result("slow", suite="models", timings={"compile": 100.0}),
        result("quick", suite="models", timings={"compile": 9.0}),
    ]  # fmt: skip


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my réport")
    for day in (1, 2, 3):
        last = write_run(folder / "runs" / str(day), night(day), day, command=["harness", "run", LONG]).folder
    write_triage_index(last, "no loops", ["LSTM"])
    (last / "files" / "a #b").mkdir(parents=True)
    (last / "files" / "a #b" / "module 1.mlir").write_text("the module")
    assert cli.main(["report", str(folder / "runs"), "--out", str(folder / "out")]) == 0
    shutil.rmtree(folder / "runs")
    return (folder / "out").rename(folder / "moved") / "index.html"


def names(page):
    return page.locator("#rows summary code")


def shown(page):
    """The view that is on the screen, the tab that is marked, and the view in the address."""
    return page.evaluate("""[
        [...document.querySelectorAll('.view')].filter(v => v.checkVisibility()).map(v => v.id).join(),
        document.querySelector('nav [aria-current]').hash.slice(1),
        location.hash.slice(1).split('?')[0],
    ]""")


def target(link):
    return Path(url2pathname(urlparse(link.evaluate("link => link.href")).path))


def test_the_top_bar_and_back_keep_view_and_address_together(visit, report):
    page = visit(report, "#no-such-view")
    assert shown(page) == ["changes"] * 3
    expect(page.locator("nav a")).to_have_count(len(VIEWS))
    for view in VIEWS[1:]:
        page.click(f"nav [href='#{view}']")
        assert shown(page) == [view] * 3
    for view in reversed(VIEWS[:-1]):
        page.go_back()
        assert shown(page) == [view] * 3


@pytest.mark.parametrize("view", [view for view in VIEWS if view not in ("results", "history", "runs")])
def test_a_views_links_lead_to_results_and_back(visit, report, view):
    page = visit(report, f"#{view}")
    # Every link finds results, and one that is a number finds that many.
    wrong = page.evaluate(
        """view => [...document.querySelectorAll(`#${view} a[href^="#results?"]`)].filter((link, i) => {
            if (i > 60) return false;
            const found = matching(new URLSearchParams(link.hash.split('?')[1])).length;
            const [, number] = link.textContent.replaceAll(',', '').match(/^(\\d+)$/) ?? [];
            return !found || (number && !link.hash.includes('pattern=') && found !== Number(number));
        }).map(link => link.hash)""",
        view,
    )
    assert wrong == []
    page.locator(f"#{view} a[href^='#results?']").first.click()
    assert shown(page) == ["results"] * 3
    expect(names(page).first).to_be_visible()
    page.go_back()
    assert shown(page) == [view] * 3


def test_every_view_fits_a_phone(visit, report):
    page = visit(report, width=360)
    sticking_out = """[...document.querySelectorAll('body, a, td, th, button, select, input, code, figure')]
        .filter(node => node.getBoundingClientRect().right > innerWidth
            || (node.matches('body, td') && node.scrollWidth > node.clientWidth + 1))
        .map(node => node.outerHTML.slice(0, 200))"""
    for view in VIEWS:
        page.click(f"nav [href='#{view}']")
        assert (view, page.evaluate(sticking_out)) == (view, [])
    page.fill("#search", "very_long")
    expect(page.locator(".detail")).to_be_visible()
    assert page.evaluate(sticking_out) == []
    page.click("nav >> text=ONNX ops")
    page.click("#onnx-ops thead >> text=models blocked")
    cell = page.locator("#onnx-ops tbody tr").first.locator("td").nth(2)
    assert cell.evaluate("cell => [getComputedStyle(cell, '::before').content, cell.textContent]") == [
        '"models blocked"',
        "2",
    ]


def test_totals_causes_and_paging(visit, report):
    page = visit(report, "#totals")
    row = page.locator("#totals tr", has_text="native-cpu").first
    expect(row.locator("td.number")).to_have_text(["99.9%", "3,310", "3,307", "1", "1", "1"])
    expect(page.locator("#conclusion")).to_contain_text("9,908 of 9,917 results compared with a reference")
    page.locator("#top-causes button").first.click()
    expect(page.locator("#result-count")).to_have_text("4 of 9,917 results")
    page.click("text=Clear")
    expect(page.locator("#causes button b")).to_have_text(["4", "2", "1", "1", "1", "1"])
    expect(names(page).first).to_have_text("ops/div")
    expect(names(page)).to_have_count(60)
    page.click("text=Show more")
    expect(names(page)).to_have_count(120)


def test_search_finds_messages_and_verdicts_and_is_one_step_back(visit, report):
    page = visit(report, "#models")
    page.locator("#search").press_sequentially("DIVIDE ze")
    expect(names(page)).to_have_text(["ops/div"])
    expect(page.locator("#rows pre")).to_have_text(["Integer divide by zero", "iree-run-module 'a b.vmfb'"])
    for words in ("new-failure", "new failure"):
        page.fill("#search", words)
        expect(names(page)).to_have_text(["ops/div"])
    page.go_back()
    assert shown(page) == ["models"] * 3
    expect(page.locator("#search")).to_have_value("")


def test_filters_combine_and_survive_a_reload_and_back(visit, report):
    page = visit(report, "#results")
    page.select_option("[name=config]", "native-cpu")
    page.select_option("[name=outcome]", "failed")
    page.click("#causes .crash button")
    page.reload()
    expect(names(page)).to_have_text(["ops/div"])
    page.go_back()
    expect(names(page)).to_have_count(3)
    expect(page.locator(".cause.selected")).to_have_count(0)
    page.go_back()
    expect(page.locator("[name=outcome]")).to_have_value("")
    page.click("nav >> text=Results")
    expect(page.locator("#result-count")).to_have_text("9,917 of 9,917 results")
    expect(page.locator("[name=config]")).to_have_value("")


def test_a_filter_that_matches_nothing_says_so(visit, report):
    page = visit(report, "#results?cause=16&config=gone")
    expect(page.locator("#rows")).to_have_text("No result in this report has that cause.")
    expect(page.locator("#chosen .chip")).to_have_text(["× cause: 16", "× config: gone"])  # noqa: RUF001


def test_ops_are_ranked_sorted_and_narrowed(visit, report):
    page = visit(report, "#onnx-ops?failing=yes")
    ops = page.locator("#onnx-ops tbody th:visible")
    expect(ops).to_have_text(["LSTM", "Div", MARKUP])
    page.uncheck("#onnx-ops [name=failing]")
    page.click("#onnx-ops thead >> text=models blocked")
    page.reload()
    expect(ops.first).to_have_text("Op7")
    page.fill("#onnx-ops [name=name]", "add")
    expect(page.locator("#onnx-ops tbody tr:visible .score")).to_have_text("1/1 (+1)")
    page.click("#onnx-ops tbody tr:visible .score a")
    expect(names(page)).to_have_text(["ops/div_expanded", "ops/add"])
    page.go_back()
    expect(ops).to_have_text(["Add"])
    assert page.url.endswith("#onnx-ops?sort=-models+blocked&name=add")


def test_models_sort_by_number(visit, report):
    page = visit(report, "#models")
    for first in (["slow", "quick"], ["quick", "slow"]):
        page.click("#models thead >> text=compile")
        assert page.locator("#models tbody th").all_inner_texts()[:2] == first


def test_links_to_files_survive_the_move(visit, report):
    page = visit(report, "#results?case=ops/div")
    assert target(page.get_by_text("module 1.mlir")).read_text() == "the module"
    assert target(page.get_by_text("MLIR and inputs")).is_dir()
    page = visit(report, "#results?case=ops/lstm_0&config=upstream-cpu")
    expect(page.locator(".detail")).to_contain_text("frontend: the same target works")
    for place in ("#causes", ".detail"):
        assert target(page.locator(place).get_by_text("issue.md")).read_text() == "the issue"
    downloads = page.locator("#runs a").all()
    assert len(downloads) > 10
    assert all(target(link).is_file() for link in downloads)


def test_history_has_a_point_for_each_night(visit, report):
    page = visit(report, "#history")
    expect(page.locator("#history .series").first.locator("circle")).to_have_count(3)
    expect(page.locator("#nights tbody th")).to_have_text(["3", "2", "1"])


def test_users_text_stays_text(visit, report):
    page = visit(report, "#totals")
    page.locator("#totals th").get_by_role("link", name=MARKUP).click()
    expect(names(page)).to_have_text([f"ops/{MARKUP}"])
    expect(page.locator(".detail pre")).to_have_text(MARKUP)
    expect(page.locator(".detail .notes")).to_have_text(f"{MARKUP} javascript:alert(1)")
    expect(page.locator("img, .notes a")).to_have_count(0)
    expect(page.get_by_text("MLIR and inputs")).to_have_count(0)
    expect(page).to_have_title(re.compile("^models, ops, torch · harness report$"))


def test_a_pass_by_rounding_shows_both_errors_and_a_mismatch_its_picture(visit, report):
    page = visit(report)
    page.get_by_text("pass, rounding").click()
    expect(names(page)).to_have_text(["ops/add"])
    expect(page.locator("#rows .detail")).to_contain_text("error 0.0013 against the reference's own 0.0019")
    page = visit(report, "#results?outcome=mismatch")
    expect(page.locator("#rows .detail")).to_contain_text("on the border of axis 1")
    expect(page.locator("#rows .picture rect")).to_have_count(4)
