"""dpkg and apt. apt.conf has lines of `Name::Part "value";`, of which the last wins."""

from collections.abc import Sequence

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs.apt_syntax import AptSyntax
from harness.programs.edits import command
from harness.programs.packages import PackageManager
from harness.programs.reader import HostReader

_STATES = r"need dpkg-query; dpkg-query --show --showformat '${Package} ${Status}\n'"
_NO_CACHE = "-o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache="
"""Without these options, apt would write its caches anew."""
_DISPLACED = rf"""
need apt-get; apt-get {_NO_CACHE} --simulate install -- "$1" 2>/dev/null | sed -n 's/^Remv \([^ :]*\).*/\1/p'
"""


class Dpkg(AptSyntax, PackageManager):
    name = "dpkg"
    kinds = ("dpkginfo",)
    files = ("/etc/apt/apt.conf*",)

    is_in_use = "[ -s /var/lib/dpkg/status ]"
    list_packages = r"""
listed=$(dpkg-query --show --showformat '${Package} ${Version} ${db:Status-Status}\n')
printf '%s\n' "$listed" | sed -E '/ (config-files|not-installed)$/d; s/ [^ ]*$//'
"""
    list_files = 'dpkg-query --listfiles -- "$@"'
    list_chosen = f"need apt-mark; apt-mark {_NO_CACHE} showmanual"
    state_pattern = r"/var/(?:lib|cache|log)/(?:dpkg|apt|debconf)\b"

    def install(self, name: str) -> list[str]:
        return [f"DEBIAN_FRONTEND=noninteractive {command('apt-get', 'install', '--yes', name)}"]

    def install_versions(self, versions: Sequence[tuple[str, str]]) -> list[str]:
        flags = ("--yes", "--no-remove", "--no-install-recommends", "--allow-downgrades")
        packages = [f"{name}={version}" for name, version in versions]
        return [command("apt-get", "install", *flags, *packages)]

    def displaced_by(self, name: str, host: HostReader) -> list[str]:
        return host.lines(_DISPLACED, name)

    def remove(self, *names: str) -> list[str]:
        """Do a dry run first. A failed removal marks the package, and the scanner takes it for gone."""
        return [command("dpkg", "--dry-run", "--remove", *names), command("dpkg", "--remove", *names)]

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        """Report a package that is only marked for removal, which OpenSCAP 1.4 does not see."""
        if query.test is None or query.test.items or query.test.states:
            return None
        for line in host.lines(_STATES):
            package, _, status = line.partition(" ")
            if package in query.names and status.endswith(" installed"):
                reading = Reading("installed", items=[{"name": (package,)}])
                wanted = "not installed" if query.test.existence == "none_exist" else "installed"
                command = f"dpkg-query --status {package}"
                return ProgramAnswer(self.name, package, wanted, [reading], command, f"Status: {status}")
        return None
