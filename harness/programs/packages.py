"""What the harness needs from a package manager. A host has one, which `detect` picks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from harness.core.survey import Ability, Stake
from harness.oval import ssg_conventions
from harness.oval.requirements import Absent, Present, ResourceRequirement
from harness.programs.base import Program
from harness.programs.edits import Edit, NeedsPerson, Stage
from harness.programs.reader import HostReader


class PackageManager(Program, ABC):
    """Its one entry in `kinds` is the type of OVAL object for its packages."""

    is_in_use: str
    """A shell condition that holds on a host whose packages it manages."""
    list_packages: str
    """A script that prints the name and the version of each package, one to a line."""
    list_files: str
    """A script that prints the files of the packages in `$@`."""
    list_chosen: str
    """A script that prints the packages that were installed on purpose, and not as dependencies."""
    state_pattern: str
    """A pattern for the paths of its own records, caches and logs."""

    @abstractmethod
    def install(self, name: str) -> list[str]:
        """Return the commands that install a package."""

    @abstractmethod
    def install_versions(self, versions: Sequence[tuple[str, str]]) -> list[str]:
        """Return the commands that install exactly these names and versions, and remove nothing."""

    def displaced_by(self, name: str, host: HostReader) -> list[str]:
        """Return the packages that would go if this one were installed, as far as the host's lists tell."""
        return []

    def keeps_several(self, name: str, *versions: str | None) -> bool:
        """Return whether a package's versions are there side by side, each removable as `NAME-VERSION`."""
        return False

    def why_not_installable(self, name: str, version: str) -> str | None:
        return None

    @abstractmethod
    def remove(self, *names: str) -> list[str]:
        """Return the commands that remove packages. They fail if another package needs one."""

    def abilities(self, host: HostReader) -> list[Ability]:
        abilities = []
        for name in host.lines(f"{self.is_in_use} || exit 0\n{self.list_chosen}"):
            loss = f"remove the package {name}, which was installed on purpose"
            abilities.append(
                Ability(
                    f"the package {name} is installed",
                    loss,
                    stake=Stake.AVAILABLE,
                    subjects=(name,),
                    is_reported=False,
                )
            )
        return abilities

    def resource_edits(self, requirement: ResourceRequirement, name: str) -> list[Edit] | None:
        if requirement.failing.object.kind not in self.kinds:
            return None
        if isinstance(requirement, Present):
            return [Edit(f"Install {name}.", tuple(self.install(name)), Stage.INSTALL)]
        if not isinstance(requirement, Absent):
            return None
        if any(map(ssg_conventions.asks_for_setting, requirement.failing.siblings)):
            raise NeedsPerson(f"Decide whether {name} is needed. The rule passes only if it is removed.")
        purpose = f"Remove {name}, unless another package needs it."
        return [Edit(purpose, tuple(self.remove(name)), Stage.INSTALL)]


def detect(managers: Sequence[PackageManager], host: HostReader) -> PackageManager | None:
    """Return the first of them that the host uses."""
    for manager in managers:
        if host.lines(f"if {manager.is_in_use}; then echo yes; fi"):
            return manager
    return None


def parse_versions(listing: str) -> dict[str, str]:
    """Parse the output of `list_packages`. A package that is installed twice has both of its versions."""
    versions: dict[str, list[str]] = {}
    for line in sorted(listing.splitlines()):
        name, _, version = line.partition(" ")
        versions.setdefault(name, []).append(version)
    return {name: " ".join(each) for name, each in versions.items()}
