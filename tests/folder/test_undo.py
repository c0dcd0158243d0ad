"""`harness withdraw` and `harness undo`."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests import nights, roots
from tests.command import spawn
from tests.nights import enable, switch
from tests.store.test_released import OF_AN_IMAGE, load

HASH = "$6$salt$0123456789abcdef"


def line_in_shared(name):
    return switch(
        name, file="/etc/shared.conf", pattern=f"^{name} yes$", fix=f"echo '{name} yes' >>/etc/shared.conf"
    )


def night(root, *rules):
    nights.content(*rules)
    nights.configure(nights.folder_target(root))
    allowances = (f"[[allow]]\nrule = '{rule['name']}'\nreason = 'To be undone.'\n" for rule in rules)
    Path("site.toml").write_text("".join(allowances))
    assert set(nights.outcomes(nights.run()).values()) == {"fixed"}


def without_folders_times(described):
    """Nor are the times of links put back, and those of files only to the microsecond."""
    return {name: (*facts[:3], *facts[4:]) for name, facts in described.items()}


def refusal(*arguments, **options):
    ran = spawn("undo", "--json", *arguments, **options)
    assert (ran.code, ran.json["error"]["code"]) == (2, "undo_refused"), ran.out
    return ran.json["error"]["message"]


def test_undoing_every_fix_last_first_gives_the_original_folder(root):
    subprocess.run(["chroot", root, "usermod", "--password", HASH, "bin"], check=True)
    (root / "etc/odd name's").write_bytes(b"caf\xe9")
    before = roots.describe(root)
    fixes = {
        "files": "cd /etc; sed -i s/Debian/Ours/ issue; rm -r skel os-release; echo | tee -a odd*",
        "modes": "chmod 2750 /srv; chown -R bin:adm /etc/default; chmod u-s /usr/bin/su",
        "kinds": "cd /etc; mkdir -p a/b; echo x >a/b/c; ln -sf issue issue.net; rm motd; mkdir motd",
        "accounts": "chage -M 90 bin; usermod --lock bin; groupadd ours",
    }
    night(root, *(switch(name, fix=enable(name) + fix) for name, fix in fixes.items()))
    for name in reversed(fixes):
        undone = spawn("undo", "--json", rule=name).json
        assert undone.get("left") == [], undone
    assert without_folders_times(roots.describe(root)) == without_folders_times(before)
    assert all(attempt["withdrawn"] for attempt in nights.attempts())
    assert "Nothing of" in spawn("undo", rule="files").out


@pytest.mark.parametrize("has_getcap", [True, False])
@pytest.mark.parametrize("fix", ["chmod o-rx /opt/tool", "chown bin /opt/tool", "echo b >>/opt/tool"])
def test_a_file_keeps_its_capabilities_and_its_setuid_bit(root, fix, has_getcap):
    tool = root / "opt/tool"
    tool.write_text("a\n")
    tool.chmod(0o4755)
    night(root, switch("first", fix=enable("first") + fix))
    subprocess.run(["chroot", root, "setcap", "cap_net_raw=ep", "/opt/tool"], check=True)
    capabilities = os.getxattr(tool, "security.capability")
    if not has_getcap:
        (root / "sbin/getcap").unlink()
    assert spawn("undo", rule="first").code == 0
    assert (tool.read_text(), tool.stat().st_uid, tool.stat().st_mode & 0o7777) == ("a\n", 0, 0o4755)
    assert os.getxattr(tool, "security.capability") == capabilities
    assert list(tool.parent.iterdir()) == [tool]


def test_what_a_person_has_made_again_keeps_its_owner_and_mode(root):
    issue = (root / "etc/issue").read_text()
    night(root, switch("first", fix=enable("first") + "rm /etc/issue; rmdir /srv"))
    (root / "etc/issue").write_text(issue)
    (root / "srv").mkdir()
    made = [root / "etc/issue", root / "srv"]
    for path in made:
        path.chmod(0o700)
        os.chown(path, 2, 2)
    left = spawn("undo", "--json", rule="first").json["left"]
    assert [(path.stat().st_mode & 0o777, path.stat().st_uid) for path in made] == [(0o700, 2)] * 2
    assert [line.partition(": it has been made again")[0] for line in left] == ["/etc/issue", "/srv"]


@pytest.mark.parametrize("root", ["trixie"], indirect=True)
def test_both_fixes_of_a_rule_in_a_released_history_are_undone_or_neither(root):
    load(OF_AN_IMAGE, ".harness/history.db")
    nights.content(switch("kept"))
    nights.configure(nights.folder_target(root))
    main, site = root / "etc/ssh/sshd_config", root / "etc/ssh/sshd_config.d/10-site.conf"
    original = "Include /etc/ssh/sshd_config.d/*.conf\nUsePAM yes\n"
    site.write_text("PermitRootLogin no\n")

    main.write_text(f"{original}PermitRootLogin prohibit-password\n")
    assert "in attempt 1, /etc/ssh/sshd_config: a line" in refusal(rule="no_root_login")
    assert site.read_text() == "PermitRootLogin no\n"
    assert [attempt["withdrawn"] for attempt in nights.attempts("no_root_login")] == [None, None]

    main.write_text(f"{original}PermitRootLogin no\n")
    undone = spawn("undo", "--json", rule="no_root_login").json
    assert (main.read_text(), site.read_text()) == (original, "PermitRootLogin yes\n")
    assert (undone["attempt"]["number"], [each["number"] for each in undone["attempts"]]) == (2, [2, 1])
    assert [attempt["withdrawn"]["undone"] for attempt in nights.attempts("no_root_login")] == [True, True]


def test_a_withdrawn_fix_that_is_undone_later_says_so_and_when(root):
    night(root, switch("first"))
    spawn("withdraw", rule="first", reason="Not wanted.")
    withdrawn = nights.attempts("first")[0]["withdrawn"]
    assert spawn("undo", rule="first").code == 0
    undone = nights.attempts("first")[0]["withdrawn"]
    assert (withdrawn["undone"], undone["undone"], undone["reason"]) == (False, True, "Not wanted.")
    assert undone["time"] > withdrawn["time"]
    assert not (root / "etc/first.conf").exists()


def test_an_early_fix_is_undone_and_the_later_ones_stay(root):
    night(root, *map(line_in_shared, ("first", "second", "third")))
    first = nights.attempts("first")[0]["attempt"]["id"]
    assert spawn("undo", first[:8], reason="It broke the backup.").code == 0
    assert (root / "etc/shared.conf").read_text() == "second yes\nthird yes\n"

    assert "first yes" not in spawn("export", "script", out="-").out
    (report,) = spawn("report", "run", "--json").json["targets"]
    assert [rule["standing"] for rule in report["rules"]] == ["open", "fixed", "fixed"]
    assert nights.outcomes(nights.run())["first"] == "unfixed"
    assert nights.modes("first") == ["passed", "refused"]


def test_a_package_is_removed_again(root):
    night(root, switch("first", fix=enable("first") + nights.INSTALL_GATE))
    undone = spawn("undo", "--json", rule="first").json
    assert "remove gate" in undone["undone"]
    assert undone["left"][1].startswith("/etc/gate: dpkg keeps")
    assert not (root / "usr/share/gate").exists()
    assert "Package: gate\nStatus: deinstall ok config-files" in (root / "var/lib/dpkg/status").read_text()


def test_a_folder_that_has_been_filled_since_is_left_and_named(root):
    night(root, switch("first", fix=enable("first") + "mkdir /srv/new"))
    (root / "srv/new/data").touch()
    assert spawn("undo", "--json", rule="first").json["left"] == ["/srv/new: it is not empty"]
    assert (root / "srv/new/data").exists()


@pytest.mark.parametrize(
    ("fix", "since", "said"),
    [
        ("echo a >>/etc/issue", "sed -i s/^a$/b/ etc/issue", "/etc/issue: a line that the fix wrote"),
        ("chmod 600 /etc/issue", "chmod 640 etc/issue", "its mode has been changed again"),
        ("echo a >>/etc/issue", "rm etc/issue", "deleted since"),
        ("chown bin /etc/issue", "ln -sf passwd etc/issue", "another kind of file"),
        ("touch /etc/new", "rm etc/new; mkdir etc/new", "another kind of file"),
        ("rm /etc/ssl/private/a.key", ":", "no copy was kept"),
        ("usermod -p '!' bin; rm /etc/shadow-", ":", "password hash"),
        ("setfacl -m u:bin:r /etc/issue", ":", "ACL"),
        ("rm -f /etc/sick", "touch etc/broken", "not healthy to begin with"),
    ],
)
def test_what_cannot_be_undone_is_refused_with_its_cause(root, fix, since, said):
    subprocess.run(["chroot", root, "usermod", "--password", HASH, "bin"], check=True)
    (root / "etc/ssl/private").mkdir(parents=True, exist_ok=True)
    (root / "etc/ssl/private/a.key").write_text("secret")
    night(root, switch("first", fix=enable("first") + fix))
    subprocess.run(since, shell=True, cwd=root, check=True)
    before = roots.describe(root)
    assert said in refusal(rule="first")
    assert (roots.describe(root), nights.attempts("first")[0]["withdrawn"]) == (before, None)


def test_an_undo_that_breaks_health_or_a_later_fix_is_taken_back(root):
    header = switch(
        "header", file="/etc/shared.conf", pattern=r"^\[app\]$", fix="echo '[app]' >/etc/shared.conf"
    )
    below = {**line_in_shared("below"), "pattern": r"^\[app\]\nbelow yes$"}
    night(root, header, below, switch("needed"))
    nights.configure(nights.folder_target(root).replace("! -e /etc/broken", "-e /etc/needed.conf"))
    before = roots.describe(root)
    assert "below would fail" in refusal(rule="header")
    assert "not healthy (app" in refusal(rule="needed")
    assert roots.describe(root) == before
    assert list(Path(".state").glob("*/workspaces/*")) == []


def test_an_undo_that_is_killed_is_taken_up_by_the_next(root):
    night(root, switch("first"))
    dies = "from harness.cli.main import main; from harness.store.history import History; import os\n"
    dies += "History.withdraw = lambda *_: os.kill(os.getpid(), 9); main()"
    assert (
        subprocess.run([sys.executable, "-c", dies, "undo", "--rule", "first"]).returncode == -signal.SIGKILL
    )
    assert "an undo or a reboot under the guard was interrupted" in spawn("gate").err
    assert spawn("undo", rule="first").code == 0
    assert (bool(nights.attempts("first")[0]["withdrawn"]), (root / "etc/first.conf").exists()) == (
        True,
        False,
    )
    assert spawn("run").code == 0


def test_a_withdrawn_fix_stays_on_the_host_but_is_neither_reused_nor_exported(root, tmp_path):
    night(root, switch("first"), switch("second"))
    assert spawn("withdraw", rule="first").code == 2
    assert "Withdrew attempt 1 of first" in spawn("withdraw", rule="first", reason="Not wanted.").out
    assert "withdrawn already" in spawn("withdraw", rule="first", reason="Again.").out
    assert (root / "etc/first.conf").exists()
    assert "first.conf" not in spawn("export", "script", out="-").out

    with roots.overlay("bookworm", tmp_path / "other") as other:
        nights.configure(nights.folder_target(other, "other"), workers=["reuse"])
        assert nights.outcomes(nights.run()) == {"first": "unfixed", "second": "fixed"}
    assert "give --target" in spawn("withdraw", rule="second", reason="Which?").err
    assert "was accepted" in spawn("withdraw", rule="absent", reason="None.").err
