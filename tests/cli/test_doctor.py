"""The doctor with the real oscap. The host is this machine, behind stand-ins for ssh and sudo."""

import os
import sqlite3
from pathlib import Path

import pytest

from harness import config
from harness.core import events
from harness.doctor import remote
from harness.loop import lock
from harness.loop.checkpoints import token_prefix
from harness.loop.log import EventLog
from harness.store.database import Database
from harness.store.history import History
from harness.target.token import TOKEN_PATH
from tests import nights
from tests.command import configure
from tests.installed import installed
from tests.site_file import decide, waiver

CONFIG = """
[target]
name = "web01"
host = "stand-in"
snapshots = {kind = "command", save = "touch a", restore = "touch b", delete = "touch c", list = "true"}
[scan]
content = "content.xml"
profile = "strict"
[[health.check]]
name = "app"
command = "test ! -e broken"
"""
PROFILE = '<Profile id="xccdf_org.example_profile_strict"><title>Strict</title></Profile>'


def stand_in(name, body):
    Path("bin", name).write_text(f"#!/bin/sh\n{body}\n")
    Path("bin", name).chmod(0o755)


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new, 1))


@pytest.fixture(autouse=True)
def ready(tmp_path, monkeypatch):
    installed("oscap", "apt-get install openscap-scanner")
    Path("bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    moved = f"s|{TOKEN_PATH}|token|g; s|/var/tmp|{tmp_path}|g"
    stand_in("ssh", f"""for command; do :; done; exec sh -c "$(printf %s "$command" | sed '{moved}')" """)
    stand_in("sudo", 'shift 2; exec "$@"')
    stand_in("id", "echo 0")
    stand_in("journalctl", "")
    nights.content(nights.switch("example"))
    edit("content.xml", "<version>1</version>", f"<version>1</version>{PROFILE}")
    configure(CONFIG)


@pytest.fixture
def examine(cli):
    """The exit code, and each finding that is not `ok`, as text by its check."""

    def call(*arguments):
        ran = cli("doctor", "--json", *arguments)
        assert ran.json["ready"] == (ran.code == 0)
        findings = (finding for finding in ran.json["findings"] if finding["status"] != "ok")
        return ran.code, {each["check"]: "{status}: {detail}: {mend}".format(**each) for each in findings}

    return call


def test_a_sound_setup_is_ready_and_stays_as_it_was(cli):
    before = set(Path().iterdir())
    ran = cli("doctor")
    checks = "config tools workers history content profile snapshots login sudo health programs oscap scan"
    assert [line.split()[1] for line in ran.out.splitlines() if line.startswith("ok")] == checks.split()
    assert (ran.code, set(Path().iterdir()) - before) == (0, {Path("state")})


@pytest.mark.parametrize(
    ("old", "new", "check", "said"),
    [
        ("[scan]", "[scna]", "config", "unknown key scna"),
        ('host = "stand-in"', "", "config", "harness init"),
        ('"content.xml"', '"gone.xml"', "content", "No such file"),
        ('"content.xml"', '"xccdf.xml"', "content", "not a source data stream"),
        ('"strict"', '"lax"', "profile", "one of: strict"),
        ("snapshots =", "snapshots = {kind = 'qmp', socket = 'no.sock'} #", "snapshots", "-qmp unix:"),
        ('save = "touch a"', "save = ['./gone']", "snapshots", "no program ./gone"),
        ("[scan]", "[scan]\noscap = '/gone/oscap'", "oscap", "install openscap-scanner"),
        ("test ! -e broken", "echo it is down; false", "health", "app: exited 1: it is down"),
        ("[scan]", "[[worker]]\nkind = 'scripts'\nfolder = 'gone'\n[scan]", "workers", "no folder"),
        ("[scan]", "[history]\ndb = 'content.xml'\n[scan]", "history", "not a database"),
        ("[scan]", "[history]\ndb = 'content.xml/h.db'\n[scan]", "history", "cannot be written"),
    ],
)
def test_a_fault_in_the_config_is_named_with_its_remedy(examine, old, new, check, said):
    edit("harness.toml", old, new)
    code, found = examine()
    assert (code, found[check].startswith("failed"), said in found[check]) == (1, True, True), found


@pytest.mark.parametrize(
    ("program", "check", "said"), [("ssh", "login", "`ssh stand-in true`"), ("sudo", "sudo", "NOPASSWD")]
)
def test_it_goes_on_after_a_failure(examine, program, check, said):
    stand_in(program, f"echo refused: Permission denied >&2; exit {255 if program == 'ssh' else 1}")
    edit("harness.toml", '"strict"', '"lax"')
    code, found = examine()
    assert (code, list(found)) == (1, ["profile", check, "host"])
    assert "refused" in found[check] and said in found[check]


def test_a_host_without_snapshots_is_live_and_needs_systemd(cli, examine, monkeypatch):
    edit("harness.toml", "snapshots =", "# ")
    monkeypatch.setattr(remote, "_HAS_SYSTEMD", "test -e systemd")  # Whatever this machine runs.
    code, found = examine()
    assert (code, list(found)) == (1, ["systemd"])
    Path("systemd").touch()
    ran = cli("doctor")
    assert (ran.code, "Ready for `harness scan`, `apply` and `undo`" in ran.out) == (0, True)
    assert "`harness plan` and `harness apply`" in cli("run").err


def test_missing_tools_are_named(examine, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    assert examine()[1]["tools"] == "failed: ssh is not on the PATH: install openssh-client"


def test_content_for_another_system_is_caught(examine):
    edit("content.xml", "<version>1<", '<platform idref="cpe:/o:example:another_system"/><version>1<')
    code, found = examine()
    assert (code, list(found), "does not apply" in found["scan"]) == (1, ["scan"], True)


def test_a_missing_kernel_is_found_by_a_rule_that_only_the_tailoring_selects(examine):
    kernel = {"name": "kernel", "package": "kernel"}  # No Debian has a package of this name.
    nights.content(nights.switch("example"), kernel, nights.switch("login", needs="kernel"), profile="strict")
    login = nights.full("login")
    edit("content.xml", f'id="{login}" selected="true"', f'id="{login}" selected="false"')
    assert examine() == (0, {})

    Path("tailoring.xml").write_text(
        f"""<Tailoring xmlns="http://checklists.nist.gov/xccdf/1.2" id="xccdf_org.example_tailoring_t">
        <version time="2024-01-01T00:00:00">1</version>
        <Profile id="xccdf_org.example_profile_ours" extends="xccdf_org.example_profile_strict">
        <title>Ours</title><select idref="{login}" selected="true"/></Profile></Tailoring>"""
    )
    edit("harness.toml", "[scan]", "[scan]\ntailoring = 'tailoring.xml'")
    code, found = examine()
    assert (code, list(found)) == (1, ["kernel"])


def test_what_would_not_stop_a_run_is_a_warning(examine):
    Path("broken").touch()
    configure(f"{CONFIG}required = false\n[architect]\ncommand = ['./gone']")
    edit("harness.toml", 'profile = "strict"', "")
    code, found = examine()
    assert (code, list(found)) == (0, ["workers", "profile", "health"])


def test_a_host_is_left_alone_while_a_run_works_on_it(examine):
    stand_in("ssh", "touch used")
    settings = config.load()
    with lock.exclusive("web01", settings.target, settings.db):
        code, found = examine()
    assert (code, "another run" in found["run"], Path("used").exists()) == (1, True, False)


def test_a_half_done_run_blocks_only_a_history_that_cannot_resume_it(examine):
    with Database(config.load().db) as database:
        log = EventLog(database, "web01", lambda _: None)
        log.add(events.Started(None, None, None, (), {}), events.Diverging("a fix"))
    Path("token").write_text(f"{token_prefix(log.id)}changed")
    Path("broken").touch()
    code, found = examine()
    assert (code, "resumes" in found["run"], "first reverts" in found["health"]) == (0, True, True)
    code, found = examine("--db", "other.db")
    assert (code, "not open in this history" in found["run"]) == (1, True)


def test_each_target_is_examined_unless_one_is_picked(cli):
    configure("target = [{name = 'a', host = 'stand-in'}, {name = 'b'}]")
    assert ("Target a" in cli("doctor").out, "Target a" in cli("doctor", target="b").out) == (True, False)
    assert cli("doctor", target="c").code == 2


@pytest.fixture
def locking_rules():
    """One that fails, and one that passes already."""
    Path("done.conf").write_text("enabled yes\n")
    fix = "sed -i '/NOPASSWD/s/^/#/' /etc/sudoers"
    done = nights.switch("done", fix=fix, file=str(Path("done.conf").absolute()))
    nights.content(nights.switch("example"), nights.switch("strict_sudo", fix=fix), done)
    edit("content.xml", "<version>1</version>", f"<version>1</version>{PROFILE}")


def test_it_and_a_dry_run_name_the_rule_that_would_lock_us_out(cli, examine, locking_rules):
    code, found = examine()
    assert (code, list(found)) == (0, ["lockout"])
    assert "strict_sudo would lock us out: it takes NOPASSWD" in found["lockout"]
    warnings = [line for line in cli("run", "--dry-run").err.splitlines() if "warning (lockout)" in line]
    assert ["strict_sudo" in line for line in warnings] == [True]


@pytest.mark.parametrize("way", ["held", "waived", "in site.toml", "deselected"])
def test_but_not_one_that_a_run_would_leave_alone(cli, examine, locking_rules, way):
    if way == "held":
        configure(f"run.hold = ['strict_*']\n{CONFIG}")
    elif way == "waived":
        assert cli("waive", rule="strict_sudo", reason="we need it").code == 0
    elif way == "in site.toml":
        decide(waiver("strict_sudo"))
    else:
        select = f'<select idref="{nights.full("strict_sudo")}" selected="false"/>'
        edit("content.xml", "</Profile>", f"{select}</Profile>")
    assert examine() == (0, {})


def test_an_sqlite_that_cannot_record_is_not_ok(examine, monkeypatch):
    def too_old(*_):
        raise sqlite3.OperationalError('near "NEW": syntax error')

    monkeypatch.setattr(History, "append", too_old)
    code, found = examine()
    assert (code, f"SQLite {sqlite3.sqlite_version} cannot record" in found["history"]) == (1, True)
