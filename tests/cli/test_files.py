from pathlib import Path

import pytest

from tests.command import configure
from tests.reports.nights import usual_night
from tests.samples import OPENSCAP


@pytest.mark.parametrize("command", ["report html", "export script", "export checklist"])
def test_out_never_replaces_the_config_the_content_or_a_part_of_the_history(cli, command):
    usual_night()
    configure("scan = {content = 'content.xml'}\ntarget.scan = {tailoring = 'tailoring.xml'}")
    for name in ("content.xml", "tailoring.xml"):
        Path(name).write_bytes((OPENSCAP / "content/benchmark.xml").read_bytes())
    for out in ("harness.toml", "content.xml", "tailoring.xml", ".harness/history.db-wal"):
        assert "is an input" in cli(*command.split(), out=out).err


def test_out_never_replaces_the_config_that_the_environment_names(cli, monkeypatch):
    usual_night()
    Path("team.toml").write_text("# Ours.")
    monkeypatch.setenv("HARNESS_CONFIG", "team.toml")
    assert cli("report", "html", out="team.toml").code == 2
    assert Path("team.toml").read_text() == "# Ours."
