"""systemd's units: whether they load, whether they stay up, and whether a boot will start them."""

from collections.abc import Iterable

from harness.core.units import UnitFile
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.resources import property_of
from harness.oval.units_at_boot import items_at_boot
from harness.target.programs.base import AFTER_BOOT, NOW, Asker, Program
from harness.target.units import named_by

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


def dying_services(host: Asker, paths: Iterable[str]) -> list[str]:
    """Of those with their file, a link or a drop-in among the paths."""
    own = named_by(path for path in paths if path.startswith("/etc/systemd/system/"))
    services = [unit for unit in own if unit.endswith(".service")]
    return [service for service in sorted(services) if host.lines(_KEEPS_DYING, service)]


class SystemdUnits(Program):
    name = "systemd units"
    files = ("/etc/systemd/system/*",)
    kinds = ("systemdunitproperty", "systemdunitdependency")
    load_script = _VERIFY

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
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
