"""AIDE: its database, and the units that check the host against that."""

from posixpath import dirname

from harness.core.explanation import Subject
from harness.oval.requirements import Present, ResourceRequirement
from harness.programs.base import Decision, Program
from harness.programs.edits import Edit, Stage, command, if_booted, write_file

_DATABASES = "/var/lib/aide/"
_FIND_CONFIG = (
    "config=/etc/aide/aide.conf; [ -f $config ] || config=/etc/aide.conf",
    "[ -f $config ] || stop 'AIDE has no configuration. On Debian, install aide-common.'",
)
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
    decisions = (
        Decision("/etc/aide*", r"@@|database", "where AIDE keeps its database", is_site_value=False),
    )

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
