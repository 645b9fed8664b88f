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


def test_only_the_code_of_a_kind_of_card_names_a_vendor():
    """But for the names of keys, kinds and roles, and the imports that choose a kind."""
    names = r"(?i)\b(\w+_)?(nvidia|cuda)_\w*|\bNvidiaStages|import.*|[`\"]?nvidia[`\",].*"
    source = CHECKOUT / "src/llamaops"
    lists = ("config/schema.py", "config/provisioning.py", "agent/profile/keys.py")
    for file in source.rglob("*.py"):
        path = file.relative_to(source).as_posix()
        if not re.search("agent/gpu/|nvidia", path) and path not in lists:
            text = re.sub(names, "", re.sub(r"(?m)^from .*", "", file.read_text()))
            assert not re.findall(r"(?i)nvidia|cuda|\bamd\b|\bintel\b|rocm|vulkan", text), path
