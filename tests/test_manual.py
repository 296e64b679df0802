"""The manual's links lead somewhere, and its table of settings is the code's."""

import re
from pathlib import Path

import pytest

from streamrep.core.settings_table import BY_NAME
from streamrep.ledger.settings import AgentSettings

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_has_its_file_and_heading(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_every_page_that_the_code_names_exists():
    named = {
        name
        for path in ROOT.glob("streamrep/**/*.py")
        for name in re.findall(r"docs/[\w-]+/[\w/-]+\.\w+", path.read_text("utf-8"))
    }
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_every_setting_is_in_the_table_and_in_the_reference():
    assert AgentSettings.model_fields.keys() - BY_NAME.keys() == {"dim"}
    reference = (ROOT / "docs/reference/settings.md").read_text("utf-8")
    for setting in BY_NAME.values():
        assert (
            f"| `{setting.name}` | `{setting.option}` | {setting.default} | {setting.meaning} |" in reference
        )
