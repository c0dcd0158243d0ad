"""`harness apply` on root folders, and on a machine with no systemd. tests/vm has a real one."""

import os
from contextlib import ExitStack
from pathlib import Path

import jsonschema
import pytest

from tests import containers, live, nights, roots
from tests.command import spawn
from tests.live import apply, outcomes, rehearse
from tests.nights import enable, switch


def unless_twin(name, harm):
    return switch(name, fix=f"{enable(name)}if [ -e /etc/live ]; then {harm}; fi")


def configure(*folders):
    for folder in folders:
        (folder / "etc/live").touch()
    nights.configure("".join(nights.folder_target(each, each.name, "[[target]]") for each in folders))


def test_a_plan_is_checked_applied_reported_and_undone(root, cli):
    rehearse(switch("done"), switch("new"), switch("boot", fix=enable("boot") + "echo x >/etc/default/grub"))
    assert "+++ /etc/new.conf\n@@ -0,0 +1 @@\n+enabled yes\n" in Path("plan.toml").read_text()
    assert "never_booted = true" in Path("plan.toml").read_text()
    configure(root)
    (root / "etc/done.conf").write_text("enabled yes\n")
    before = roots.describe(root)
    assert outcomes(apply("--check")) == (0, {"done": "skipped", "new": "would_run", "boot": "held"})
    assert roots.describe(root) == before and cli("history", "--json").json["attempts"] == []

    code, steps = apply()
    assert outcomes((code, steps)) == (0, {"done": "skipped", "new": "kept", "boot": "held"})
    jsonschema.validate(steps["new"], cli("schema", "apply").json)
    assert "+enabled yes" in cli("report", "changes").out and cli("gate").code == 1
    live.allow("boot")
    assert outcomes(apply()) == (0, {"done": "skipped", "new": "skipped", "boot": "kept"})
    assert cli("gate").code == 0
    assert cli("undo", rule="new").code == 0
    assert ((root / "etc/new.conf").exists(), cli("gate").code) == (False, 1)
    assert list(Path(".state").glob("*/workspaces/*")) == []


def test_a_log_shows_each_verdict_while_the_steps_wait_for_a_reboot(root):
    rehearse(switch("a"), switch("b"))
    configure(root)
    assert "ACCEPT" not in spawn("apply", "plan.toml", "--except", "b").err
    assert "ACCEPT    b (plan" in spawn("apply", "plan.toml", "--reboot").err


def test_each_check_of_a_run_takes_a_step_back(root):
    rehearse(
        switch("first"),
        unless_twin("unhealthy", "touch /etc/broken"),
        unless_twin("rejected", "rm /etc/rejected.conf"),
        unless_twin("regression", "rm /etc/first.conf"),
        unless_twin("looser", "chmod 666 /etc/issue"),
        switch("edited"),
        switch("last"),
    )
    Path("plan.toml").write_text(
        Path("plan.toml").read_text().replace("> /etc/edited.conf", ">/etc/edited.conf")
    )
    configure(root)
    assert outcomes(apply()) == (1, {"first": "kept", "unhealthy": "rolled_back"})
    before = roots.describe(root)
    code, steps = apply("--keep-going", "--except", "unhealthy", "--except", "last")
    assert [line["outcome"] for line in steps.values()] == ["skipped", *["rolled_back"] * 3, "refused"]
    assert (code, roots.describe(root)) == (1, before)
    assert "first" in steps["regression"]["reason"] and "0666" in steps["looser"]["reason"]


@pytest.mark.parametrize("root", ["trixie"], indirect=True)
def test_what_would_loosen_or_expire_is_refused_before_any_change(root):
    age = "for user in $(grep -E '^[^:]+:[$]' /etc/shadow | cut -d: -f1); do chage -M 90 $user; done"
    tries = "echo 'MaxAuthTries 4' >/etc/ssh/sshd_config.d/00.conf"
    rules = switch("ageing", fix=enable("ageing") + age), switch("tries", fix=enable("tries") + tries)
    rehearse(*rules, release="trixie")
    prepare = "useradd -m -p '$6$salt$0123456789' deploy; chage -d 2020-01-01 deploy"
    roots.run_isolated(root, f"{prepare}; echo 'MaxAuthTries 2' >>/etc/ssh/sshd_config", check=True)
    configure(root)
    code, steps = apply("--check")
    assert outcomes((code, steps)) == (1, {"ageing": "refused", "tries": "refused"})
    assert "expire the password of deploy" in steps["ageing"]["reason"]
    assert "from 2 to 4" in steps["tries"]["reason"]


def test_the_rollout_stops_at_the_first_host_that_fails_and_at_other_content(tmp_path):
    rehearse(unless_twin("a", "[ ! -e /etc/odd ] || touch /etc/broken"))
    with ExitStack() as stack:
        hosts = [stack.enter_context(roots.overlay("bookworm", tmp_path / name)) for name in "wxyz"]
        configure(*hosts)
        (hosts[1] / "etc/odd").touch()
        ran = spawn("apply", "plan.toml", batches="1,50%", jobs=1)
        assert [(host / "etc/a.conf").exists() for host in hosts] == [True, False, False, False]
        assert (ran.code, "Not touched: y, z" in ran.err, "x: 1 rolled back" in ran.out) == (1, True, True)

        Path("content.xml").write_text(Path("content.xml").read_text().replace("<version>1<", "<version>2<"))
        assert outcomes(apply("--target", "y")) == (2, {"error": "plan_mismatch"})


@pytest.mark.parametrize("root", ["trixie"], indirect=True)
def test_steps_that_share_a_check_end_as_they_would_alone(root, monkeypatch):
    count = "echo run >>/var/log/runs"
    rehearse(
        switch("first"),
        unless_twin("unhealthy", f"{count}; touch /etc/broken"),
        unless_twin("rejected", "rm /etc/rejected.conf"),
        switch("last"),
    )
    (root / "etc/live").touch()
    with containers.running(root) as host:
        Path("bin").mkdir()
        host.fake_ssh("bin/ssh")
        monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
        check = "health.check = [{command = 'test ! -e /etc/broken'}]"
        nights.configure(f"[target]\nname = 'live'\nhost = 'live'\nsudo = false\n{check}\n")
        expected = {"first": "kept", "unhealthy": "rolled_back", "rejected": "rolled_back", "last": "kept"}
        assert outcomes(apply("--keep-going")) == (1, expected)
        assert host.sh("cd /etc; ls {first,last,unhealthy}.conf broken || cat /var/log/runs").split() == [
            "first.conf",
            "last.conf",
            "run",
        ]
        assert spawn("undo", rule="first").code == 0
        assert not (root / "etc/first.conf").exists()
