"""What the firewalls have in common: which ports must get through, and the site's answer on that.

Their stored rules are read, since those are all that an image has, and all that a boot keeps.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress

from harness.config.answers import Answers
from harness.core.fix import Action, Change
from harness.core.login import Login
from harness.core.survey import Ability, Stake
from harness.programs import services, sshd
from harness.programs.answers import Place, Topic
from harness.programs.base import Program
from harness.programs.reader import HostReader, NotInstalled
from harness.programs.services import Port

_DROPS_BY_DEFAULT = re.compile(
    r"\bINPUT +DROP\b|--set-default-zone[= ](?:drop|block)|\bhook input\b[^\n}]*\bpolicy drop\b"
)


class Firewall(Program, ABC):
    unit: str
    waits_for_answer = False
    """Whether no fix turns it on before the site has said which ports stay open."""

    def is_on(self, host: HostReader) -> bool:
        """Return whether a boot starts it."""
        return self.unit in services.enabled_units(host)

    @abstractmethod
    def blocks(self, port: Port, host: HostReader) -> bool:
        """Return whether its rules are certain to keep every new connection from a port, once it is on."""

    def is_turned_on_by(self, change: Change, script: str) -> bool:
        is_its_unit = change.action is Action.UNIT and change.subject in (self.unit, self.name)
        return is_its_unit and change.value in ("start", "restart", "enable")

    def locks_out(self, change: Change, script: str, login: Login) -> str | None:
        is_closed = self.name in login.closed_firewalls and not _names_ssh(script, login)
        if is_closed and self.is_turned_on_by(change, script):
            return f"turns on {self.name}, which does not let in SSH on port {login.ssh_port}"
        return None


class Firewalls(Program):
    """All of them together, since a packet has to get through each."""

    name = "firewall"

    def __init__(self, *firewalls: Firewall) -> None:
        self._firewalls = firewalls
        own = [glob for firewall in firewalls for glob in firewall.files]
        self.depends_on = (*own, "/etc/ssh/sshd_config*", "*/systemd/system/*", "/etc/NetworkManager/*")

    def abilities(self, host: HostReader) -> list[Ability]:
        ssh_ports = _ssh_ports(host)
        cause = _why_closed(ssh_ports, self._firewalls, host)
        name, loss = "SSH gets through the firewall", "shut SSH out"
        abilities = [Ability(name, loss, not cause, cause, Stake.SIDE_EFFECT, is_reported=False)]
        if host.boots:  # Its other ports are tried from outside.
            return abilities
        unasked = [firewall for firewall in self._firewalls if not firewall.waits_for_answer]
        for unit, port in services.public_ports(host):
            if port not in ssh_ports and port.number < services.FIRST_EPHEMERAL_PORT:
                cause = _why_closed([port], unasked, host)
                name, loss = f"{port} gets through the firewall", f"close {port} of {unit} to the outside"
                abilities.append(Ability(name, loss, not cause, cause, may_vanish=True, is_reported=False))
        return abilities

    def closed_to(self, ssh_port: int, host: HostReader) -> frozenset[str]:
        """Return the names of those that would block our port if they were turned on."""
        port = Port("tcp", ssh_port, is_public=True)
        return frozenset(firewall.name for firewall in self._firewalls if firewall.blocks(port, host))

    def locks_out(self, change: Change, script: str, login: Login) -> str | None:
        if _DROPS_BY_DEFAULT.search(script) and not _names_ssh(script, login):
            return "has the firewall drop new connections, with no exception for SSH"
        return None


class OpenPorts(Topic):
    keys = ("open_ports",)
    question = "Which ports must stay open once the firewall is on? It will close all others."

    def wanted(self, answers: Answers) -> Mapping[str, str]:
        return {"open ports": " ".join(sorted(answers.ports))} if answers.ports else {}

    def describe_host(self, place: Place, host: HostReader) -> str:
        ports = services.public_ports(host)
        return (
            "; ".join(f"{unit} listens on {port}" for unit, port in ports) or "nothing listens to the network"
        )


def is_among(port: Port, numbers: str) -> bool:
    """Return whether a list such as `80,1000-2000` has the port. A name or a variable may be any."""
    for item in re.findall(r"[^\s,{}]+", numbers):
        found = re.fullmatch(r"(\d+)(?:[-:](\d+))?", "22" if item == "ssh" else item)
        if found is None or int(found[1]) <= port.number <= int(found[2] or found[1]):
            return True
    return False


def _names_ssh(script: str, login: Login) -> bool:
    names = r"|\bssh\b|OpenSSH" if login.ssh_port == Login("").ssh_port else ""
    return bool(re.search(rf"\b{login.ssh_port}\b{names}", script))


def _ssh_ports(host: HostReader) -> list[Port]:
    with suppress(NotInstalled):
        return [Port("tcp", int(number), is_public=True) for number in sshd.values_in_force(host, "port")]
    return []


def _why_closed(ports: Sequence[Port], firewalls: Sequence[Firewall], host: HostReader) -> str:
    for firewall in firewalls:
        for port in ports if firewall.is_on(host) else ():
            if firewall.blocks(port, host):
                return f"{firewall.name} does not let in {port}"
    return ""
