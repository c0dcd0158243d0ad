"""Targets from an inventory, read by the real ansible-inventory."""

import os
from pathlib import Path

import pytest

from harness import config
from harness.errors import HarnessError, TargetBusy
from harness.loop import lock
from tests import nights, roots
from tests.command import configure
from tests.installed import installed
from tests.ssh_host import PASSWORD, SshHost

FLEET = """
[web]
w1 ansible_host=10.0.0.1 ansible_port=2222 ansible_ssh_private_key_file="my key"
w2 ansible_host=10.0.0.1 ansible_port=2222 ansible_become_password=tr0ub4dor
[web:vars]
ansible_user=ann
ansible_ssh_common_args=-o ProxyCommand="ssh -W %h:%p gate"
[db]
d1 ansible_user=root
d2 ansible_become=no ansible_ssh_extra_args=-4
[windows]
win ansible_connection=winrm
[linux:children]
web
db
[spare]
"""


@pytest.fixture(autouse=True)
def ansible(monkeypatch):
    program = installed("ansible-inventory", "pip install ansible-core")
    monkeypatch.setenv("PATH", str(Path(program).parent), prepend=os.pathsep)
    monkeypatch.setenv("ANSIBLE_HOME", str(Path(".ansible").absolute()))


def choose(text, *names, file="hosts", password=None):
    Path(file).write_text(text)
    return config.choose_targets(config.load(), names, [file], password)


def one_host(variables):
    return choose(f"all: {{hosts: {{h: {{{variables}}}}}}}", file="hosts.yml")[1][0]


def test_hosts_and_groups_become_the_targets(monkeypatch):
    configure('target = {host = "twin", user = "bob", sudo_password_env = "SUDO_PW"}')
    monkeypatch.setenv("SUDO_PW", "shared")
    settings, targets = choose(FLEET, "d2", "linux")
    proxy = ("-o", "ProxyCommand=ssh -W %h:%p gate")
    assert [(each.name, each.host, each.port, each.user, each.ssh_args, each.sudo) for each in targets] == [
        ("d2", "d2", None, None, ("-4",), False),
        ("w1", "10.0.0.1", 2222, "ann", ("-i", "my key", *proxy), True),
        ("w2", "10.0.0.1", 2222, "ann", proxy, True),
        ("d1", "d1", None, "root", (), False),
    ]
    passwords = [each.sudo_password and each.sudo_password.line() for each in targets]
    assert passwords == [None, b"shared\n", b"tr0ub4dor\n", None]
    assert settings.configured_target("w1") is targets[1]
    assert "tr0ub4dor" not in repr(settings)


def test_one_address_behind_two_jump_hosts_is_two_machines_and_two_names_for_it_are_one():
    line = "{} ansible_host=10.0.0.1 ansible_ssh_common_args='-J {}'\n"
    settings, (a, b, alias) = choose("".join(line.format(*pair) for pair in ("ax", "by", "cx")))
    with (
        lock.exclusive("a", a, settings.db),
        lock.exclusive("b", b, settings.db),
        pytest.raises(TargetBusy, match="working on c"),
        lock.exclusive("c", alias, settings.db),
    ):
        pass


@pytest.mark.parametrize(
    ("text", "names", "said"),
    [
        ("", [], "has no hosts"),
        ("[web]\nw1 ansible_become_password=my tr0ub4dor", [], "cannot parse hosts"),
        ("$ANSIBLE_VAULT;1.1;AES256\n3031", [], "ANSIBLE_VAULT_PASSWORD_FILE"),
        (FLEET, [], "host win: ansible_connection is winrm"),
        (FLEET, ["linx"], "no host or group linx; closest: linux"),
        (FLEET, ["spare"], "the group spare of hosts has no hosts"),
    ],
    ids=["empty", "unparsable", "vault", "winrm", "mistyped", "empty group"],
)
def test_an_inventory_that_cannot_be_used_is_an_error(text, names, said):
    with pytest.raises(HarnessError, match=said) as error:
        choose(text, *names)
    assert "tr0ub4dor" not in error.value.message


@pytest.mark.parametrize(
    ("variables", "said"),
    [
        ("ansible_host: '{{ address }}'", "ansible_host is a template"),
        ('ansible_user: !vault "$ANSIBLE_VAULT;1.1;AES256\\n3031"', "ansible_user is vaulted"),
        ("ansible_become_password: '{{ tr0ub4dor }}'", "give -K"),
        ("ansible_host: -oProxyCommand=true", "does not start with a dash"),
        ("ansible_private_key_file: -v", "must not start with a dash"),
        ("ansible_port: 70000", "port: Expected"),
        ("ansible_ssh_extra_args: -tt", "cannot have -t"),
        ("ansible_ssh_extra_args: elsewhere", "must all be options"),
        ("ansible_become_method: su", "only sudo works"),
    ],
)
def test_a_value_that_cannot_be_used_is_named_with_its_host(variables, said):
    with pytest.raises(HarnessError, match=f"host h: .*{said}") as error:
        one_host(variables)
    assert "tr0ub4dor" not in error.value.message


def test_a_password_that_only_a_play_could_read_gives_way_to_k():
    _, (target,) = choose("h ansible_become_password='{{ vaulted }}'", password="typed")
    assert target.sudo_password.line() == b"typed\n"


def test_a_missing_file_or_program_is_named(cli, monkeypatch):
    assert "there is no inventory 'gone'" in cli("scan", "-i", "gone").err
    monkeypatch.setenv("PATH", "/nowhere")
    assert "install ansible-core" in cli("scan", "-i", "gone").err


def test_a_fleet_is_scanned_and_a_refusal_stops_only_its_host(cli, tmp_path):
    nights.content(nights.switch("example"))
    configure('scan.content = "content.xml"')
    quoted = PASSWORD.replace("'", "''")
    Path("hosts.yml").write_text(
        f"""all:
          vars: {{ansible_ssh_common_args: -F ssh_config}}
          hosts: {{a: {{ansible_become_password: wrong}}, b: {{ansible_become_password: '{quoted}'}}}}"""
    )
    with roots.overlay("trixie", tmp_path / "image") as root:
        server = SshHost(root)
        ran = cli("scan", "-i", "hosts.yml", "--json")
        assert (ran.code, [scan["target"] for scan in ran.json["scans"]], server.tally()) == (2, ["b"], 1)
    assert "on a, sudo refused the password from the inventory" in ran.json["error"]["message"]
    assert not any(b"tr0ub4dor" in value for value in nights.stored_bytes())
