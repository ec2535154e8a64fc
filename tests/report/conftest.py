import argparse
import shutil

import pytest

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture
def command(capsys):
    """Runs a command's module, and gives its exit status and what it printed."""

    def run(module, *arguments):
        parser = argparse.ArgumentParser()
        module.add_arguments(parser)
        status = module.main(parser.parse_args([str(argument) for argument in arguments]))
        return status, capsys.readouterr().out

    return run


@pytest.fixture(scope="module")
def tab():
    playwright = pytest.importorskip("playwright.sync_api")
    if CHROMIUM is None:
        pytest.skip("needs chromium on PATH")
    playwright.expect.set_options(timeout=30_000)  # for a busy CI machine
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        yield browser.new_context(offline=True, permissions=["clipboard-read", "clipboard-write"]).new_page()
        browser.close()


@pytest.fixture
def visit(tab):
    """Opens a page from disk, and checks afterwards that it raised no error and asked for no other file."""
    errors, requests, opened = [], set(), set()
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "request": lambda request: requests.add(request.url.partition("#")[0]),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(file, address="", width=1280):
        opened.add(file.as_uri())
        tab.goto("about:blank")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(file.as_uri() + address)
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert errors == []
    assert requests == opened
