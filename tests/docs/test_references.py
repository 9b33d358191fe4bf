"""What the pages link to or name exists, and so do the pages that the code cites."""

import re

import pytest
from pages import MANUAL, PAGES, README, ROOT, prose_of, sources, spans_of
from vendor_shell import BUILD

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def links_of(page):
    """Each as a file and an anchor. Those to other sites are left out."""
    prose = re.sub(r"`[^`]+`", "code", prose_of(page))
    for target in re.findall(r'(?:\]\(|src=")([^)"\s]+)', prose):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    """As GitHub makes them."""
    prose = prose_of(page)
    anchors = set(re.findall(r'<a (?:id|name)="([^"]+)"', prose))
    titles = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    slugs = [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
    for i, slug in enumerate(slugs):
        earlier = slugs[:i].count(slug)
        anchors.add(f"{slug}-{earlier}" if earlier else slug)
    return anchors


@every_page
def test_links_lead_somewhere(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in set(links_of(page))
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert not broken


def test_the_readme_lists_every_page():
    assert not set(PAGES) - {README} - {file for file, _ in links_of(README)}


def test_the_pages_that_the_code_cites_exist():
    missing = [
        f"{file}: {name}"
        for file, text in sources().items()
        for name in re.findall(r"\bdocs/\w+\.md", text)
        if not (ROOT / name).exists()
    ]
    assert not missing


def test_the_variables_options_and_constants_that_are_named_exist():
    known = {name for text in sources().values() for name in re.findall(r"TENON_\w+", text)}
    unknown = [
        f"{page.name}: {name}"
        for page in MANUAL
        for name in set(re.findall(r"\bTENON_[A-Z0-9_]*[A-Z0-9]\b", page.read_text())) - known
    ]
    assert not unknown


@every_page
def test_the_files_and_headers_that_are_named_exist(page):
    folders = {file.relative_to(ROOT).parts[0] for file in sources()}
    missing = []
    for word in " ".join(spans_of(page)).split():
        if header := re.fullmatch(r"<(tenon/[\w./]*)>", word):
            places = [ROOT / "sdk_include", ROOT / "core/include", BUILD / "include"]
            missing += [] if any((place / header[1]).exists() for place in places) else [word]
        elif (path := re.fullmatch(r"(\w+)/[a-z0-9_./]+", word)) and path[1] in folders:
            missing += [] if (ROOT / word).exists() else [word]
    assert not missing
