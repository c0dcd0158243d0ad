"""ufw. A shell reads its settings, and its command keeps the rules in user.rules."""

import re
from collections.abc import Mapping

from harness.config.answers import Answers
from harness.core.fix import Change
from harness.core.survey import Setting
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs import key_files, strictness
from harness.programs.answers import Place
from harness.programs.base import NOW, Decision
from harness.programs.edits import Edit, Stage, command, if_booted
from harness.programs.firewall import Firewall, OpenPorts, is_among
from harness.programs.key_files import Value
from harness.programs.reader import HostReader, on_failure
from harness.programs.services import Port
from harness.programs.systemd_units import turn_on

_DEFAULTS = "/etc/default/ufw"
_CONF = "/etc/ufw/ufw.conf"
_RULES = "/etc/ufw/user.rules"
_COMMENT = "site.toml"
"""Marks the rules that an answer made, which a later answer may take away."""
# ufw keeps each rule in this form, with its comment in hex.
_OPEN_TO_ALL = re.compile(
    r"^### tuple ### (?:allow|limit) (tcp|udp) (\d+) 0\.0\.0\.0/0 any 0\.0\.0\.0/0 in"
    r"(?: comment=(\w+))?$",
    re.MULTILINE,
)
_SET_PORTS = rf"""# ufw_ports PORT...: open these, and close the others that this has opened before.
# While it is enabled, ufw loads each change into the kernel, which an image does not have.
ufw_ports() {{
    local port enabled; enabled=$(grep ^ENABLED= {_CONF})
    booted || replace_lines ^ENABLED= ENABLED=no {_CONF}
    for port; do
        ufw show added | grep -qE "^ufw (allow|limit) $port( comment|$)" ||
            ufw allow "$port" comment {_COMMENT}
    done
    for port in $(ufw show added | sed -n "s/^ufw allow \(\S*\) comment '{_COMMENT}'$/\1/p"); do
        case " $* " in *" $port "*) ;; *) ufw delete allow "$port" ;; esac
    done
    replace_lines ^ENABLED= "$enabled" {_CONF}
}}"""

_KEEP_SYSCTLS = Edit(
    "Once it is on, ufw would set sysctls of its own over the host's.",
    (f"grep -q ^ENABLED=yes {_CONF} || edit 's/^IPT_SYSCTL=/# &/' {_DEFAULTS}",),
)
_ENABLES = re.compile(r"\bufw +(?:--force +|-f +)?enable\b")
_INCOMING = re.compile(
    r"^### tuple ### (\w+?)(?:_log\S*)? (\w+) (\S+) \S+ \S+ (\S+) .*?\bin(_\S+)?(?: |$)", re.M
)
_ACCEPTED_BY_HAND = re.compile(r"^-A \S*input .*-p (\w+) .*--dports? (\S+) .*-j ACCEPT", re.MULTILINE)
_VERIFY = f"""
need ufw
{on_failure(f"sh -n {_DEFAULTS}")}{on_failure(f"sh -n {_CONF}")}
ufw --dry-run show added 2>&1 | grep ^ERROR || true  # A dry run makes no lock file.
"""


class Ufw(Firewall):
    name = "ufw"
    unit = "ufw.service"
    waits_for_answer = True
    files = (_DEFAULTS, _CONF, "/etc/ufw/*.rules")
    editable_files = (_DEFAULTS, _CONF)
    load_script = _VERIFY
    orders = {  # noqa: RUF012
        "ENABLED": strictness.YES_IS_STRICTER,
        "DEFAULT_*_POLICY": strictness.ranked("drop|reject", "accept"),
    }
    decisions = (
        Decision(
            _CONF,
            "enabled",
            "which connections the firewall is to let in before it is turned on",
            is_site_value=False,
        ),
        Decision(
            _DEFAULTS,
            r"default_\w+_policy",
            "which connections the firewall is to let through",
            is_site_value=False,
        ),
    )

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = key_files.asked_in(query)
        if asked is None or not self.edits(query.path):
            return None
        found = _settings(host).get(asked.key)
        readings = [asked.reading(found)]
        if found and '"' in asked.value:
            readings = [Reading(found.text, found.path, lines=[asked.line(f'"{found.text}"')])]
        if asked.key == "ENABLED" and not super().is_on(host):
            readings.append(asked.reading(Value("no", None), f"after boot, since {self.unit} is not enabled"))
        if (
            asked.key == "ENABLED"
            and host.boots
            and "Status: inactive" in host.lines("need ufw; LC_ALL=C ufw status")
        ):
            readings.append(asked.reading(Value("no", None), NOW))
        return asked.answer(self.name, *readings)

    def settings(self, host: HostReader) -> list[Setting]:
        return [Setting(key, value.text) for key, value in _settings(host).items() if self.order_of(key)]

    def is_on(self, host: HostReader) -> bool:
        return _settings(host).get("ENABLED", Value("", None)).text.lower() == "yes" and super().is_on(host)

    def is_turned_on_by(self, change: Change, script: str) -> bool:
        return bool(_ENABLES.search(script))

    def blocks(self, port: Port, host: HostReader) -> bool:
        """The first rule that fits decides."""
        by_hand = "".join(host.files("/etc/ufw/before.rules", "/etc/ufw/after.rules").values())
        for protocol, numbers in _ACCEPTED_BY_HAND.findall(by_hand):
            if protocol == port.protocol and is_among(port, numbers):
                return False
        for action, protocol, numbers, source, interface in _INCOMING.findall(_rules(host)):
            if protocol not in ("any", port.protocol) or interface == "_lo" or not is_among(port, numbers):
                continue
            if action in ("allow", "limit"):
                return False
            if source == "0.0.0.0/0" and not interface:
                return True
        return _settings(host).get("DEFAULT_INPUT_POLICY", Value("DROP", None)).text.upper() != "ACCEPT"


class UfwPorts(OpenPorts):
    program = "ufw"
    globs = (_CONF, _DEFAULTS)
    line_start = r"enabled|default_\w+_policy"
    must_come_first = True

    def current(self, place: Place, answers: Answers, host: HostReader) -> Mapping[str, str]:
        """Leave out the ports that somebody else has opened. They are theirs to close."""
        ports = set()
        for protocol, port, comment in _OPEN_TO_ALL.findall(_rules(host)):
            if comment == _COMMENT.encode().hex() or f"{port}/{protocol}" in answers.ports:
                ports.add(f"{port}/{protocol}")
        return {"open ports": " ".join(sorted(ports))}

    def edits(self, place: Place, answers: Answers) -> list[Edit]:
        ports = sorted(answers.ports)
        line = place.line.strip()
        setting = (
            command("replace_lines", f"^{line.partition('=')[0]}=", line, place.path),
            command("add_line", place.path, line),
        )
        load = ("--force", "enable") if place.path == _CONF else ("reload",)
        edits = [
            Edit(f"Keep {', '.join(ports)} open.", (command("ufw_ports", *ports),), functions=(_SET_PORTS,)),
            Edit(f"Set `{line}` in {place.path}.", setting),
            Edit("Have ufw load its rules.", (if_booted("ufw", *load),), Stage.LOAD),
        ]
        return [_KEEP_SYSCTLS, *edits, turn_on(Ufw.unit)] if place.path == _CONF else edits


def _settings(host: HostReader) -> dict[str, Value]:
    return key_files.shell_variables(host.files(_DEFAULTS, _CONF))


def _rules(host: HostReader) -> str:
    return host.files(_RULES).get(_RULES, "")
