"""systemd's units: whether they load, how they run, and whether a boot will start them."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from harness.core.delta import UnitFile
from harness.core.explanation import Subject
from harness.oval import ssg_conventions
from harness.oval.assumptions import items_at_boot
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.requirements import Absent, ResourceRequirement
from harness.oval.resources import property_of
from harness.programs.base import AFTER_BOOT, NOW, Program
from harness.programs.edits import (
    Edit,
    Stage,
    command,
    if_booted,
)
from harness.programs.reader import HostReader

# A unit that has only warnings still loads, and then the command exits 0.
_VERIFY = r"""
need systemd-analyze
cd /etc/systemd/system || exit 0
for name in *; do
    case $name in
        *.service | *.socket | *.timer | *.path | *.mount | *.target) [ ! -L "$name" ] || continue ;;
        *-.*.d) continue ;; # For every unit with that prefix.
        *.*.d) name=${name%.d} ;;
        *) continue ;;
    esac
    said=$(systemd-analyze verify --man=no --generators=no -- "$name" 2>&1) ||
        echo "$said" | grep -vE "^Unit $name (not found|is masked)" || true
done
"""
# An alias has the state of the unit that it leads to. A disabled unit still starts if a package or another
# unit pulls it in, as a static one does.
_IS_ENABLED = r"""
need systemctl
state_of() { systemctl is-enabled -- "$1" 2>/dev/null; }
for name; do
    unit=$name; state=$(state_of "$unit")
    if [ "$state" = alias ]; then
        for link in /lib/systemd/system/"$name" /etc/systemd/system/"$name"; do
            [ ! -L "$link" ] || unit=$(basename "$(readlink -f "$link")")
        done
        state=$(state_of "$unit")
    fi
    if [ "$state" = disabled ] && {
        ls /lib/systemd/system/*.wants /lib/systemd/system/*.requires 2>/dev/null
        grep -rhsE '^(Wants|Requires|BindsTo|Upholds) *=' /lib/systemd/system/ /etc/systemd/system |
            tr '= ' '\n\n'
    } | grep -qxF -- "$unit"; then state=static; fi
    printf '%s %s\n' "$name" "$state"
done
"""
# One that keeps dying is `active` for a moment each time, and the scanner may catch that.
_KEEPS_DYING = """
show() { systemctl show --value --property="$1" -- "$unit"; }
unit=$1; restarts=$(show NRestarts); [ "${restarts:-0}" -ge 2 ] || exit 0
age=$(($(cut -d . -f 1 /proc/uptime) - $(show StateChangeTimestampMonotonic) / 1000000))
case $(show SubState) in auto-restart*) age=0; esac
[ $age -ge 30 ] || echo "$restarts"
"""
# What is in /run does not outlive a boot. Of the other states, such as `static`, nothing follows.
_AT_BOOT = {
    "enabled": UnitFile.ENABLED,
    "enabled-runtime": UnitFile.DISABLED,
    "disabled": UnitFile.DISABLED,
    "masked": UnitFile.MASKED,
    "masked-runtime": UnitFile.DISABLED,
}
_NO_UNIT = ("", "not-found")
# A unit has the state of the one that it is a link to. What is in /run, no listing of the disk sees.
LIST_RUNNING = r"""
[ ! -d /run/systemd/system ] || {
    systemctl list-units --all --plain --no-legend --full --type=service,socket,timer,path,target
    find /etc/systemd/system /lib/systemd/system/ -maxdepth 1 -type l -printf '%f -> %l\n'
    find /run/systemd/system -mindepth 1 ! -type d -printf '%p\n'
}
"""
LIST_FILES = r"""
find /lib/systemd/system/ /etc/systemd/system -maxdepth 2 ! -type d -printf '%p\0%l\0' 2>/dev/null || true
"""
_IN_UNIT_FOLDER = re.compile(r"/systemd/system/(?:[^/]+\.(?:wants|requires)/)?([^/]+?)(?:\.d/.*)?$")
_INIT_SCRIPT = re.compile(r"^/etc/(?:init\.d/|rc.\.d/[SK]\d\d)([^/]+)$")


class SystemdUnits(Program):
    name = "systemd units"
    files = ("/etc/systemd/system/*",)
    editable_files = ()
    kinds = ("systemdunitproperty", "systemdunitdependency")
    load_script = _VERIFY

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        if query.test is None or not query.names or any("*" in name for name in query.names):
            return None
        states = dict(line.partition(" ")[::2] for line in host.lines(_IS_ENABLED, *sorted(query.names)))
        states = {unit: state for unit, state in states.items() if state not in _NO_UNIT}
        if not set(states.values()) <= set(_AT_BOOT):
            return None
        items = items_at_boot(query.test, {unit: _AT_BOOT[state] for unit, state in states.items()})
        if items is None:
            return None
        unit = next(iter(states), query.names[0])
        readings = [Reading(states.get(unit), when=AFTER_BOOT, items=items)]
        is_on_running = host.boots and property_of(query.test.object) == "ActiveState" and unit in states
        if is_on_running and (restarts := host.lines(_KEEPS_DYING, unit)):
            dead = items_at_boot(query.test, {unit: UnitFile.DISABLED})
            readings.append(Reading(f"dying, and restarted {restarts[0]} times", when=NOW, items=dead))
        if host.boots:  # The scanner has asked systemd itself.
            running = [item.fields for item in query.test.items]
            value = query.test.items[0].get("value") if running else None
            readings.append(Reading(value or states.get(unit), when=NOW, items=running))
        said = states.get(unit, "not-found")
        return ProgramAnswer("systemd", unit, None, readings, f"systemctl is-enabled {unit}", said)

    def resource_edits(self, requirement: ResourceRequirement, name: str) -> list[Edit] | None:
        if requirement.resource.subject is not Subject.UNIT:
            return None
        if wants_unit_off(requirement):
            stop = (if_booted("systemctl", "stop", name), command("systemctl", "mask", name))
            return [Edit(f"Stop {name}, and keep it from starting.", stop, Stage.LOAD)]
        return [turn_on(name)]


def wants_unit_off(requirement: ResourceRequirement) -> bool:
    failing = requirement.failing
    is_off = ssg_conventions.asks_for_disabled_unit(failing.test, want=True) != failing.expected.negated
    return is_off or isinstance(requirement, Absent)


def turn_on(unit: str) -> Edit:
    start = (
        command("systemctl", "unmask", unit),
        command("systemctl", "enable", unit),
        if_booted("systemctl", "start", unit),
    )
    return Edit(f"Start {unit}, now and at boot.", start, Stage.LOAD)


def dying_services(host: HostReader, paths: Iterable[str]) -> list[str]:
    """Return the services that keep restarting, of those with a file, link or drop-in among the paths."""
    own = named_by(path for path in paths if path.startswith("/etc/systemd/system/"))
    services = [unit for unit in own if unit.endswith(".service")]
    return [service for service in sorted(services) if host.lines(_KEEPS_DYING, service)]


def unit_values(text: str, key: str) -> list[str]:
    """Return a key's values in a unit's files. An empty one clears those before it."""
    values: list[str] = []
    for value in re.findall(rf"^\s*{key}\s*=[ \t]*(.*)", text.replace("\\\n", " "), re.MULTILINE):
        values = [*values, value.strip()] if value.strip() else []
    return values


def parse_states(listing: str) -> Mapping[str, str]:
    """Parse the output of `LIST_RUNNING`. Inactive units are left out, since systemd forgets those."""
    found: dict[str, str] = {}
    for line in listing.splitlines():
        match line.lstrip("●* ").split():
            case [alias, "->", target] if PurePosixPath(target).name in found:
                found[alias] = found[PurePosixPath(target).name]
            case [name, _load, active, _sub, *_] if active != "inactive":
                found[name] = active
            case [path]:
                for name in named_by([path]):
                    found[name] = f"{found.get(name, '')} {path}"
    return found


def activity(state: str | None) -> str:
    """Return the active state in a value of `parse_states`."""
    return (state or "").partition(" ")[0] or "inactive"


def named_by(paths: Iterable[str]) -> set[str]:
    """Return the units whose files, links or drop-ins these are."""
    names = set()
    for path in paths:
        if unit := _IN_UNIT_FOLDER.search(path):
            names.add(unit[1])
        elif script := _INIT_SCRIPT.search(path):
            names.add(f"{script[1]}.service")
    return names


def parse_unit_files(listing: str) -> Mapping[str, UnitFile]:
    """Parse the output of `LIST_FILES`. A root folder may have units and no systemctl to ask."""
    listed = listing.split("\0")
    found: dict[str, UnitFile] = {}
    aliases: dict[str, str] = {}
    wanted: dict[str, UnitFile] = {}
    for text, target in zip(listed[::2], listed[1::2], strict=False):  # Those in /etc come last, and win.
        path = PurePosixPath(text)
        if path.parent.suffix in (".wants", ".requires"):
            wanted[path.name] = UnitFile.ENABLED if path.is_relative_to("/etc") else UnitFile.STATIC
        elif target == "/dev/null":
            found[path.name] = UnitFile.MASKED
            aliases.pop(path.name, None)
        elif target and PurePosixPath(target).name != path.name:
            aliases[path.name] = PurePosixPath(target).name
        elif path.parent.name == "system":
            found[path.name] = UnitFile.DISABLED
    for name, state in wanted.items():
        if found.get(name) is UnitFile.DISABLED:
            found[name] = state
    return found | {alias: found[unit] for alias, unit in aliases.items() if unit in found}
