import re

from docs import reference
from tests.support import CHECKOUT


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.page(), "run: .venv/bin/python -m docs.reference"


def test_links_lead_somewhere():
    for page in (CHECKOUT / "README.md", *(CHECKOUT / "docs").glob("*.md")):
        for file, anchor in re.findall(r"\]\(([\w/]+\.md)#?([\w-]*)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text(), re.MULTILINE)
            assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)], (
                page
            )
