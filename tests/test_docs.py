"""The manual keeps up with the code."""

import re

import click
import pytest

import harness
from harness.cli.main import cli
from harness.core.verdict import TABLE
from tests.samples import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


def read(name):
    return (ROOT / "docs" / name).read_text()


def links(page):
    """Each link within the project, as the file and the anchor that it names."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / path if path else page
        yield file.resolve(), anchor


def anchors(page):
    """The anchors that GitHub makes of a page's headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def page_id(page):
    return str(page.relative_to(ROOT))


def commands(group=cli, path="harness"):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            yield pytest.param(f"{path} {name}", command, id=f"{path} {name}")


@pytest.mark.parametrize(("path", "command"), list(commands()))
def test_every_command_and_flag_is_documented(path, command):
    options = [flag for param in command.params for flag in param.opts if flag.startswith("--")]
    assert [word for word in (path, *options) if word not in MANUAL] == []
    assert {"--config", "--db"} <= set(options)


def test_the_verdict_table_is_in_the_order_of_the_code():
    rows = re.findall(
        r"^\| \d \|.*\| (ACCEPT|REVERT) \| `(\w+)` \|", read("reference/evaluate.md"), re.MULTILINE
    )
    assert rows == [(mode.verdict, mode) for mode, _ in TABLE]


def test_every_warning_code_is_documented():
    source = "\n".join(path.read_text() for path in (ROOT / "harness").rglob("*.py"))
    assert {code for code in re.findall(r'Notice\(\s*"(\w+)"', source) if f"`{code}`" not in MANUAL} == set()


def test_the_public_api_is_documented():
    _, python_api = read("reference/evaluate.md").split("## From Python")
    assert [name for name in harness.__all__ if f"`{name}`" not in python_api] == []


@pytest.mark.parametrize("page", PAGES, ids=page_id)
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists()
        if anchor:
            assert anchor in anchors(file)


@pytest.mark.parametrize("page", PAGES[1:], ids=page_id)
def test_the_readme_links_every_page(page):
    assert f"({page_id(page)})" in PAGES[0].read_text()


def test_pages_that_the_code_names_exist():
    for source in [ROOT / "harness.toml", *(ROOT / "harness").rglob("*.py")]:
        for name in re.findall(r"docs/[\w/-]+\.md", source.read_text()):
            assert (ROOT / name).exists(), source
