"""limits.conf: the last line for a domain wins, and `-` sets both limits."""

from harness.fixes.edits import literal
from harness.fixes.formats.base import OWN_NAME, Format, preferring
from harness.oval.line_matcher import LineMatcher


class LimitsConfig(Format):
    files = ("/etc/security/limits.*",)
    rivals = ("/etc/security/limits.conf", "/etc/security/limits.d/*.conf")

    def key(self, line: str) -> str | None:
        match line.split():
            case [domain, type_, item, _]:
                return rf"^\s*{literal(domain)}\s+({literal(type_)}|-)\s+{literal(item)}\s"
        return None

    def home(self, matcher: LineMatcher, line: str) -> str | None:
        return preferring(f"/etc/security/limits.d/{OWN_NAME}.conf", matcher)
