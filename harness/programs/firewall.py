"""The firewalls: ufw, firewalld and iptables."""

import re
from collections.abc import Mapping
from contextlib import suppress

from harness.config.answers import Answers
from harness.core.fix import Change
from harness.core.login import Login
from harness.programs import services, sshd
from harness.programs.answers import Place, Topic
from harness.programs.base import Decision, Program
from harness.programs.edits import Edit, Stage, command, if_booted
from harness.programs.reader import HostReader, NotInstalled

_DROPS_BY_DEFAULT = re.compile(
    r"\bINPUT +DROP\b|\bufw +(?:--force +|-f +)?enable\b|--set-default-zone[= ]drop"
)
_LETS_SSH_IN = re.compile(r"\b(?:22|ssh)\b|OpenSSH")
_UFW_CONF = "/etc/ufw/ufw.conf"
_UFW_RULES = "/etc/ufw/user.rules"
_COMMENT = "site.toml"
"""Marks the rules that an answer made, which a later answer may take away."""
# ufw keeps each rule in this form, with its comment in hex.
_OPEN_TO_ALL = re.compile(
    r"^### tuple ### (?:allow|limit) (tcp|udp) (\d+) 0\.0\.0\.0/0 any 0\.0\.0\.0/0 in"
    r"(?: comment=(\w+))?$",
    re.MULTILINE,
)
_SET_PORTS = rf"""# ufw_ports PORT...: open these, and close the others that this has opened before.
# While it is enabled, ufw loads each change into the kernel, which an image does not have.
ufw_ports() {{
    local port enabled; enabled=$(grep ^ENABLED= {_UFW_CONF})
    booted || replace_lines ^ENABLED= ENABLED=no {_UFW_CONF}
    for port; do
        ufw show added | grep -qE "^ufw (allow|limit) $port( comment|$)" ||
            ufw allow "$port" comment {_COMMENT}
    done
    for port in $(ufw show added | sed -n "s/^ufw allow \(\S*\) comment '{_COMMENT}'$/\1/p"); do
        case " $* " in *" $port "*) ;; *) ufw delete allow "$port" ;; esac
    done
    replace_lines ^ENABLED= "$enabled" {_UFW_CONF}
}}"""

_KEEP_SYSCTLS = Edit(
    "Once it is on, ufw would set sysctls of its own over the host's.",
    (f"grep -q ^ENABLED=yes {_UFW_CONF} || edit 's/^IPT_SYSCTL=/# &/' /etc/default/ufw",),
)


class Firewall(Program):
    name = "firewall"
    decisions = (
        Decision(
            "/etc/ufw/ufw.conf",
            "enabled",
            "which connections the firewall is to let in before it is turned on",
            is_site_value=False,
        ),
        Decision(
            "/etc/default/ufw",
            r"default_\w+_policy",
            "which connections the firewall is to let through",
            is_site_value=False,
        ),
    )

    def locks_out(self, change: Change, script: str, login: Login) -> str | None:
        if _DROPS_BY_DEFAULT.search(script) and not _LETS_SSH_IN.search(script):
            return "has the firewall drop new connections, with no exception for SSH"
        return None


class OpenPorts(Topic):
    program = "ufw"
    keys = ("open_ports",)
    question = "Which ports must stay open once the firewall is on? It will close all others."
    globs = (_UFW_CONF, "/etc/default/ufw")
    line_start = r"enabled|default_\w+_policy"
    must_come_first = True

    def wanted(self, answers: Answers) -> Mapping[str, str]:
        if not answers.ports:
            return {}
        return {"open ports": " ".join(sorted(answers.ports)), "closed SSH ports": ""}

    def current(self, place: Place, answers: Answers, host: HostReader) -> Mapping[str, str]:
        """Leave out the ports that somebody else has opened. They are theirs to close."""
        opened, ours = set(), set()
        for protocol, port, comment in _OPEN_TO_ALL.findall(host.files(_UFW_RULES).get(_UFW_RULES, "")):
            opened.add(f"{port}/{protocol}")
            if comment == _COMMENT.encode().hex():
                ours.add(f"{port}/{protocol}")
        # A running host shows a lock-out by itself. In an image nothing else would.
        closed = set() if host.boots else _ssh_ports(host) - opened
        return {
            "open ports": " ".join(sorted(ours | (opened & answers.ports))),
            "closed SSH ports": " ".join(sorted(closed)),
        }

    def describe_host(self, place: Place, host: HostReader) -> str:
        ports = services.public_ports(host)
        return (
            "; ".join(f"{unit} listens on {port}" for unit, port in ports) or "nothing listens to the network"
        )

    def edits(self, place: Place, answers: Answers) -> list[Edit]:
        ports = sorted(answers.ports)
        line = place.line.strip()
        setting = (
            command("replace_lines", f"^{line.partition('=')[0]}=", line, place.path),
            command("add_line", place.path, line),
        )
        load = ("--force", "enable") if place.path == _UFW_CONF else ("reload",)
        edits = [
            Edit(f"Keep {', '.join(ports)} open.", (command("ufw_ports", *ports),), functions=(_SET_PORTS,)),
            Edit(f"Set `{line}` in {place.path}.", setting),
            Edit("Have ufw load its rules.", (if_booted("ufw", *load),), Stage.LOAD),
        ]
        return [_KEEP_SYSCTLS, *edits] if place.path == _UFW_CONF else edits


def _ssh_ports(host: HostReader) -> set[str]:
    with suppress(NotInstalled):
        return {f"{port}/tcp" for port in sshd.values_in_force(host, "port")}
    return set()
