"""Every relative link in the README, the changelog and the manual leads to a file, and to a heading in it."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def without_code_blocks(page):
    return re.sub(r"^ *```.*?^ *```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them: a heading that comes again gets -1, -2 and so on."""
    headings = re.findall(r"^#+ +(.+)$", without_code_blocks(page), re.MULTILINE)
    names = Counter(re.sub(r"\]\(.*?\)|[^\w -]", "", text.strip().lower()).replace(" ", "-") for text in headings)
    return {f"{name}-{repeat}" if repeat else name for name, count in names.items() for repeat in range(count)}


def broken_links(page):
    prose = re.sub(r"`[^`]*`", "", without_code_blocks(page))
    for link in re.findall(r"(?:\]\(|^\[[^\]]+\]: +)([^)\s]+)", prose, re.MULTILINE):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and target.suffix == ".md" and url.fragment not in anchors(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert list(broken_links(page)) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The `a_b` key\n[ok](#the-a_b-key) [ok](page.md) [`x`](gone.md) ![x](gone.png) [x](page.md#gone)")
    assert list(broken_links(page)) == ["gone.md", "gone.png", "page.md#gone"]
