"""A daemon that would shut somebody out at the next boot is not turned on."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from harness.core.login import Login
from harness.fixes import lockouts
from harness.programs import FIREWALLS
from harness.programs.fapolicyd import Fapolicyd
from tests import nights, roots
from tests.command import spawn
from tests.daemons.rules import enabled, write_data_stream
from tests.programs.system import add

OFFLINE = "firewall-offline-cmd --quiet"


def nft(*rules):
    chain = ("type filter hook input priority 0; policy drop;", "iif lo accept", *rules)
    return add("nftables.conf", "table inet ours {", "chain input {", *chain, "}", "}")


def run(image, **rules):
    Path("content.xml").write_bytes(write_data_stream(Path.cwd(), rules).read_bytes())
    nights.configure(nights.folder_target(image), workers=("scripts", "derive"))
    return list(nights.outcomes(nights.run()).values())


def asked():
    return str(spawn("questions", "--json").json["questions"])


@pytest.mark.parametrize(
    ("script", "port", "closed"),
    [
        ("", 22, {"ufw"}),
        ("", 2222, {"ufw", "firewalld"}),
        (f"{OFFLINE} --add-port 2000-3000/tcp; ufw limit 2000:3000/tcp", 2222, set()),
        (
            f"{OFFLINE} --add-port 2222/udp; ufw allow 2222/udp; ufw allow in on lo",
            2222,
            {"ufw", "firewalld"},
        ),
        (f"{OFFLINE} --set-default-zone drop; ufw allow OpenSSH", 22, {"firewalld"}),
        (
            f"{OFFLINE} --add-rich-rule 'rule family=ipv4 source address=10.0.0.0/8 port port=2222 "
            "protocol=tcp accept'; ufw allow from 10.0.0.0/8",
            2222,
            set(),
        ),
        (f"{OFFLINE} --zone trusted --add-interface eth1; ufw deny 2222; ufw allow 2222/tcp", 2222, {"ufw"}),
        (nft("ct state established,related accept", "tcp dport { 80, 443 } accept"), 22, {"ufw", "nftables"}),
        (nft("tcp dport { 80, ssh } ct state new accept"), 22, {"ufw"}),
    ],
)
def test_it_knows_which_firewalls_would_close_a_port(after, script, port, closed):
    assert FIREWALLS.closed_to(port, after(script).host.reader()) == closed


@pytest.mark.parametrize(
    ("script", "closed", "locks_out"),
    [
        ("systemctl enable --now firewalld", ["firewalld"], True),
        ("'/usr/bin/systemctl' start 'nftables.service'", ["nftables"], True),
        ("systemctl enable --now firewalld", ["ufw"], False),
        ("firewall-offline-cmd --add-port 2222/tcp; systemctl start firewalld", ["firewalld"], False),
        ("ufw allow ssh; ufw --force enable", ["ufw"], True),
        ("ufw --force enable", [], False),
    ],
)
def test_it_foresees_a_firewall_that_would_close_our_port(script, closed, locks_out):
    login = replace(Login("root"), ssh_port=2222, closed_firewalls=frozenset(closed))
    assert bool(lockouts.by_script(script, login)) == locks_out


def test_firewalld_is_turned_on_with_the_ports_of_the_answer(image):
    (image / "etc/ssh/sshd_config.d/port.conf").write_text("Port 2222\n")
    assert run(image, on=enabled("firewalld")) == ["unfixed"]
    assert "firewalld does not let in tcp port 2222" in str(nights.attempts())
    assert "close tcp port 80 of nginx.service" in nights.attempts()[0]["reason"]
    assert "answers.open_ports" in asked()

    for ports in ("[2222, 80, 443]", "[2222, 80, '53/udp']"):
        Path("site.toml").write_text(f"[answers]\nopen_ports = {ports}\n")
        assert run(image, on=enabled("firewalld")) == ["after_boot"]
    ask = "systemctl is-enabled firewalld && firewall-offline-cmd --list-services"
    said = roots.run_isolated(
        image, f"{ask} && firewall-offline-cmd --service site-toml --get-ports", check=True
    )
    assert " ".join(said.stdout.split()) == "enabled dhcpv6-client site-toml ssh 2222/tcp 53/udp 80/tcp"
    assert not list(image.glob("etc/firewalld/*/*.old"))


def test_usbguard_is_not_enabled_before_it_has_a_policy(image):
    Path("fixes").mkdir()
    Path("fixes/xccdf_own_rule_on.sh").write_text("systemctl enable usbguard\n")
    assert run(image, on=enabled("usbguard")) == ["unfixed"]
    ours, derived = nights.attempts()
    assert ("block every USB device" in ours["reason"], "no policy" in derived["fix"]["output"]) == (
        True,
        True,
    )
    assert "block every USB device" in asked()
    (image / "etc/usbguard/rules.conf").write_text("allow with-interface 03:*:*\n")
    assert run(image, on=enabled("usbguard")) == ["after_boot"]


@pytest.mark.parametrize(("first", "works"), [("allow perm=any all : trust=1", True), ("", False)])
def test_fapolicyd_must_allow_something(after, first, works):
    system = after(
        add("fapolicyd/rules.d/9.rules", first, "deny perm=any all : all") + "systemctl enable fapolicyd"
    )
    assert [each.works for each in Fapolicyd().abilities(system.host.reader())] == [works]
