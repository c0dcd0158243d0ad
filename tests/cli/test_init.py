import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from harness import config


def test_with_no_flags_it_writes_the_defaults_and_names_the_next_step(cli):
    defaults = replace(config.load(), file=Path("harness.toml"))
    ran = cli("init")
    assert (ran.code, Path("harness.toml").exists(), config.load()) == (0, True, defaults)
    assert "target.host, scan.content, scan.profile" in ran.out
    assert ran.out.endswith("harness doctor\n")


def test_every_commented_example_loads(cli):
    cli("init")
    file = Path("harness.toml")
    file.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", file.read_text()))
    loaded = config.load()
    assert (loaded.target.snapshots.domain, len(loaded.health.check), len(loaded.worker)) == ("web01", 1, 4)


@pytest.mark.parametrize("kind", ["libvirt", "qmp", "command"])
def test_flags_become_settings_whatever_their_text_and_wherever_the_file_is(cli, tmp_path, kind):
    profile = 'x"\n[run]\nhold = ["*"] \\ {host} \x7f \N{GRINNING FACE}'
    flags = {"host": "ann@web01", "content": "ds.xml", "profile": profile, "snapshots": kind, "db": "h.db"}
    ran = cli("init", "--json", config="a site/site.toml", **flags)
    loaded = config.load(ran.json["config"])
    assert (loaded.target.user, loaded.target.host, loaded.target.name) == ("ann", "web01", "web01")
    assert (loaded.scan.content, loaded.db) == (tmp_path / "ds.xml", str(tmp_path / "h.db"))
    assert (loaded.scan.profile, loaded.target.snapshots.__struct_config__.tag) == (profile, kind)
    assert ran.json["next"] == "harness doctor --config 'a site/site.toml'"


@pytest.mark.parametrize("name", ["harness.toml", "link.toml"])
def test_it_never_writes_over_or_through_what_is_there(cli, name):
    Path("harness.toml").write_text("mine")
    Path("link.toml").symlink_to("elsewhere")
    ran = cli("init", config=name)
    assert (ran.code, "exists" in ran.err) == (2, True)
    assert (Path("harness.toml").read_text(), Path("elsewhere").exists()) == ("mine", False)


@pytest.mark.parametrize(
    ("flags", "said"), [({"host": "two words"}, "one word"), ({"db": "postgresql://a:b@/c"}, ".pgpass")]
)
def test_a_bad_value_leaves_no_file(cli, flags, said):
    ran = cli("init", **flags)
    assert (ran.code, said in ran.err, list(Path().iterdir())) == (2, True, [])


def test_it_takes_verbose_as_every_command_does(cli):
    assert cli("init", "-v").code == 0
