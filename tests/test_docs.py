"""The manual keeps up with the code."""

import re

import click
import pytest

import harness
from harness.cli.main import cli
from harness.core.verdict import TABLE
from tests.samples import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES)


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
        r"^\| \d \|.*\| (ACCEPT|REVERT) \| `(\w+)` \|", (ROOT / "docs/evaluate.md").read_text(), re.MULTILINE
    )
    assert rows == [(mode.verdict, mode) for mode, _ in TABLE]


def test_every_warning_code_is_documented():
    source = "\n".join(path.read_text() for path in (ROOT / "harness").rglob("*.py"))
    assert {code for code in re.findall(r'Notice\(\s*"(\w+)"', source) if f"`{code}`" not in MANUAL} == set()


def test_the_public_api_is_documented():
    assert [
        name for name in harness.__all__ if f"`{name}`" not in (ROOT / "docs/python.md").read_text()
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
