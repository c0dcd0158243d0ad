"""Files that a program writes or a package owns. A line put there by hand passes, and changes nothing."""

from harness.oval.line_matcher import LineMatcher
from harness.programs.base import Program
from harness.programs.edits import NeedsPerson


class Generated(Program):
    name = "generated files"

    def __init__(self, glob: str, remedy: str) -> None:
        self.files = (glob,)
        self.remedy = remedy

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        return None if matcher.failing.lacks_input else f"Do not edit that file. {self.remedy}"

    def check_editable(self, matcher: LineMatcher, path: str, line: str) -> None:
        raise NeedsPerson(f"The rule reads {path}, which no fix may write. {self.remedy}")


GENERATED = (
    Generated("/proc/*", "The kernel makes it, so it takes another kernel or other arguments."),
    Generated("/sys/*", "The kernel makes it, so it takes another kernel or other arguments."),
    Generated("/boot/config-*", "It tells how the kernel was built, so it takes another kernel."),
    Generated("/etc/authselect/*", "Choose a profile and its features with authselect."),
    Generated("/usr/*", "It belongs to a package, so install or update that."),
    Generated("/lib/*", "It belongs to a package, so install or update that."),
    Generated("/home/*", "It is its user's to change."),
)
