"""The settings of systemd's daemons: one section each, and any drop-in wins over the main file."""

import re

from harness.core.units import DAEMON_SECTIONS
from harness.fixes.edits import Edit, Glob, Stage, command, grep
from harness.fixes.formats.base import OWN_NAME, WantedLine
from harness.fixes.formats.sections import Sections
from harness.oval.patterns.samples import last_line


class DaemonConfig(Sections):
    files = tuple(f"*/systemd/{daemon}.conf*" for daemon in DAEMON_SECTIONS)

    def heading(self, wanted: WantedLine) -> str:
        return f"[{DAEMON_SECTIONS[_daemon(wanted)]}]"

    def set(self, wanted: WantedLine) -> list[Edit]:
        line, daemon, heading = last_line(wanted.text), _daemon(wanted), self.heading(wanted)
        key = self.key(line)
        if key is None:
            return super().set(wanted)
        main = f"/etc/systemd/{daemon}.conf"
        is_overridden = grep("-qsE", key, Glob(f"/usr/lib/systemd/{daemon}.conf.d/*.conf"))
        add_drop_in = command("add_to_section", f"{main}.d/{OWN_NAME}.conf", heading, line)
        commands = (
            command(
                "replace_lines", key, line, *dict.fromkeys([wanted.path, main]), Glob(f"{main}.d/*.conf")
            ),
            command("add_to_section", wanted.path, heading, line),
            f"! {is_overridden} ||\n    {add_drop_in}",
        )
        edits = [Edit(f"Set `{line}` in {wanted.path}, and where a drop-in would override that.", commands)]
        # The others read their files when they are used, or end sessions if restarted.
        if daemon == "journald":
            edits.append(Edit("Restart the journal.", ("reload systemd-journald.service",), Stage.LOAD))
        return edits


def _daemon(wanted: WantedLine) -> str:
    return str(re.findall(r"/systemd/([\w-]+)\.conf", wanted.path)[0])
