"""Run, answer, run: what `questions` asks, and what the answers do to a real Debian 13."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests import nights, roots
from tests.cli.test_schema import validate
from tests.command import spawn
from tests.explain.content import Content
from tests.nights import enable, switch
from tests.programs.rules import SSHD, equal_to, line

pytestmark = pytest.mark.parametrize("root", ["trixie"], indirect=True)

UPLOAD = ("/etc/systemd/journal-upload.conf", "/etc/systemd/journal-upload.conf.d/*.conf")
LOGINS = line((SSHD, f"{SSHD}.d/*.conf"), r"^AllowGroups +(\S.*)$", exists="only_one_exists")
BANNER = line("/etc/issue", r"\\[lnrv]", exists="none_exist")
HASH = "grub.pbkdf2.sha512.10000.0123ABCD0123ABCD.4567EF894567EF89"
DEPLOY = """
groupadd admins; useradd -m -G admins deploy; install -d -o deploy ~deploy/.ssh
ssh-keygen -q -t ed25519 -N '' -f /run/key; cp /run/key.pub ~deploy/.ssh/authorized_keys
"""


def set_up(root, **checks):
    content = Content()
    for name, check in checks.items():
        content.add_rule(name, check(content))
    Path("content.xml").write_bytes(content.data_stream(Path.cwd()).read_bytes())
    nights.configure(nights.folder_target(root), workers=("reuse", "vendor", "derive"))


def answer(**answers):
    Path("site.toml").write_text(
        "[answers]\n" + "".join(f"{key} = {json.dumps(each)}\n" for key, each in answers.items())
    )


def run():
    return {re.sub(".*_rule_", "", rule): outcome for rule, outcome in nights.outcomes(nights.run()).items()}


def questions():
    return spawn("questions", "--json").json["questions"]


def printed_by(root, script):
    return roots.run_isolated(root, script, check=True).stdout


def allowed_groups(root):
    return re.findall("allowgroups (.*)", printed_by(root, "mkdir -p /run/sshd; /usr/sbin/sshd -T"))


def new_certificate():
    """Its key goes to key.pem."""
    new = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=a", "-keyout", "key.pem"]
    return subprocess.run(new, capture_output=True, text=True, check=True).stdout


def history_has(text):
    """Look through all that is stored, with its scans and copies of files unpacked."""
    return any(text.encode() in blob for blob in nights.stored_bytes())


def test_what_is_printed_can_be_filled_in_and_the_next_run_passes_the_gate(root):
    printed_by(root, DEPLOY)
    set_up(root, logins=LOGINS, again=line(SSHD, r"^AllowGroups +(\S.*)$"))
    assert run() == {"logins": "unfixed", "again": "unfixed"}
    (question,) = questions()
    assert (question["key"], question["rules"]) == ("answers.ssh_allowed_groups", ["logins", "again"])
    assert "deploy (in admins)" in question["host"][0]
    validate(spawn("questions", "--json").json, spawn("schema", "questions").json)

    text = spawn("questions").out
    assert tomllib.loads(text) == {}
    filled = text.replace(
        "# [answers]\n# ssh_allowed_groups = []", '[answers]\nssh_allowed_groups = ["admins"]'
    )
    Path("site.toml").write_text(filled)
    assert set(run().values()) <= {"fixed", "cured"}
    assert (allowed_groups(root), spawn("gate").code, questions()) == (["admins"], 0, [])


def test_a_new_answer_is_put_in_force_although_the_rule_passes(root):
    block = "Match User backup\n  AllowGroups tape\n"
    (root / "etc/ssh/sshd_config.d/old.conf").write_text(f"AllowGroups admins staff\n{block}")
    set_up(root, logins=LOGINS)
    answer(ssh_allowed_groups=["admins"])
    spawn("scan")
    gate = spawn("gate")
    assert (gate.code, "site.toml wants admins" in " ".join(gate.out.split())) == (1, True), gate.out
    assert run() == {"logins": "fixed"}
    assert allowed_groups(root) == ["admins"]
    assert block in (root / "etc/ssh/sshd_config.d/old.conf").read_text()
    assert run() == {}


def test_an_answer_that_costs_a_login_is_a_question_again(root):
    printed_by(root, DEPLOY)
    set_up(root, logins=LOGINS)
    answer(ssh_allowed_groups=["domain users"])
    assert (run(), allowed_groups(root)) == ({"logins": "unfixed"}, [])
    (question,) = questions()
    assert (question["key"], "deploy" in question["question"]) == ("allow.logins", True)
    Path("site.toml").write_text(
        Path("site.toml").read_text() + "[[allow]]\nrule = 'logins'\nreason = 'Gone.'"
    )
    assert (run(), allowed_groups(root)) == ({"logins": "fixed"}, ["domain users"])


def test_a_banner_is_text_and_its_fix_is_never_reused(root):
    hostile = "'; touch /a; '\n\"$(touch /b)\" `touch /c` %s \\x & ${HOME:?}\n-- Zutritt für Befugte"
    stock = (root / "etc/issue").read_text()
    set_up(root, banner=BANNER)
    answer(banner=hostile)
    assert run() == {"banner": "fixed"}
    assert (root / "etc/issue").read_text() == f"{hostile}\n"
    assert not any((root / name).exists() for name in "abc")

    (root / "etc/issue").write_text(stock)
    Path("site.toml").unlink()
    run()
    assert "Zutritt" not in (root / "etc/issue").read_text()


def test_a_rejected_answer_is_asked_again_with_what_the_scanner_wanted(root):
    set_up(root, banner=BANNER)
    answer(banner="Kernel \\r")
    assert run() == {"banner": "unfixed"}
    (question,) = questions()
    assert (question["key"], "/etc/issue" in question["scanner_wanted"][0]) == ("answers.banner", True)
    assert '# banner = "Kernel \\\\r"' in spawn("questions").out


def test_the_log_server_is_one_question_and_its_key_is_never_stored(root, monkeypatch):
    set_up(
        root,
        url=line(UPLOAD, r"^URL=(\S+)$"),
        key=line(UPLOAD, r"^ServerKeyFile=(\S+)$"),
        forward=line(("/etc/rsyslog.conf", "/etc/rsyslog.d/*.conf"), r"^\*\.\*\s+@"),
    )
    run()
    (question,) = questions()
    assert (question["key"], question["rules"]) == ("answers.log_server", ["url", "key", "forward"])

    certificate = new_certificate()
    key = Path("key.pem").read_text()
    tls = {
        "log_ca_certificate": certificate,
        "log_client_certificate": certificate,
        "log_client_key_env": "KEY",
    }
    answer(log_server="logs.test:6514", **tls)
    assert "names KEY, which is not set" in spawn("run").err
    monkeypatch.setenv("KEY", key)
    assert set(run().values()) == {"fixed"}
    merged = printed_by(
        root, "systemd-analyze cat-config systemd/journal-upload.conf; /usr/sbin/rsyslogd -N1"
    )
    assert "\nURL=logs.test:6514\n" in merged
    installed = root / re.search("^ServerKeyFile=/(.*)", merged, re.MULTILINE)[1]
    assert (installed.read_text(), installed.stat().st_mode & 0o777) == (key, 0o640)
    assert (history_has("logs.test"), history_has(key.splitlines()[1])) == (True, False)


def test_the_boot_password_leaves_the_entries_free_and_is_never_stored(root, monkeypatch):
    set_up(root, password=line("/boot/grub/grub.cfg", r"^password_pbkdf2 \w+ grub\.pbkdf2\.sha512.*$"))
    monkeypatch.setenv("BOOT", HASH)
    answer(boot_password_hash_env="BOOT")
    assert "answer_unused" in [event.get("code") for event in nights.run()]
    assert [question["key"] for question in questions()] == ["waiver.password"]

    # The real generator needs a disk to probe. This one runs the same scripts, but for those that do.
    (root / "usr/sbin/update-grub").write_text("#!/bin/sh\n/etc/grub.d/02_* >/boot/grub/grub.cfg\n")
    printed_by(root, "chmod +x /usr/sbin/update-grub; mkdir -p /boot/grub; echo true >/boot/grub/grub.cfg")
    assert run() == {"password": "fixed"}
    menu = printed_by(root, "grub-script-check /boot/grub/grub.cfg; cat /boot/grub/grub.cfg")
    assert (f"password_pbkdf2 bootadmin {HASH}\n" in menu, "--unrestricted" in menu) == (True, True)
    monkeypatch.delenv("BOOT")
    assert spawn("scan").code == 0
    assert (history_has("bootadmin"), history_has("0123ABCD")) == (True, False)


def test_the_firewall_waits_for_its_ports_and_keeps_ssh_open(root):
    (root / "etc/sysctl.d/ours.conf").write_text("net.ipv4.conf.all.log_martians = 1\n")  # ufw's own is 0.
    on = {"name": "on", "file": "/etc/ufw/ufw.conf", "pattern": "^ENABLED=yes$"}
    nights.content({**on, "fix": "echo ENABLED=yes >/etc/ufw/ufw.conf"})
    nights.configure(nights.folder_target(root), workers=("vendor", "derive"))
    assert (run(), nights.attempts()) == ({"on": "unfixed"}, [])
    (question,) = questions()
    assert (question["key"], "nginx.service listens on tcp port 80" in question["host"][0]) == (
        "answers.open_ports",
        True,
    )

    answer(open_ports=[80])
    assert run() == {"on": "unfixed"}
    assert "ufw does not let in tcp port 22" in " ".join(questions()[0]["why"])
    for ports in ([22, 80], [22, "53/udp"]):
        answer(open_ports=ports)
        assert run() == {"on": "fixed"}
    rules = re.findall(r"-p (\w+) --dport (\d+) -j ACCEPT", (root / "etc/ufw/user.rules").read_text())
    assert sorted(rules) == [("tcp", "22"), ("udp", "53")]


def test_a_conflict_is_asked_once_and_either_way_out_works(root):
    (root / "etc/app.conf").write_text("mode a\n")
    set_up(root, **{name: line("/etc/app.conf", r"^mode (\w+)$", equal_to(name)) for name in "ab"})
    assert run() == {"b": "unfixed"}
    (question,) = questions()
    ways = [[option["key"] for option in way["options"]] for way in question["ways"]]
    assert ways == [["waiver.b"], ["waiver.a", "allow.b"]]
    for way, mode in zip(ways, "ab", strict=True):
        entries = ["[[{}]]\nrule = '{}'\nreason = 'Ours.'\n".format(*key.split(".")) for key in way]
        Path("site.toml").write_text("".join(entries))
        run()
        assert ((root / "etc/app.conf").read_text(), spawn("gate").code) == (f"mode {mode}\n", 0)


def test_the_rival_of_a_chosen_package_is_not_installed(root):
    nights.content({"name": "rival", "package": "systemd-timesyncd", "fix": "touch /installed"})
    nights.configure(nights.folder_target(root))
    answer(time_service="chrony")
    assert (run(), nights.attempts()) == ({"rival": "unfixed"}, [])
    assert "answers.time_service chooses another" in questions()[0]["why"][0]


def test_one_loss_is_one_question_and_it_outlasts_a_scan(root):
    printed_by(root, "useradd -m deploy; echo '5 * * * * true' | crontab -u deploy -")
    nights.content(*(switch(name, fix=f"{enable(name)}chage -E 2020-01-01 deploy") for name in "ab"))
    nights.configure(nights.folder_target(root), workers=("vendor",))
    run()
    spawn("scan")
    (question,) = questions()
    assert [option["key"] for option in question["ways"][0]["options"]] == ["allow.a", "allow.b"]
    assert "expire the password of deploy" in question["question"]


def test_rules_that_all_lack_a_repository_are_one_question(root):
    nights.content(*({"name": name, "package": name} for name in ("gate", "latch")))
    nights.configure(nights.folder_target(root), workers=("derive",))
    run()
    (question,) = questions()
    assert (len(question["rules"]), "can reach no repository" in question["why"][0]) == (2, True)


def test_with_certificates_rsyslog_speaks_only_tls(root):
    set_up(root, forward=line(("/etc/rsyslog.conf", "/etc/rsyslog.d/*.conf"), r"^\*\.\*\s+@"))
    answer(log_server="127.0.0.1:6514", log_ca_certificate=new_certificate())
    assert run() == {"forward": "fixed"}
    accept = "use IO::Socket; IO::Socket::INET->new(LocalPort, 6514, Listen, 1)->accept"
    listen = f"{accept}->read($_, 2); print unpack q(H*)"
    send = "sleep 1; timeout 20 /usr/sbin/rsyslogd -n -iNONE >/dev/null 2>&1"
    assert printed_by(root, f"({send}) & timeout 60 perl -e '{listen}'") == "1603"  # A TLS handshake begins.


def test_a_replaced_answer_is_gone_from_the_host_and_the_export_and_the_gate_waits_for_it(root):
    set_up(root, logins=line(SSHD, r"^Allow(?:Users|Groups) +(\S.*)$"))
    answer(ssh_allowed_users=["root"])
    assert run() == {"logins": "fixed"}
    answer(ssh_allowed_groups=["sduo"])
    gate = spawn("gate")
    assert (gate.code, "site.toml have changed" in " ".join((gate.out + gate.err).split())) == (2, True)
    Path("site.toml").write_text(
        Path("site.toml").read_text() + "[[allow]]\nrule = 'logins'\nreason = 'New.'"
    )
    warnings = [event["message"] for event in nights.run() if event.get("code") == "answer_doubtful"]
    assert warnings == ["sduo may log in by SSH, but the host has no such name; closest: sudo"]
    assert "allowusers" not in printed_by(root, "mkdir -p /run/sshd; /usr/sbin/sshd -T")
    assert (spawn("gate").code, "AllowUsers root" in spawn("export", "script").out) == (0, False)
