"""rpm's packages, which dnf installs."""

from collections.abc import Mapping

from harness.programs.edits import (
    command,
)
from harness.programs.packages import PackageManager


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

    def install_versions(self, versions: Mapping[str, str]) -> list[str]:
        packages = [f"{name}-{version}" for name, version in versions.items()]
        return [command("dnf", "install", "--assumeyes", *packages)]

    def remove(self, *names: str) -> list[str]:
        erase = command("rpm", "--erase", *names)
        if len(names) > 1:
            return [erase]
        return [f"! {command('rpm', '--query', '--quiet', *names)} || {erase}"]
