"""modprobe.d: the first `install` line for a module wins."""

from harness.fixes.edits import literal
from harness.fixes.formats.base import Format, preferring
from harness.oval.line_matcher import LineMatcher


class ModprobeConfig(Format):
    files = ("*/modprobe.d/*", "/etc/modprobe.conf", "*/modules-load.d/*")
    rivals = ("/etc/modprobe.d/*.conf",)

    def key(self, line: str) -> str | None:
        match line.split():
            case ["install", module, *_]:
                return rf"^\s*install\s+{literal(module).replace('-', '_').replace('_', '[-_]')}\s"
        return None

    def home(self, matcher: LineMatcher, line: str) -> str | None:
        module = [*line.split(), "modules"][1]
        return preferring(f"/etc/modprobe.d/{module.replace('/', '')}.conf", matcher)
