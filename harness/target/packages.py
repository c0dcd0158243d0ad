"""The packages of a host, from dpkg or rpm."""

from collections.abc import Mapping, Sequence

from harness.target.connections import Connection

LIST = r"""
if [ -s /var/lib/dpkg/status ]; then
    dpkg-query --show --showformat '${Package} ${Version} ${db:Status-Status}\n'
elif command -v rpm >/dev/null; then
    rpm --query --all --queryformat '%{NAME} %{EVR} installed\n'
fi
"""


_FILES = 'if [ -s /var/lib/dpkg/status ]; then dpkg-query --listfiles -- "$@"; else rpm -ql -- "$@"; fi; true'


def files_of(connection: Connection, names: Sequence[str]) -> set[str]:
    """Each also under /usr, into which most systems link /bin and /lib."""
    if not names:
        return set()
    listed = connection.require(connection.shell(_FILES, *names, cap=64 << 20), "list a package's files")
    paths = listed.text.splitlines()
    return {*paths, *(f"/usr{path}" for path in paths)}


def versions(listing: str) -> Mapping[str, str]:
    """A package that is there for two architectures, or in two versions, has both."""
    found: dict[str, list[str]] = {}
    for line in sorted(listing.splitlines()):
        name, version, status = line.split(" ")
        if status not in ("config-files", "not-installed"):
            found.setdefault(name, []).append(version)
    return {name: " ".join(each) for name, each in found.items()}
