"""rsyslog's files: a `$Directive` holds for the rules below it."""

from harness.fixes.edits import Edit, Stage, command
from harness.fixes.formats.base import Format, WantedLine, first_word

_FIRST_RULE = r"^\s*(\$IncludeConfig|include\(|[a-z0-9*,]+\.)"


class RsyslogConfig(Format):
    files = ("/etc/rsyslog.conf", "/etc/rsyslog.d/*")
    rivals = ("/etc/rsyslog.conf", "/etc/rsyslog.d/*.conf")

    def key(self, line: str) -> str | None:
        return first_word(line) if line.startswith("$") else None

    def add(self, wanted: WantedLine) -> list[str]:
        if self.key(wanted.text):
            return [command("add_above", _FIRST_RULE, wanted.path, wanted.text)]
        return super().add(wanted)

    def load(self, line: str) -> list[Edit]:
        return [Edit("Have rsyslog read its files again.", ("reload rsyslog.service",), Stage.LOAD)]
