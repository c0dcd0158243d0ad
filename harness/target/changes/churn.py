"""What changes on a running host by itself, or only as a package manager's bookkeeping."""

import re
from collections.abc import Collection

_BY_ITSELF = re.compile(
    r"/(?:tmp|var/tmp|var/cache|var/backups|var/log/(?:journal|audit))/"
    r"|/var/lib/(?:systemd/(?:timers|random-seed|timesync|coredump|pstore|linger)|sudo/|logrotate|wtmpdb/"
    r"|lastlog/|chrony/|dhcp|NetworkManager/|rsyslog/|private/|docker/|containers/)"
    r"|/var/lib/dpkg/(?:lock|triggers/Lock)|/var/spool/(?!cron/)|/var/log/.*(?:\.\d+|\.gz|-\d{8})$"
    r"|/etc/(?:\.pwd\.lock|adjtime)$|/\.[a-z]+_history$|/\.sudo_as_admin_successful$"
)
_OF_PACKAGE_MANAGER = re.compile(
    r"/var/(?:lib|cache|log)/(?:dpkg|apt|debconf|man|ldconfig|rpm|dnf|yum|alternatives)\b"
    r"|/usr/lib/sysimage/|.*/__pycache__"
)
_OF_A_SERVICE = re.compile(r"/(?:var/lib|var/opt|srv|opt)/[^/]+")
# These start when something asks for them, our own logins among others, and stop when idle.
_ON_DEMAND = re.compile(
    r".*@|.*\.target$|dbus|packagekit|polkit|fwupd|systemd-(?:hostnamed|timedated|localed|fsckd|userdbd|tmpfiles)"
)


def is_by_itself(path: str, in_use: Collection[str]) -> bool:
    """`in_use` is from before the fix. All of a folder in which a service works is taken to be its data."""
    if _BY_ITSELF.search(path) if path.startswith(("/root/", "/home/")) else _BY_ITSELF.match(path):
        return True
    if path.startswith("/etc/"):
        return False
    folder = _OF_A_SERVICE.match(path)
    if folder and folder[0] != "/var/lib/systemd":
        return any(f"{used}/".startswith(f"{folder[0]}/") for used in in_use)
    return path in in_use


def is_of_package_manager(path: str) -> bool:
    return bool(_OF_PACKAGE_MANAGER.match(path))


def is_on_demand(unit: str) -> bool:
    return bool(_ON_DEMAND.match(unit))
