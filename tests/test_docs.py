"""The docs hold together: links lead somewhere, and every page can be reached from the README."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parent.parent
DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "xfail" / "README.md", *DOCS]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def local_links(page):
    """The file and the anchor of each link and picture that points into the repository."""
    for token in tokens(page):
        for child in token.children or ():
            address = urlsplit(child.attrGet("href") or child.attrGet("src") or "")
            if not address.scheme and (address.path or address.fragment):
                file = page.parent / unquote(address.path) if address.path else page
                yield file.resolve(), address.fragment


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    found = tokens(page)
    titles = [found[i + 1].content for i, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    return [
        (file.name, anchor)
        for file, anchor in local_links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `top`\n\n[a](#the-top) [b](#bottom) ![c](gone.png) [d](https://example.com/e)\n")
    assert broken_links(page) == [("page.md", "bottom"), ("gone.png", "")]


def test_the_readme_lists_every_page():
    listed = {file for file, _ in local_links(ROOT / "README.md")}
    assert [page.name for page in DOCS if page.resolve() not in listed] == []


def test_pages_that_the_code_cites_exist():
    cited = {
        name
        for file in (ROOT / "harness").rglob("*.py")
        for name in re.findall(r"docs/[\w/-]+\.md", file.read_text(encoding="utf-8"))
    }
    assert "docs/custom-ops.md" in cited
    assert [name for name in cited if not (ROOT / name).exists()] == []
