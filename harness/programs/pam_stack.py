"""Parse PAM's stacks, and walk them as PAM would: in order, with includes, jumps and `sufficient`."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from posixpath import basename

from msgspec import Struct
from msgspec.structs import replace

from harness.core.paths import is_backup
from harness.programs.base import without_comments
from harness.programs.edits import literal
from harness.programs.reader import HostReader

INCLUDES = ("include", "substack")
UNIX = "pam_unix.so"
_FOLDERS = ("/usr/lib/pam.d/*", "/etc/pam.d/*")
_LINE = re.compile(r"(-?)(\w+)\s+(\[.*?\]|\S+)\s+(\S+)\s*(.*)")
_MOST_INCLUDES = 16
CONTROLS = {
    "required": {"success": "ok", "default": "bad"},
    "requisite": {"success": "ok", "default": "die"},
    "sufficient": {"success": "done", "default": "ignore"},
    "optional": {"success": "ok", "default": "ignore"},
}
_ALWAYS_FAIL = ("pam_deny.so", "pam_rootok.so")
"""For an ordinary user."""
_ALWAYS_SUCCEED = ("pam_permit.so", "pam_env.so", "pam_faildelay.so", "pam_faillock.so", "pam_localuser.so")

Services = Mapping[str, tuple[str, Sequence[str]]]
"""The path and the lines of each file in pam.d, by its name."""


class PamLine(Struct, frozen=True):
    type: str
    control: str
    module: str
    """For an include, the name of the other stack."""
    arguments: tuple[str, ...] = ()
    path: str = ""
    may_be_absent: bool = False
    """The line starts with `-`."""
    substack: tuple["PamLine", ...] = ()

    @property
    def text(self) -> str:
        return " ".join([self.type, self.control, self.module, *self.arguments])

    @property
    def pattern(self) -> str:
        """A pattern for the lines that call the same module for the same purpose."""
        return rf"^\s*-?{self.type}\s[^#]*\b{literal(self.module)}"

    def action(self, *, succeeded: bool) -> str:
        """Return what PAM does next: `ok`, `done`, `bad`, `die`, `ignore`, or a number of lines to skip."""
        actions: dict[str, str] = CONTROLS.get(self.control.lower()) or dict(
            re.findall(r"(\w+)\s*=\s*(\w+)", self.control.lower())
        )
        default = actions.get("default", "bad")
        return actions.get("success", default) if succeeded else default


def parse(line: str, path: str = "") -> PamLine | None:
    """Parse a line that has no comment. Debian's `@include` is given the type `@`, for all types."""
    if line.startswith("@include"):
        return PamLine("@", "include", line.split()[-1], path=path)
    parts = _LINE.match(line)
    if parts is None:
        return None
    dash, type_, control, module, arguments = parts.groups()
    return PamLine(type_.lower(), control, module, tuple(arguments.split()), path, may_be_absent=bool(dash))


def read_services(host: HostReader) -> Services:
    services = {}
    for path, text in host.files(*_FOLDERS).items():
        services[basename(path)] = (path, without_comments(text.replace("\\\n", " ")))
    return services


def service_names(host: HostReader) -> list[str]:
    return [name for name in read_services(host) if not is_backup(name)]


def stack(service: str, host: HostReader) -> list[PamLine]:
    """Return all of a service's lines in order, with modules by their base names."""
    return list(_flatten(_read(service, None, read_services(host), 0)))


def lines_in_force(service: str, host: HostReader) -> list[PamLine]:
    """Return the lines of a service that can have an effect on an ordinary local user.

    PAM must reach such a line, with the right password or a wrong one. A module that judges a new password
    must also come before pam_unix, which stores it.
    """
    lines = _read(service, None, read_services(host), 0)
    reached: set[PamLine] = set()
    for type_ in ("auth", "account", "password", "session"):
        own = [line for line in lines if line.type == type_]
        reached |= _walk(own, lambda line: _outcomes(line, is_password_right=True))
        if type_ == "auth":
            on_failure = _walk(own, lambda line: _outcomes(line, is_password_right=False))
            reached |= {line for line in on_failure if "authfail" in line.arguments}
    in_force = []
    is_stored = False
    for line in _flatten(lines):
        is_too_late = is_stored and line.type == "password" and line.module.startswith("pam_pw")
        if line in reached and not is_too_late:
            in_force.append(line)
        is_stored |= (line.type, line.module) == ("password", UNIX)
    return in_force


def _read(name: str, only_type: str | None, services: Services, depth: int) -> list[PamLine]:
    if basename(name) not in services or depth > _MOST_INCLUDES:
        return []
    path, texts = services[basename(name)]
    lines = []
    for line in filter(None, (parse(text, path) for text in texts)):
        if line.type == "@":
            lines += _read(line.module, only_type, services, depth + 1)
        elif only_type not in (None, line.type):
            continue
        elif line.control == "include":
            lines += _read(line.module, line.type, services, depth + 1)
        elif line.control == "substack":
            lines.append(replace(line, substack=tuple(_read(line.module, line.type, services, depth + 1))))
        else:
            lines.append(replace(line, module=basename(line.module)))
    return lines


def _flatten(lines: Sequence[PamLine]) -> Iterator[PamLine]:
    for line in lines:
        if line.control == "substack":
            yield from _flatten(line.substack)
        else:
            yield line


def _outcomes(line: PamLine, *, is_password_right: bool) -> tuple[bool, ...]:
    """Return whether the module succeeds, or both answers if that depends on more than we know."""
    if line.module == UNIX:
        return (is_password_right,)
    if line.module in _ALWAYS_FAIL or "authfail" in line.arguments:
        return (False,)
    return (True,) if line.module in _ALWAYS_SUCCEED else (True, False)


def _walk(lines: Sequence[PamLine], outcomes: Callable[[PamLine], tuple[bool, ...]]) -> set[PamLine]:
    """Return the lines that PAM can reach before any has failed. What follows a failure decides nothing."""
    reached: set[PamLine] = set()
    places = {0}
    for place, line in enumerate(lines):
        if place not in places:
            continue
        if line.control == "substack":  # Nothing in it can end or leave the stack around it.
            reached |= _walk(line.substack, outcomes)
            places.add(place + 1)
            continue
        reached.add(line)
        for action in (line.action(succeeded=outcome) for outcome in outcomes(line)):
            if action.isdecimal():
                places.add(place + 1 + int(action))
            elif action not in ("done", "die") and (action != "bad" or line.module == UNIX):
                places.add(place + 1)
    return reached
