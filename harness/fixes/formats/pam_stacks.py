"""Where a module belongs in a PAM stack. One in the wrong place locks everybody out, or lets anybody in."""

from msgspec import Struct

from harness.fixes.edits import NeedsPerson, command, grep, literal

# pam-auth-update keeps the lines above this comment, and stops managing a file with others below it.
_MANAGED = "# here are the per-package"
_CHECKS_PASSWORD = r"(\[|include|substack|\S+\s+pam_unix)"


class StackLine(Struct, frozen=True):
    type: str
    control: str
    module: str
    arguments: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return " ".join([self.type, self.control, self.module, *self.arguments])

    @property
    def pattern(self) -> str:
        """For the lines that call the same module for the same purpose."""
        return rf"^\s*-?{self.type}\s[^#]*\b{literal(self.module)}"


# By type and module: its control, and a pattern for the line that it goes above. None stands for the end.
_PLACES = {
    ("auth", "pam_faildelay.so"): ("required", rf"^({_MANAGED}|\s*auth\s)"),
    ("auth", "pam_faillock.so"): ("required", rf"^({_MANAGED}|\s*auth\s)"),
    ("auth", "pam_wheel.so"): ("required", rf"^\s*(@include|auth\s+{_CHECKS_PASSWORD})"),
    ("account", "pam_faillock.so"): ("required", rf"^({_MANAGED}|\s*account\s)"),
    ("password", "pam_pwquality.so"): ("requisite", rf"^({_MANAGED}|\s*password\s)"),
    ("password", "pam_pwhistory.so"): ("requisite", rf"^\s*password\s+{_CHECKS_PASSWORD}"),
    ("session", "pam_lastlog.so"): ("required", None),
    ("session", "pam_limits.so"): ("required", None),
    ("session", "pam_namespace.so"): ("required", None),
    ("session", "pam_umask.so"): ("optional", None),
}


def usual_control(line: StackLine) -> str | None:
    return _PLACES.get((line.type, line.module), (None,))[0]


def adding(line: StackLine, path: str) -> list[str]:
    """Commands that add the line if the stack lacks it."""
    if (line.type, line.module) not in _PLACES:
        raise NeedsPerson(f"Decide where in {path} {line.module} belongs, since that settles who can log in.")
    _, below = _PLACES[line.type, line.module]
    add = command("add_above", below, path, line.text) if below else command("add_line", path, line.text)
    pattern = line.pattern
    if (line.type, line.module) == ("auth", "pam_faillock.so"):
        step = next((word for word in line.arguments if word in ("authfail", "authsucc")), "preauth")
        pattern += rf".*\s{step}"
        if step != "preauth":
            add = command("add_above_deny", path, line.text)
    return [f"{grep('-qE', pattern, path)} ||\n    {add}"]
