"""The page, opened from disk in headless Chromium."""

import json
import shutil

import pytest
from sample_runs import result, write_run

from harness.report import write_report

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)  # for a busy CI machine

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "</script><!--<img src=x onerror=\"document.title='ran'\">{{ 7*7 }} & é"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs chromium on PATH")


def night(flaky_outcome):
    upstream = {"config": "upstream-cpu", "verdict": "expected-failure"}
    return [
        *(result(f"add_{n}", ops=["Add"], verdict="ok") for n in range(100)),
        *(result(f"lstm_{n}", ops=["LSTM"], verdict="ok") for n in range(3)),
        *(result(f"lstm_{n}", "error", signature="no loops", ops=["LSTM"], **upstream) for n in range(3)),
        result(
            "div", "crash", "run", "SIGFPE", ops=["Div"], verdict="new-failure",
            message="Integer divide by zero", reproduce="iree-run-module 'a b.vmfb'", artifacts="files/a #b",
        ),
        result(
            MARKUP, "error", signature=MARKUP, config=MARKUP, ops=[MARKUP], opsets={"": 1},
            message=MARKUP, artifacts="../elsewhere",
        ),
        result("dynamic/add_0", "mismatch", ops=["Add"], variant="dynamic"),
        result("sort", flaky_outcome, ops=["aten.sort"], weak=True),
        result("speech", "error", signature="no loops", suite="models", ops=["Add", "LSTM"], **upstream),
    ]  # fmt: skip


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("my réport")
    nights = enumerate(["pass", "timeout", "pass"], start=1)
    runs = [write_run(folder / str(day), night(outcome), day) for day, outcome in nights]
    group = {
        "outcome": "error",
        "stage": "compile",
        "signature": "no loops",
        "folder": "triage/1",
        "ops": ["LSTM"],
    }
    (folder / "3" / "triage").mkdir()
    (folder / "3" / "triage" / "index.json").write_text(json.dumps({"format": 1, "groups": [group]}))
    return write_report(runs, folder)


@pytest.fixture(scope="module")
def tab():
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        yield browser.new_context(offline=True).new_page()
        browser.close()


@pytest.fixture
def page(tab, report):
    """Each test also checks that the page raises no error and asks for no other file."""
    errors, requests = [], set()
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("request", lambda request: requests.add(request.url.partition("#")[0]))
    tab.goto(report.as_uri())
    yield tab
    assert errors == []
    assert requests == {report.as_uri()}


def names(page):
    return page.locator(".row summary code")


def test_totals_causes_and_paging(page):
    row = page.locator("#totals tr", has_text="native-cpu").first
    expect(row.locator("td.number")).to_have_text(["98.1%", "106", "104", "0", "1", "1"])
    expect(row.locator("svg rect")).to_have_count(3)
    expect(page.locator(".cause b")).to_have_text(["4", "1", "1", "1"])
    expect(names(page).first).to_have_text("ops/div")
    expect(names(page)).to_have_count(60)
    page.click("text=Show more")
    expect(names(page)).to_have_count(111)


def test_search_finds_a_message_and_shows_how_to_reproduce(page):
    page.fill("#search", "DIVIDE zero")
    expect(names(page)).to_have_text(["ops/div"])
    expect(page.locator(".detail pre")).to_have_text(["Integer divide by zero", "iree-run-module 'a b.vmfb'"])
    expect(page.get_by_text("MLIR and inputs")).to_have_attribute("href", "./3/files/a%20%23b")


def test_filters_combine_and_survive_a_reload(page):
    page.select_option("[name=config]", "native-cpu")
    page.select_option("[name=outcome]", "failed")
    page.reload()
    expect(names(page)).to_have_text(["ops/div", "ops/dynamic/add_0"])
    page.click(".cause.mismatch button")
    expect(names(page)).to_have_text(["ops/dynamic/add_0"])
    page.click("text=Clear")
    expect(page.locator("#result-count")).to_have_text("111 of 111 results")


def test_tables_link_to_the_cases_they_count(page):
    lstm_cases = [f"ops/lstm_{n}" for n in range(3)]
    for link in ("#matrix-1 >> text=0/3", "#blockers td.number a"):
        page.click(link)
        expect(names(page)).to_have_text(lstm_cases)
        expect(page.locator(".detail").first).to_contain_text("frontend: the same target works")
        page.click("text=Clear")
    page.click("#disagreements td.number a")
    expect(names(page)).to_have_text(lstm_cases * 2)
    expect(page.locator(".cause .reduced")).to_have_attribute("href", "./3/triage/1")


def test_matrices_and_history(page):
    page.check("#matrix-1 [type=checkbox]")
    expect(page.locator("#matrix-1 tbody th:visible")).to_have_text(["Div", "LSTM", MARKUP])
    page.fill("#matrix-1 [type=text]", "di")
    expect(page.locator("#matrix-1 tbody th:visible")).to_have_text(["Div"])
    expect(page.locator("#matrix-2 tbody th")).to_have_text(["aten.sort"])
    expect(page.locator("#flaky tbody th")).to_have_text(["ops/sort"])
    expect(page.locator("#history .series circle")).to_have_count(12)


def test_users_text_stays_text(page):
    page.locator("#totals").get_by_role("link", name=MARKUP).first.click()
    expect(names(page)).to_have_text([f"ops/{MARKUP}"])
    expect(page.locator(".detail pre")).to_have_text(MARKUP)
    expect(page.locator("img")).to_have_count(0)
    expect(page.get_by_text("MLIR and inputs")).to_have_count(0)
    assert page.title() == "models, ops · harness report"
