"""The packages of a host, from dpkg or rpm."""

from collections.abc import Mapping

LIST = r"""
if [ -s /var/lib/dpkg/status ]; then
    dpkg-query --show --showformat '${Package} ${Version} ${db:Status-Status}\n'
elif command -v rpm >/dev/null; then
    rpm --query --all --queryformat '%{NAME} %{EVR} installed\n'
fi
"""


def versions(listing: str) -> Mapping[str, str]:
    """A package that is there for two architectures, or in two versions, has both."""
    found: dict[str, list[str]] = {}
    for line in sorted(listing.splitlines()):
        name, version, status = line.split(" ")
        if status not in ("config-files", "not-installed"):
            found.setdefault(name, []).append(version)
    return {name: " ".join(each) for name, each in found.items()}
