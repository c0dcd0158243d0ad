"""SELinux: its mode and its booleans."""

from harness.oval.requirements import AttributeValue, Present, ResourceRequirement
from harness.programs.base import Decision, Program
from harness.programs.edits import Edit, command


class Selinux(Program):
    name = "SELinux"
    decisions = (
        Decision(
            "/etc/selinux/config",
            "",
            "when to change SELinux, which may need every file labelled anew",
            is_site_value=False,
        ),
    )

    def resource_edits(self, requirement: ResourceRequirement, name: str) -> list[Edit] | None:
        if requirement.failing.object.kind != "selinuxboolean":
            return None
        if isinstance(requirement, Present | AttributeValue) and requirement.value:
            setsebool = command("setsebool", "-P", name, requirement.value)
            return [Edit(f"Set the SELinux boolean {name}.", (setsebool,))]
        return None
