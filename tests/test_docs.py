"""The manual keeps up with the code. tests/test_config.py checks that harness.toml has every setting."""

import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

import harness
from harness import config
from harness.cli.main import cli
from harness.config.site import Site, load_site
from harness.core.verdict import TABLE
from tests.codes import codes_in_source
from tests.command import configure
from tests.samples import OPENSCAP, ROOT

README = ROOT / "README.md"
DOCS = sorted((ROOT / "docs").glob("*.md"))
PAGES = [README, *DOCS, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
MANUAL = "\n".join(page.read_text() for page in (README, *DOCS))


def read(name):
    return (ROOT / "docs" / name).read_text()


def name_of(page):
    return str(page.relative_to(ROOT))


def examples(language, text=MANUAL):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def links(page):
    """Yield each link within the project, as the file and the anchor that it names."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / path if path else page
        yield file.resolve(), anchor


def anchors(page):
    """Return the anchors that GitHub makes of a page's headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def commands(group=cli, path="harness"):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


COMMANDS = dict(commands())


def options_of(path):
    return [param for param in COMMANDS[path].params if isinstance(param, click.Option)]


def flags_of(path):
    return {flag for option in options_of(path) for flag in option.opts}


def documented_codes():
    first_cells = re.findall(r"^\| (`.*?) \|", read("messages.md"), re.MULTILINE)
    return set(re.findall(r"`(\w+)`", " ".join(first_cells)))


@pytest.fixture
def sample_files():
    """Copy the scans and fixes to the current folder, as check-a-fix.md tells the reader to."""
    for folder in ("results", "fixes"):
        shutil.copytree(OPENSCAP / folder, ".", dirs_exist_ok=True)


def test_the_manual_names_every_command():
    assert [path for path in COMMANDS if path not in MANUAL] == []


@pytest.mark.parametrize("path", COMMANDS)
def test_a_command_and_all_its_flags_have_help(path):
    assert COMMANDS[path].help
    assert [option.opts for option in options_of(path) if not option.help] == []
    assert {"--config", "--db"} <= flags_of(path)


def test_the_examples_use_commands_and_flags_that_exist():
    script = "".join(examples("sh")).replace("\\\n", "")
    for line in re.findall(r"^harness .*", script, re.MULTILINE):
        (path,) = (path for path in COMMANDS if f"{line} ".startswith(f"{path} "))
        flags = {word for word in shlex.split(line, comments=True) if word.startswith("--")}
        assert flags <= flags_of(path), line


@pytest.mark.usefixtures("sample_files")
@pytest.mark.parametrize("page", [README, ROOT / "docs" / "check-a-fix.md"], ids=name_of)
def test_the_examples_print_what_the_manual_shows(cli, page):
    session = "".join(examples("console", page.read_text()))
    for line, shown in re.findall(r"^\$ harness (.*)\n((?:[^$\n].*\n|\n)*)", session, re.MULTILINE):
        # A line of three dots stands for any output.
        pattern = ".*".join(map(re.escape, shown.split("...\n")))
        printed = cli(*shlex.split(line)).out
        assert re.fullmatch(pattern, printed, re.DOTALL), printed


@pytest.mark.usefixtures("sample_files")
def test_the_python_example_runs(capsys):
    (example,) = examples("python")
    exec(example, {})
    assert capsys.readouterr().out.startswith("True ")


def test_the_config_examples_load():
    for example in examples("toml"):
        if example.startswith(("[values]", "[[allow]]", "[[waiver]]", "[[attestation]]")):
            Path("site.toml").write_text(example)
            assert load_site(Path("site.toml"), None) != Site()
        else:
            configure(example)
            assert config.load()


def test_the_verdict_table_is_in_the_order_of_the_code():
    rows = re.findall(r"\| (ACCEPT|REVERT) \| `(\w+)` \|$", read("check-a-fix.md"), re.MULTILINE)
    assert rows == [(mode.verdict, mode) for mode, _ in TABLE]


def test_every_warning_and_error_is_documented():
    assert codes_in_source() - documented_codes() == set()


def test_every_documented_warning_and_error_exists():
    assert documented_codes() - codes_in_source() == set()


def test_the_public_api_is_documented():
    _, python_api = read("check-a-fix.md").split("## Use it from Python")
    assert [name for name in harness.__all__ if f"`{name}`" not in python_api] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists()
        if anchor:
            assert anchor in anchors(file)


def test_the_readme_links_every_page():
    assert set(PAGES) - {file for file, _ in links(README)} == {README}


def test_pages_that_the_code_names_exist():
    for source in [ROOT / "harness.toml", *(ROOT / "harness").rglob("*.py")]:
        for name in re.findall(r"docs/[\w/-]+\.md", source.read_text()):
            assert (ROOT / name).exists(), source
