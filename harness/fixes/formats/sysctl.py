"""sysctl's files: the last value wins, and a key may be spelt with slashes."""

from harness.fixes.edits import Edit, Stage, if_booted, literal
from harness.fixes.formats.base import OWN_NAME, Format, preferring
from harness.oval.line_matcher import LineMatcher


class SysctlConfig(Format):
    files = ("*/sysctl.conf", "*/sysctl.d/*")
    rivals = ("/etc/sysctl.conf", "/etc/sysctl.d/*.conf", "/etc/ufw/sysctl.conf")

    def key(self, line: str) -> str | None:
        parts = line.partition("=")[0].strip().replace("/", ".").split(".")
        return rf"^\s*-?{'[./]'.join(map(literal, parts))}\s*="

    def home(self, matcher: LineMatcher, line: str) -> str | None:
        """systemd reads sysctl.conf only through a link, which not every system has."""
        return preferring(f"/etc/sysctl.d/{OWN_NAME}.conf", matcher)

    def load(self, line: str) -> list[Edit]:
        key, _, value = map(str.strip, line.partition("="))
        return [set_running(key.replace("/", "."), value)] if value else []


def set_running(key: str, value: str) -> Edit:
    sysctl = if_booted("sysctl", "--ignore", "--write", "--", f"{key}={value}")
    return Edit(f"Set {key} in the running kernel.", (sysctl,), Stage.LOAD)
