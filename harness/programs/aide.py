"""AIDE: its rules, its database, and the units that check the host against that.

The deepest rule for a path wins, and among those the first. AIDE follows no link, so a rule for `/sbin/x`
watches nothing where /sbin is one. It tells what is in force from version 0.17 on.
"""

import re
from posixpath import dirname

from harness.core.explanation import Subject
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.requirements import Present, ResourceRequirement
from harness.oval.samples import PLACEHOLDER, Sample
from harness.programs import key_files
from harness.programs.base import Decision, Program
from harness.programs.edits import Edit, Stage, command, if_booted, literal, write_file
from harness.programs.formats import first_accepted
from harness.programs.reader import HostReader

_DATABASES = "/var/lib/aide/"
_FIND_CONFIG = (
    "config=/etc/aide/aide.conf; [ -f $config ] || config=/etc/aide.conf",
    "[ -f $config ] || stop 'AIDE has no configuration. On Debian, install aide-common.'",
)
_DEFAULTS = "/etc/default/aide"
_WITH_CONFIG = f"""
need aide
{_FIND_CONFIG[0]}; [ -f $config ] || exit 127
"""
# Debian's configuration runs scripts, of which some fail until the first boot.
_VERIFY = f"""{_WITH_CONFIG}
said=$(aide --config $config --config-check 2>&1) ||
    echo "$said" | {{ booted && cat || grep -v 'stderr>\\|execution failed' || true; }}
"""
_ASK = f"""{_WITH_CONFIG}
aide --help 2>&1 | grep -q path-check || exit 127
"""
_GROUPS = f"{_ASK}aide --config $config --log-level config --config-check 2>&1"
_RULE_FOR = f"""{_ASK}
aide --config $config --path-check "f:$(readlink -m "$1")"; [ $? -le 1 ]
"""
_GROUP = re.compile(r": (/\S+):\d+: (?:re)?define group '(\w+)' with value '(\S*)'")
_WATCHED = re.compile(r"\[[xX]\] .*: '.* (\S+)' \((/\S+):\d+: ")
_WITH_UNDERSCORE = re.compile(r"\+\w*_\w*")
"""Such as `sha3_256`, which a built-in group brings in, and for which patterns leave no room."""
_RULE = re.compile(r"(/[\w/.-]+)\s+(\S+)")
# AIDE exits 1 to 7 when it has found changes, which it reports to the journal.
_SERVICE = """\
[Unit]
Description=Check files against AIDE's database

[Service]
Type=exec
ExecStart=%s --config %s --check
SuccessExitStatus=1 2 3 4 5 6 7
Nice=19
IOSchedulingClass=idle

[Install]
WantedBy=multi-user.target
"""
_TIMER = """\
[Unit]
Description=Check files against AIDE's database every day

[Timer]
OnCalendar=05:00
Persistent=true

[Install]
WantedBy=timers.target"""


class Aide(Program):
    name = "aide"
    files = ("/etc/aide.conf", "/etc/aide/*", _DEFAULTS)
    editable_files = ("/etc/aide*",)
    load_script = _VERIFY
    decisions = (
        Decision("/etc/aide*", r"@@|database", "where AIDE keeps its database", is_site_value=False),
    )

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        if rule := _RULE.fullmatch(query.last_line.strip()):
            return None if PLACEHOLDER in rule[1] else self._watched(rule[1], rule[2], host)
        asked = key_files.asked_in(query)
        if asked and query.path == _DEFAULTS:
            found = key_files.shell_variables(host.files(_DEFAULTS)).get(asked.key)
            return asked.answer(self.name, asked.reading(found))
        if asked is None or not asked.key[0].isupper():
            return None
        groups = {name: (path, value) for path, name, value in _GROUP.findall(host.output(_GROUPS))}
        readings = [
            Reading(value, path, f"in the group {name}", [f"{name}={_WITH_UNDERSCORE.sub('', value)}"])
            for name, (path, value) in groups.items()
            if query.accepts(f"{name}={asked.value}")
        ]
        return ProgramAnswer(self.name, "attributes", asked.value, readings) if readings else None

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        if sample.text.startswith(("/bin/", "/sbin/", "/lib")) and not sample.has_placeholder:
            return first_accepted(matcher, f"/usr{sample.text}") or sample
        return super().complete_line(sample, matcher)

    def setting_pattern(self, line: str) -> str | None:
        rule = _RULE.fullmatch(line.strip())
        return (
            rf"^\s*(\/usr)?{literal(rule[1].removeprefix('/usr'))}\s"
            if rule
            else super().setting_pattern(line)
        )

    def _watched(self, path: str, wanted: str, host: HostReader) -> ProgramAnswer:
        said = host.output(_RULE_FOR, path)
        reading = Reading(None)
        if found := _WATCHED.match(said):
            # It prints the attributes in an order of its own.
            value = wanted if set(wanted.split("+")) <= set(found[1].split("+")) else found[1]
            reading = Reading(found[1], found[2], lines=[f"{path} {value}"])
        return ProgramAnswer(self.name, path, wanted, [reading], f"aide --path-check f:{path}", said.strip())

    def create_file(self, path: str) -> list[Edit] | None:
        """Call AIDE itself. Debian's `aideinit` needs capabilities that an image's sandbox lacks."""
        if not path.startswith(_DATABASES):
            return None
        commands = (
            *_FIND_CONFIG,
            f"aide --config $config {command('--before', f'database_out=file:{path}.first')} --init",
            command("chown", "--reference", dirname(path), f"{path}.first"),
            command("mv", f"{path}.first", path),
        )
        return [Edit(f"Build {path}.", commands, Stage.LOAD)]

    def resource_edits(self, requirement: ResourceRequirement, name: str) -> list[Edit] | None:
        """Write the service and the timer that a check names, which no package has."""
        is_missing = requirement.resource.subject is Subject.UNIT and isinstance(requirement, Present)
        stem, _, kind = name.rpartition(".")
        if not (is_missing and stem.startswith("aide") and kind in ("service", "timer")):
            return None
        service, timer = (f"/etc/systemd/system/{stem}.{each}" for each in ("service", "timer"))
        commands = (
            *_FIND_CONFIG,
            command("make_file", service),
            f'{command("printf", _SERVICE)} "$(command -v aide)" $config >{command(service)}',
            *write_file(timer, _TIMER),
            command("systemctl", "enable", f"{stem}.service", f"{stem}.timer"),
            if_booted("systemctl", "start", f"{stem}.timer"),
        )
        return [Edit("Have AIDE check the host every day.", commands, Stage.LOAD)]
