import logging
import re
from pathlib import Path

import msgspec
import pytest

from harness import config
from harness.config import toml
from harness.config.types import Section
from harness.errors import HarnessError
from tests.command import configure
from tests.samples import ROOT


def test_the_history_comes_from_the_flag_then_the_environment_then_the_file(tmp_path, monkeypatch):
    assert config.load().db == ".harness/history.db"
    (tmp_path / "site").mkdir()
    Path("site/a.toml").write_text('history.db = "night.db"')
    monkeypatch.setenv("HARNESS_CONFIG", "site/a.toml")
    assert config.load().db == str(tmp_path / "site" / "night.db")
    monkeypatch.setenv("HARNESS_DB", "env.db")
    assert config.load().db == "env.db"
    assert config.load(db="flag.db").db == "flag.db"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[gap]\ntreshold = 2", "unknown key gap.treshold; closest: threshold$"),
        ("[gaps]", "unknown key gaps; closest: gap$"),
        ("[nothing_like_it]", "unknown key nothing_like_it$"),
        (
            "[[target]]\n[[target.health.check]]\nuntt = 'a'",
            r"target\[0\].health.check\[0\].untt; closest: unit$",
        ),
        ("[[worker]]\nkind = 'chat'\nmodle = 'a'", "closest: model$"),
        ("[[worker]]\nkind = 'vendor'\nmodle = 'a'", "modle$"),
        ("gap.threshold = 0", "gap.threshold"),
        ('journal.priority = "loud"', "priority"),
        ('journal.ignore = ["("]', "bad pattern"),
        ('journal.ignore = ["a{99999999999999999999}"]', "bad pattern"),
        ('[architect]\ncommand = ["a"]\nurl = "http://localhost"', "not both"),
        ("[[health.check]]\nname = 'x'", "exactly one"),
        ("[gap", "not valid TOML"),
    ],
)
def test_a_bad_config_names_the_key(text, said):
    configure(text)
    with pytest.raises(HarnessError, match=said):
        config.load()


class Site(Section, frozen=True):
    banner: Path
    servers: dict[str, config.JournalSettings] | None = None


def test_another_file_is_read_in_the_same_way(tmp_path):
    file = Path("site", "site.toml")
    assert toml.convert({"banner": "issue"}, Site, file).banner == tmp_path / "site" / "issue"
    with pytest.raises(HarnessError, match=r"site\.toml: unknown key baner; closest: banner$"):
        toml.convert({"baner": "issue"}, Site, file)
    with pytest.raises(HarnessError, match=r"unknown key servers\[\.\.\.\]\.baner$"):
        toml.convert({"banner": "issue", "servers": {"a": {"baner": 1}}}, Site, file)


def test_the_log_names_the_file(caplog):
    caplog.set_level(logging.INFO, "harness.config")
    configure("")
    config.load()
    assert caplog.messages == ["config: harness.toml"]


def test_a_named_config_must_exist():
    with pytest.raises(HarnessError, match="No such file"):
        config.load("absent.toml")


def test_a_config_from_windows_reads_the_same():
    Path("harness.toml").write_bytes("[gap]\r\nthreshold = 5\r\n".encode("utf-16"))
    assert config.load().gap.threshold == 5


def test_the_shipped_config_states_the_defaults():
    assert msgspec.structs.replace(config.load(ROOT / "harness.toml"), file=None) == config.load()


def keys(kind):
    """The name of every key below a type."""
    match kind:
        case msgspec.inspect.StructType():
            return {name for field in kind.fields for name in (field.encode_name, *keys(field.type))}
        case msgspec.inspect.UnionType():
            return {name for member in kind.types for name in keys(member)}
        case msgspec.inspect.VarTupleType():
            return keys(kind.item_type)
    return set()


def test_the_shipped_config_shows_every_key():
    text = (ROOT / "harness.toml").read_text()
    shown = {*re.findall(r"^(?:# )?(\w+) = ", text, re.MULTILINE), *re.findall(r"[\[.](\w+)(?=[\].])", text)}
    assert keys(msgspec.inspect.type_info(config.Settings)) - shown == {
        "sudo_password"
    }  # No file may set it.
