import re

from docs import reference
from tests.support import CHECKOUT


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run: .venv/bin/python -m docs.reference"


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def test_links_lead_somewhere():
    for page in (CHECKOUT / "README.md", *(CHECKOUT / "docs").glob("*.md")):
        for file, place in re.findall(r"\]\(([\w/-]+\.md|)#?([\w-]*)\)", page.read_text()):
            text = (page.parent / file if file else page).read_text()
            headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            assert place in ["", *map(anchor, headings)], page


def test_the_readme_lists_every_page():
    listed = re.findall(r"\| \[.*\]\(docs/(.*)\) \|", (CHECKOUT / "README.md").read_text())
    assert sorted(listed) == sorted(page.name for page in (CHECKOUT / "docs").glob("*.md"))
