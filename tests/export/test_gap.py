from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from harness.export.gap import HostRedactor
from tests.command import configure
from tests.reports.nights import hostile_night, usual_night
from tests.samples import REJECTED, RULE, fix, from_host, tried


def test_the_note_has_versions_and_what_was_tried_wanted_and_found(cli):
    usual_night()
    ran = cli("export", "gap", rule="CCE-90001-1")
    assert ran.out.startswith(f"# Scanner gap: {RULE}\n") and ran.err == ""
    facts = ("openscap:1.", "| Benchmark version | 1.0 |", "3 distinct approaches", "stayed healthy")
    scripts = [fix(name).read_text() for name in REJECTED]
    for part in (*facts, *scripts, "a line like `PermitRootLogin no`", "no matching line", "own fix"):
        assert part in ran.out


def test_a_resolved_gap_ends_with_the_fix_that_was_accepted(cli):
    for name in (*REJECTED, "plain", "quoted"):
        cli("evaluate", **tried(name))
    note = cli("export", "gap", rule=RULE).out
    assert "Attempt 4 was accepted" in note and "Attempt 1" in note and "Attempt 5" not in note


def test_a_rule_without_a_gap_is_not_called_one(cli):
    cli("evaluate", **tried("quoted"))
    ran = cli("export", "gap", rule=RULE)
    assert "not a scanner gap" in ran.out and "no_gap" in ran.err


def test_several_targets_need_a_choice(cli):
    usual_night("one")
    usual_night("two")
    assert "--target: one, two" in cli("export", "gap", rule=RULE).err
    assert cli("export", "gap", rule=RULE, target="two").code == 0


def test_no_host_is_left_anywhere(cli):
    configure('[target]\nname = "falcon"\nhost = "admin@osprey"')
    Path("scan.xml").write_bytes(from_host("drop-in", "heron.birds.zoo"))
    for name in REJECTED:
        script = (
            f"echo 'PermitRootLogin no' > /etc/FALCON/heron-{name}.conf # osprey 10.1.2.3 kite db.birds.zoo\n"
        )
        Path("fix.sh").write_text(script + "usermod -p '$6$saltsalt$abcdefghijklmnop' root")
        cli("evaluate", **tried(name, results="scan.xml", fix="fix.sh"))
    cli("waive", rule=RULE, reason="falcon is reached from gate.example.org")
    note = cli("export", "gap", rule=RULE, remove="kite").out.lower()
    assert "your fix wrote" in note and "waived" in note
    secrets = ("falcon", "osprey", "heron", "birds", "10.1.2", "kite", "gate.", "abcdefgh")
    assert [secret for secret in secrets if secret in note] == []


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("web01 WEB01 web01.dmz.acme.com db.dmz.acme.com", "[host-1] [host-1] [host-2] [host-3]"),
        ("/etc/ssl/web01.pem web01_backup", "/etc/ssl/[host-1].pem [host-1]_backup"),
        (r"printf 'a\nweb01\n'", r"printf 'a\n[host-1]\n'"),
        (r"s/logs\.corp\.net/x/", "s/[host-1]/x/"),
        (r"s/10\.0\.0\.1/10.0.0.2/", "s/[address-1]/[address-2]/"),
        ("*.* @@logs.example.de:514", "*.* @@[host-1]:514"),
        ("server ntp.example.ro iburst.", "server [host-1] iburst."),
        ("mail root@example.org.", "mail root@[host-1]."),
        ("/etc/ssl/shop.example.com.pem", "/etc/ssl/[host-1].pem"),
        ("ALL: .example.net", "ALL: .[host-1]"),
        ("curl https://mirror/x", "curl https://[host-1]/x"),
        ("ldap://bind@dc1:389", "ldap://[host-1]:389"),
        ("/var/www/shop.example.com/x", "/var/www/[host-1]/x"),
        ("allow 192.168.0.0/16, to 10.0.0.1:22.", "allow [address-1]/16, to [address-2]:22."),
        ("fe80::1%eth0 [2001:db8::7]:22", "[address-1]%eth0 [[address-2]]:22"),
        ("from:2001:db8:0:0:0:0:0:7 2001:db8::/32", "from:[address-1] [address-2]/32"),
        ("52:54:00:12:34:56", "[address-1]"),
        (r"s/logs\.big\-corp\.net/x/", "s/[host-1]/x/"),
        ("web01.prod.example.dev ntp.example.info", "[host-1] [host-2]"),
    ],
)
def test_names_and_addresses_are_replaced(text, cleaned):
    assert HostRedactor(["web01.dmz.acme.com"]).redact(text) == cleaned


def test_a_known_name_is_replaced_however_a_script_spells_it():
    text = r"srv-01 \\srv-01\share CORP\srv-01 s/srv\-01/x/ a\nsrv-01"
    cleaned = r"[host-1] \\[host-1]\share CORP\[host-1] s/[host-1]/x/ a\n[host-1]"
    assert HostRedactor(["srv-01"]).redact(text) == cleaned


@pytest.mark.parametrize(
    "text",
    [
        "net.ipv4.conf.all.rp_filter = 1",
        "/etc/fail2ban/jail.local backup.tar.gz",
        "pam_unix.so rsyslog.conf auditd.service fix.sh /etc/issue.net /etc/rc.local auth.info",
        "Ciphers aes256-gcm@openssh.com,curve25519-sha256@libssh.org",
        "127.0.0.1 0.0.0.0 ::1 :: 255.255.255.0 localhost http://localhost/",
        "root:x:0:0::/root 12:30:45 ${name::3} version 1.3.7 web012",
    ],
)
def test_what_names_no_host_stays(text):
    assert HostRedactor(["web01", "localhost"]).redact(text) == text


def test_hostile_text_stays_text(cli):
    hostile_night()
    cli("waive", rule=RULE, reason="<img src=x> [a](http://b) ```")
    note = cli("export", "gap", rule=RULE).out
    page = MarkdownIt("commonmark").enable("table").render(note)
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page and "<a " not in page and "\x1b" not in page
