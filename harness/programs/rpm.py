"""rpm's packages, which dnf installs."""

from collections.abc import Sequence

from harness.programs.edits import (
    command,
)
from harness.programs.packages import PackageManager

_KEYS = "gpg-pubkey"
"""The name of every key that rpm trusts."""


class Rpm(PackageManager):
    name = "rpm"
    kinds = ("rpminfo",)

    is_in_use = "command -v rpm >/dev/null"
    list_packages = r"rpm --query --all --queryformat '%{NAME} %{EVR}\n'"
    list_files = 'rpm --query --list -- "$@"'
    list_chosen = r"need dnf; dnf --cacheonly --quiet repoquery --userinstalled --queryformat '%{name}\n'"
    state_pattern = r"/var/(?:lib|cache|log)/(?:rpm|dnf|yum)\b|/usr/lib/sysimage/"

    def install(self, name: str) -> list[str]:
        return [command("dnf", "install", "--assumeyes", name)]

    def install_versions(self, versions: Sequence[tuple[str, str]]) -> list[str]:
        packages = [f"{name}-{version}" for name, version in versions]
        return [command("dnf", "install", "--assumeyes", *packages)]

    def keeps_several(self, name: str, *versions: str | None) -> bool:
        return name == _KEYS or any(" " in (each or "") for each in versions)

    def why_not_installable(self, name: str, version: str) -> str | None:
        if name != _KEYS:
            return None
        return f"the fix removed the key {version}, of which no copy was kept; `rpm --import` it first"

    def remove(self, *names: str) -> list[str]:
        erase = command("rpm", "--erase", *names)
        if len(names) > 1:
            return [erase]
        return [f"! {command('rpm', '--query', '--quiet', *names)} || {erase}"]
