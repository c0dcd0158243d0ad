"""SELinux: its mode, its booleans, the labels of files, and what it denies to services.

In its config, the first valid `SELINUX=` wins, and only at the very start of a line. The last `SELINUXTYPE=`
wins. Neither takes quotes.
"""

import re
from collections.abc import Iterable, Sequence

from harness.core.effective import Effective
from harness.core.fix import Change
from harness.core.login import Login
from harness.core.survey import Ability, Setting
from harness.core.text import join_items
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.requirements import AttributeValue, Present, ResourceRequirement
from harness.programs import strictness
from harness.programs.base import AFTER_BOOT, NOW, Decision, Program
from harness.programs.edits import Edit, NeedsPerson, command, if_booted
from harness.programs.formats import WantedLine
from harness.programs.reader import HostReader, NotInstalled
from harness.programs.services import Services
from harness.scap.oval import OvalItem, OvalResult

CONFIG = "/etc/selinux/config"
_MODE, _POLICY = "SELINUX", "SELINUXTYPE"
_RUNNING_MODE = "the running mode"
_PERMISSIVE_DOMAINS = "the permissive domains"
_BOOLEAN, _CONTEXT = "selinuxboolean", "selinuxsecuritycontext"
_AFTER_RELABEL = "after a relabel"
_WHEN_TO_CHANGE = "when to change SELinux, which may need every file labelled anew"
_MODES = strictness.ranked("enforcing", "permissive", "disabled", unset="disabled")
_NOT_ON_DISK = ("/dev/", "/proc/", "/sys/")
_WITHOUT_ROOT = ("user_u", "staff_u", "guest_u", "xguest_u")
"""The SELinux users whom a plain sudo gives no power."""

_ENFORCE = "cat /sys/fs/selinux/enforce 2>/dev/null || true"
_BOOLEAN_NOW = 'cut -c 1 "/sys/fs/selinux/booleans/$1" 2>/dev/null || true'
# A confined program may not write to every kind of output, but it may to a pipe of ours.
_STORED_BOOLEANS = 'need semanage; said=$(semanage boolean --list --noheading) && echo "$said"'
_POLICY_LABELS = 'need matchpathcon; matchpathcon -n "$@"'
_LIST_POLICIES = "ls -d /etc/selinux/*/policy/policy.* 2>/dev/null || true"
_LIST_PERMISSIVE = "ls -d /var/lib/selinux/*/active/modules/*/permissive_* 2>/dev/null || true"
_LIST_DOMAINS = r"""
cat /proc/sys/kernel/random/boot_id
grep -sE '^[^:]*:[^:]*:/system\.slice/' /proc/[0-9]*/cgroup
grep -saHo '^[^:]*:system_r:[^:]*_t' /proc/[0-9]*/attr/current; true
"""
# Without auditd, denials go to the journal. A program that a fix starts inherits the fix's own files, and
# is denied those. The name of one that is deleted is logged in hexadecimal.
_IN_OWN_PATHS = "remediation-harness"
_LIST_DENIALS = rf"""
log=$(sed -n 's/^log_file *= *//p' /etc/audit/auditd.conf 2>/dev/null); log=${{log:-/var/log/audit/audit.log}}
{{
    grep -ahs 'avc: *denied' "$log.1" "$log"
    journalctl --boot --quiet --output=cat _AUDIT_TYPE=1400 + _AUDIT_TYPE=1107 + _TRANSPORT=kernel
}} 2>/dev/null | grep -avE 'path=[^ ]*({_IN_OWN_PATHS}|{_IN_OWN_PATHS.encode().hex().upper()})' |
    sed -n 's/.*avc: *denied *\({{[^}}]*}}\).* \(scontext=\)/\1 \2/p' | sort -u
"""
_DENIAL = re.compile(
    r"\{ (?P<actions>[\w ]+) \} scontext=\w+:system_r:(?P<domain>\w+)\S* "
    r"tcontext=\w+:\w+:(?P<type>\w+)\S* tclass=(?P<kind>\w+)\b(?! permissive=1)"
)


class Selinux(Program):
    name = "SELinux"
    files = (CONFIG, "/etc/selinux/*/policy/*")
    editable_files = (CONFIG,)
    kinds = (_BOOLEAN, _CONTEXT)
    depends_on = ("/var/lib/selinux/*",)
    has_running_state = True
    decisions = (Decision(CONFIG, _POLICY, _WHEN_TO_CHANGE, is_site_value=False),)
    orders = {  # noqa: RUF012
        _MODE: _MODES,
        _RUNNING_MODE: _MODES,
        _PERMISSIVE_DOMAINS: strictness.Order(lambda names: frozenset(names.split(",")) - {"none"}),
    }

    def load_errors(self, host: HostReader) -> list[str]:
        text = _config(host)
        mode, policy = _mode_in(text), _policy_in(text)
        if mode is None:
            return [f"{CONFIG} has no valid {_MODE}= line, so the policy would not be enforced"]
        installed = {path.split("/")[3] for path in host.lines(_LIST_POLICIES)}
        if mode != "disabled" and policy and policy not in installed:
            return [f"{CONFIG} names the policy {policy}, which is not installed"]
        return []

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        if query.kind == "text":
            return self._config_in_force(query, host)
        if _running_mode(host) in (None, "disabled"):
            return None
        if query.kind == _BOOLEAN:
            return self._boolean_in_force(query.names[0], host) if len(query.names) == 1 else None
        return self._labels_in_force(query.test.items if query.test else (), host)

    def enforce(self, effective: Effective) -> list[Edit] | None:
        setting = effective.setting or ""
        if effective.when == _AFTER_RELABEL and effective.wanted:
            return [_set_label(setting, effective.wanted)]
        if effective.value in ("on", "off"):
            return [_set_boolean(setting, "off" if effective.value == "on" else "on")]
        if setting == _MODE and effective.value == "permissive" and effective.source in (None, CONFIG):
            return [_start_enforcing()]
        raise NeedsPerson(f"Decide {_WHEN_TO_CHANGE}. The rule passes, but {effective.in_words}.")

    def abilities(self, host: HostReader) -> list[Ability]:
        """Return what has been denied to the domain of each running service."""
        if _running_mode(host) in (None, "disabled"):
            return []
        Services().abilities(host)  # A service is denied nothing until it is used.
        boot, _, processes = host.output(_LIST_DOMAINS).partition("\n")
        denials = denials_on(host)
        return [
            Ability(
                # Two boots are not compared, since a shutdown and a start have denials of their own.
                f"{domain} runs in boot {boot}",
                f"cause a new SELinux denial for {join_items(units)}",
                denials=tuple(denials.get(domain, ())),
                survives_boot=False,
                may_vanish=True,
                is_reported=False,
            )
            for domain, units in units_by_domain(processes).items()
        ]

    def settings(self, host: HostReader) -> list[Setting]:
        text = host.files(CONFIG).get(CONFIG)
        if text is None:
            return []
        domains = sorted({path.rpartition("/permissive_")[2] for path in host.lines(_LIST_PERMISSIVE)})
        values = {
            _MODE: _mode_in(text) or "permissive",
            _RUNNING_MODE: _running_mode(host),
            _PERMISSIVE_DOMAINS: ",".join(domains) or "none",
        }
        return [Setting(name, value) for name, value in values.items() if value]

    def setting_in(self, path: str, line: str) -> Setting | None:
        mode = _mode_in(line)
        return Setting(_MODE, mode) if mode else None

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        """Go only from permissive to enforcing, since a permissive host has its labels already."""
        if (
            _mode_in(wanted.text) == "enforcing"
            and wanted.found
            and _mode_in(wanted.found.text) == "permissive"
        ):
            return [_start_enforcing()]
        raise NeedsPerson(f"Decide {_WHEN_TO_CHANGE}, and set that in {CONFIG}.")

    def resource_edits(self, requirement: ResourceRequirement, name: str) -> list[Edit] | None:
        if requirement.failing.object.kind != _BOOLEAN:
            return None
        if isinstance(requirement, Present | AttributeValue) and requirement.value:
            return [_set_boolean(name, requirement.value)]
        return None

    def locks_out(self, change: Change, script: str, login: Login) -> str | None:
        if change.command not in ("semanage", "usermod") or not login.uses_sudo:
            return None
        ours = {login.user, "__default__", *(f"%{group}" for group in login.groups)}
        for call in re.findall(
            r"^[^#\n]*?\b(?:semanage\s+login|usermod)\s([^#;&|\n]*)", script, re.MULTILINE
        ):
            words = set(re.findall(r"[%\w.$-]+", call))
            for user in _WITHOUT_ROOT:
                if user in words and words & ours:
                    return f"confines {login.user} as {user}, to whom sudo gives no power"
        return None

    def _config_in_force(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        key, _, wanted = map(str.strip, query.last_line.partition("="))
        if key not in (_MODE, _POLICY):
            return None

        def reading(value: str | None, source: str | None, when: str) -> Reading:
            return Reading(value, source, when, [f"{key}={value}"] if value else [])

        text = _config(host)
        value = _mode_in(text) if key == _MODE else _policy_in(text)
        readings = [reading(value, CONFIG if value else None, AFTER_BOOT)]
        running = _running_mode(host) if key == _MODE else None
        # Only a boot turns SELinux on or off.
        needs_boot = "disabled" in (running, value)
        if running and (not needs_boot or host.has_booted_with(CONFIG)):
            is_by_kernel = {"selinux=0", "enforcing=0"} & set(host.output("cat /proc/cmdline").split())
            readings.append(reading(running, "the kernel's command line" if is_by_kernel else None, NOW))
        said = "\n".join(f"{each.when}: {each.value}" for each in readings)
        return ProgramAnswer(self.name, key, wanted or None, readings, "sestatus", said)

    def _boolean_in_force(self, name: str, host: HostReader) -> ProgramAnswer | None:
        now = {"0": "off", "1": "on"}.get(host.output(_BOOLEAN_NOW, name).strip())
        if now is None:
            return None
        values = {NOW: now}
        stored = re.search(rf"^{re.escape(name)} +\(\w+ *, *(on|off)\)", host.output(_STORED_BOOLEANS), re.M)
        if stored:
            values[AFTER_BOOT] = stored[1]
        readings = []
        for when, value in values.items():
            status = ("true" if value == "on" else "false",)
            item = {"name": (name,), "current_status": status, "pending_status": status}
            readings.append(Reading(value, when=when, items=[item]))
        return ProgramAnswer(self.name, name, None, readings, "semanage boolean --list", stored and stored[0])

    def _labels_in_force(self, items: Sequence[OvalItem], host: HostReader) -> ProgramAnswer | None:
        """Compare the types that the scan found with the policy's, since a relabel undoes a chcon."""
        paths = [item.get("filepath") or item.get("path") for item in items]
        if not paths or not all(map(_is_on_disk, paths)):
            return None
        found = [item.get("type") for item in items]
        labels = host.lines(_POLICY_LABELS, *paths)
        types = [
            label.split(":")[2] if ":" in label else own for label, own in zip(labels, found, strict=True)
        ]
        at = next((at for at, own in enumerate(found) if own != types[at]), 0)
        relabelled = [{**item.fields, "type": (type_,)} for item, type_ in zip(items, types, strict=True)]
        readings = [
            Reading(found[at], when=NOW, items=[item.fields for item in items]),
            Reading(types[at], when=_AFTER_RELABEL, items=relabelled),
        ]
        wanted = found[at] if items[at].result is OvalResult.TRUE else None
        return ProgramAnswer(self.name, paths[at], wanted, readings, f"matchpathcon {paths[at]}", labels[at])


def label_edits(requirements: Iterable[ResourceRequirement]) -> list[Edit]:
    """Return the fixes for those of the requirements that want a file to have a certain type."""
    return [
        _set_label(path, each.value)
        for each in requirements
        if isinstance(each, AttributeValue) and each.failing.object.kind == _CONTEXT
        if each.attribute == "type" and each.value and _is_on_disk(path := each.resource.path or "")
    ]


def denials_on(host: HostReader) -> dict[str, list[str]]:
    return parse_denials(host.lines(_LIST_DENIALS))


def parse_denials(lines: Iterable[str]) -> dict[str, list[str]]:
    """Return by domain what was denied to the system's own processes, which leaves out our trials."""
    denials: dict[str, set[str]] = {}
    for found in filter(None, map(_DENIAL.match, lines)):
        for action in found["actions"].split():
            denial = f"{found['domain']} is denied `{action}` on a {found['kind']} of type {found['type']}"
            denials.setdefault(found["domain"], set()).add(denial)
    return {domain: sorted(each) for domain, each in denials.items()}


def units_by_domain(processes: str) -> dict[str, list[str]]:
    unit_of = dict(re.findall(r"^/proc/(\d+)/cgroup:.*?/([^/\n]+\.service)\b", processes, re.MULTILINE))
    units: dict[str, set[str]] = {}
    for pid, domain in re.findall(r"^/proc/(\d+)/attr/current:.*:(\w+)$", processes, re.MULTILINE):
        if pid in unit_of:
            units.setdefault(domain, set()).add(unit_of[pid])
    return {domain: sorted(each) for domain, each in sorted(units.items())}


def _config(host: HostReader) -> str:
    text = host.files(CONFIG).get(CONFIG)
    if text is None:
        raise NotInstalled
    return text


def _mode_in(text: str) -> str | None:
    found = re.search(r"^SELINUX=[ \t]*((?i:enforcing|permissive|disabled))", text, re.MULTILINE)
    return found[1].lower() if found else None


def _policy_in(text: str) -> str | None:
    found = re.findall(r"^[ \t]*SELINUXTYPE=(.*)", text, re.MULTILINE | re.IGNORECASE)
    return found[-1].strip() if found else None


def _running_mode(host: HostReader) -> str | None:
    if not host.boots:
        return None
    return {"1": "enforcing", "0": "permissive"}.get(host.output(_ENFORCE).strip(), "disabled")


def _is_on_disk(path: str) -> bool:
    return path.startswith("/") and not f"{path}/".startswith(_NOT_ON_DISK)


def _start_enforcing() -> Edit:
    # The running mode goes first, so that the script stops on a host that was booted without SELinux.
    set_line = command("replace_lines", rf"^\s*{_MODE}\s*=", f"{_MODE}=enforcing", CONFIG)
    return Edit("Have SELinux enforce its policy.", (if_booted("setenforce", "1"), set_line))


def _set_boolean(name: str, value: str) -> Edit:
    return Edit(f"Set the SELinux boolean {name}.", (command("setsebool", "-P", name, value),))


def _set_label(path: str, type_: str) -> Edit:
    pattern = re.sub(r"[][\\.*+?^$(){}|]", r"\\\g<0>", path.rstrip("/")) + "(/.*)?"
    add, modify = (command("semanage", "fcontext", how, "-t", type_, pattern) for how in ("-a", "-m"))
    commands = (f"{add} || {modify}", command("restorecon", "-R", path))
    return Edit(f"Have the policy give {path} the type {type_}.", commands)
