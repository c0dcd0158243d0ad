"""Whether a package that the scanner did not find is installed all the same.

OpenSCAP 1.4 overlooks one that is only marked for removal, as a `dpkg --remove` leaves it that fails.
"""

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs.base import Asker, Program

_STATES = r"need dpkg-query; dpkg-query --show --showformat '${Package} ${Status}\n'"


class Dpkg(Program):
    name = "dpkg"
    kinds = ("dpkginfo",)

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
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
