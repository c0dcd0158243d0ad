"""Ask a host who we are on it, and what our sudo and its PAM rest on."""

from harness.core.login import HostFacts, Login
from harness.target.connections import Connection

_ASK = """
id -un; id -Gn
for module in /usr/lib*/security/*.so /lib*/security/*.so /usr/lib/*/security/*.so /lib/*/security/*.so; do
    [ ! -e "$module" ] || printf '%s ' "${module##*/}"
done; echo
[ "$1" != sudo ] || LC_ALL=C sudo -n -l 2>/dev/null; true
"""
_FACTS = "id -un; id -Gn; sed -n 's/^PRETTY_NAME=//p' /etc/os-release /usr/lib/os-release 2>/dev/null; true"


def describe(connection: Connection, *, uses_sudo: bool) -> Login:
    completed = connection.run(["sh", "-c", _ASK, "harness", "sudo" if uses_sudo else ""], timeout=30)
    user, groups, modules, *rights = (
        connection.require(completed, "ask who we are").text.split("\n") + [""] * 2
    )
    return Login(
        user, tuple(groups.split()), uses_sudo, "\n".join(rights).strip(), frozenset(modules.split())
    )


def facts(connection: Connection) -> HostFacts:
    completed = connection.run(["sh", "-c", _FACTS], timeout=30)
    user, groups, system, *_ = (
        connection.require(completed, "ask what the host is").text.split("\n") + [""] * 2
    )
    if not connection.boots:
        return HostFacts(system.strip('"'), None, (), boots=False)
    return HostFacts(system.strip('"'), user, tuple(groups.split()), boots=True)
