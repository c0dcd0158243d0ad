"""The edits for requirements on packages, units, sysctls, mounts and accounts."""

import re

from harness.core.explanation import Subject
from harness.fixes.edits import Edit, NeedsPerson, Stage, command, if_booted
from harness.fixes.formats import accounts, fstab, sysctl
from harness.oval import ssg_conventions
from harness.oval.compare import is_number
from harness.oval.requirements import (
    Absent,
    AttributeValue,
    Present,
    ResourceRequirement,
    Scannable,
    UnitEnabled,
)
from harness.oval.variables import values_of

_NAME = re.compile(r"[\w/][\w@.+:/\\-]*")


def edits_of_resource(requirement: ResourceRequirement) -> list[Edit]:
    name = _name(requirement)
    value = requirement.value if isinstance(requirement, Present | AttributeValue) else None
    attribute = requirement.attribute if isinstance(requirement, Present | AttributeValue) else None
    match requirement.resource.subject:
        case Subject.PACKAGE if isinstance(requirement, Present | Absent):
            return [_of_package(requirement, name)]
        case Subject.UNIT:
            return [_of_unit(requirement, name)]
        case Subject.SYSCTL if value is not None:
            return [sysctl.set_running(name, value)]
        case Subject.MOUNT if value and attribute == "mount_options":
            return fstab.with_option(name, value)
        case Subject.MOUNT if isinstance(requirement, Present):
            return fstab.mounted(name)
        case Subject.ACCOUNT if value and attribute in accounts.AGEING:
            return [accounts.ageing(name, attribute, _days(requirement, attribute, value))]
        case Subject.ACCOUNT:
            raise NeedsPerson(f"Decide what should become of the account {name}.")
    if requirement.failing.object.kind == "selinuxboolean" and value:
        return [Edit(f"Set the SELinux boolean {name}.", (command("setsebool", "-P", name, value),))]
    if isinstance(requirement, Scannable):
        raise NeedsPerson(f"Find out why the scanner could not test {name}.")
    raise NeedsPerson(f"See to {name} by hand: {requirement.failing.test.comment or 'the rule rejects it'}.")


def _name(requirement: ResourceRequirement) -> str:
    failing = requirement.failing
    name = requirement.resource.name
    if ssg_conventions.asks_for_enabled_unit(failing.object) and not isinstance(requirement, UnitEnabled):
        name = next((value for entity in failing.expected.entities for value in values_of(entity)), None)
    if name is None or not _NAME.fullmatch(name):
        raise NeedsPerson(f"See to this by hand: {failing.test.comment or failing.test.id}.")
    return name


def _days(requirement: ResourceRequirement, attribute: str, value: str) -> str:
    """The mildest of the profile's bounds. By the lower one, a password would expire after a day."""
    expected = requirement.failing.expected
    bounds = expected.only([entity for entity in expected.entities if entity.name == attribute])
    choices = [value, *requirement.failing.hints]
    allowed = [each for each in choices if is_number(each) and bounds.met_by({attribute: (each,)})]
    mildest = max if attribute in accounts.DEADLINES else min
    return mildest(allowed, key=int, default=value)


def _of_package(requirement: Present | Absent, name: str) -> Edit:
    is_dpkg = requirement.failing.object.kind == "dpkginfo"
    if isinstance(requirement, Present):
        apt = f"DEBIAN_FRONTEND=noninteractive {command('apt-get', 'install', '--yes', name)}"
        dnf = command("dnf", "install", "--assumeyes", name)
        return Edit(f"Install {name}.", (apt if is_dpkg else dnf,), Stage.INSTALL)
    if any(map(ssg_conventions.asks_for_setting, requirement.failing.siblings)):
        raise NeedsPerson(f"Decide whether {name} is needed. To remove it is all that would pass.")
    # A removal that fails still marks the package for it, and the scanner then takes it for gone.
    dpkg = (command("dpkg", "--dry-run", "--remove", name), command("dpkg", "--remove", name))
    rpm = f"! {command('rpm', '--query', '--quiet', name)} || {command('rpm', '--erase', name)}"
    return Edit(
        f"Remove {name}, unless another package needs it.", dpkg if is_dpkg else (rpm,), Stage.INSTALL
    )


def _of_unit(requirement: ResourceRequirement, name: str) -> Edit:
    failing = requirement.failing
    is_off = ssg_conventions.switches_unit_off(failing.test, want=True) != failing.expected.negated
    if is_off or isinstance(requirement, Absent):
        commands = (if_booted("systemctl", "stop", name), command("systemctl", "mask", name))
        return Edit(f"Stop {name}, and keep it from starting.", commands, Stage.LOAD)
    commands_on = (
        command("systemctl", "unmask", name),
        command("systemctl", "enable", name),
        if_booted("systemctl", "start", name),
    )
    return Edit(f"Start {name}, now and at boot.", commands_on, Stage.LOAD)
