"""The firewalls: ufw, firewalld and iptables."""

import re

from harness.core.fix import Change
from harness.core.login import Login
from harness.programs.base import Decision, Program

_DROPS_BY_DEFAULT = re.compile(
    r"\bINPUT +DROP\b|\bufw +(?:--force +|-f +)?enable\b|--set-default-zone[= ]drop"
)
_LETS_SSH_IN = re.compile(r"\b(?:22|ssh)\b|OpenSSH")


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
