"""USBGuard: its settings, of which the last wins, and its policy.

It blocks every device that no rule allows, the keyboard too. So it needs a policy before it is turned on.
"""

from collections.abc import Iterator

from harness.core.explanation import Subject
from harness.core.survey import Ability
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.requirements import ResourceRequirement
from harness.programs import key_files
from harness.programs.base import Program, without_comments
from harness.programs.edits import Edit
from harness.programs.key_files import Value
from harness.programs.reader import HostReader
from harness.programs.services import enabled_units
from harness.programs.systemd_units import SystemdUnits, wants_unit_off

_CONF = "/etc/usbguard/usbguard-daemon.conf"
_RULES = "/etc/usbguard/rules.conf"
_UNIT = "usbguard.service"
_POLICIES = ("allow", "block", "reject", "keep", "apply-policy")
_KEYS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("RuleFile", "RuleFolder", "AuditFilePath", "DeviceManagerBackend"), ()),
    **dict.fromkeys(("IPCAllowedUsers", "IPCAllowedGroups", "IPCAccessControlFiles"), ()),
    **dict.fromkeys(("DeviceRulesWithPort", "RestoreControllerDeviceState", "HidePII"), ("true", "false")),
    **dict.fromkeys(("PresentDevicePolicy", "PresentControllerPolicy", "InsertedDevicePolicy"), _POLICIES),
    "ImplicitPolicyTarget": ("allow", "block", "reject"),
    "AuthorizedDefault": ("keep", "wired", "none", "all", "internal"),
    "AuditBackend": ("FileAudit", "LinuxAudit"),
}
"""With the values that each takes, if not any. Only the daemon checks them, which also applies the policy."""
_CHECK_FILES = r"""
need usbguard-daemon
for file; do
    find -L "$file" -perm /177 -printf '%p must have the mode 0600\n'
    [ "$file" != "$1" ] && command -v usbguard-rule-parser >/dev/null || continue
    usbguard-rule-parser -f "$file" 2>&1 | sed -n 's/^!! *^-- //p'
done
"""
_ATTACHED = "ls /sys/bus/usb/devices 2>/dev/null; true"
_GENERATE_POLICY = Edit(
    "Allow the USB devices that are attached now, unless there is a policy.",
    (
        rf"if ! grep -qsE '^\s*(allow|block|reject)' {_RULES} /etc/usbguard/rules.d/*; then",
        f"    booted || stop 'usbguard has no policy, and an image has no devices to make one from. "
        f"Write {_RULES}.'",
        f"    make_file {_RULES} 600",
        f"    [ ! -d /sys/bus/usb/devices ] || usbguard generate-policy >>{_RULES}",
        "fi",
    ),
)


class Usbguard(Program):
    name = "usbguard"
    files = (_CONF, "/etc/usbguard/rules*")
    editable_files = (_CONF,)
    depends_on = (f"*/{_UNIT}",)
    services = (_UNIT,)

    def load_errors(self, host: HostReader) -> list[str]:
        text = host.files(_CONF).get(_CONF)
        if text is None:
            return []
        errors = [*host.lines(_CHECK_FILES, _CONF, *_policy(host)), *key_files.syntax_errors(_CONF, text)]
        return [*errors, *_bad_settings(host)]

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        if query.path == _CONF:
            asked = key_files.asked_in(query)
            return asked.answer(self.name, asked.reading(_settings(host).get(asked.key))) if asked else None
        rules = [rule for rule in _rules(host) if query.accepts(rule)]
        if not rules and not host.lines(_ATTACHED):  # A host with no USB device needs no rule.
            return None
        reading = Reading(rules[0], lines=rules[:1]) if rules else Reading(None)
        return ProgramAnswer(self.name, "rule", query.last_line, [reading])

    def abilities(self, host: HostReader) -> list[Ability]:
        """Nothing tells which devices an image will get, so it takes the site's consent to block them all."""
        blocks_all = (
            _UNIT in enabled_units(host)
            and not any(rule.startswith("allow") for rule in _rules(host))
            and _settings(host).get("ImplicitPolicyTarget", Value("block", None)).text != "allow"
            and (not host.boots or bool(host.lines(_ATTACHED)))
        )
        name, loss = "USB devices can be used", "block every USB device, the keyboard too"
        cause = f"usbguard has no rule that allows one; put the policy in {_RULES}"
        return [Ability(name, loss, not blocks_all, cause, is_reported=False)]

    def resource_edits(self, requirement: ResourceRequirement, name: str) -> list[Edit] | None:
        if requirement.resource.subject is not Subject.UNIT or name != _UNIT or wants_unit_off(requirement):
            return None
        return [_GENERATE_POLICY, *(SystemdUnits().resource_edits(requirement, name) or ())]


def _settings(host: HostReader) -> dict[str, Value]:
    return key_files.parse(host.files(_CONF)).get("", {})


def _bad_settings(host: HostReader) -> Iterator[str]:
    for key, value in _settings(host).items():
        if key not in _KEYS:
            yield f"{_CONF}: there is no setting {key}"
        elif _KEYS[key] and value.text not in _KEYS[key]:
            yield f"{_CONF}: {key} cannot be `{value.text}`"


def _policy(host: HostReader) -> dict[str, str]:
    settings = _settings(host)
    globs = [settings["RuleFile"].text if "RuleFile" in settings else _RULES]
    if "RuleFolder" in settings:
        globs.append(f"{settings['RuleFolder'].text.rstrip('/')}/*")
    return dict(host.files(*globs))


def _rules(host: HostReader) -> list[str]:
    return [rule for text in _policy(host).values() for rule in without_comments(text)]
