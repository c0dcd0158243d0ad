"""PAM's stacks. It has no checker, and meets a bad line only when somebody tries to log in."""

import re
from collections.abc import Iterator, Mapping
from posixpath import basename

from msgspec import Struct

from harness.target.programs.base import Asker, NotInstalled, Program, without_comments

_FOLDERS = ("/usr/lib/pam.d/*", "/etc/pam.d/*")
_MODULES = "ls /lib*/security /lib/*/security /usr/lib*/security /usr/lib/*/security 2>/dev/null || true"
_LINE = re.compile(r"(-?)(\w+)\s+(\[.*?\]|\S+)\s+(\S+)\s*(.*)")
_TYPES = ("auth", "account", "password", "session")
_INCLUDES = ("include", "substack")
_CONTROLS = ("required", "requisite", "sufficient", "optional", *_INCLUDES)
_ACTIONS = re.compile(r"\[\s*(?:[a-z_]+\s*=\s*(?:ignore|bad|die|ok|done|reset|\d+)\s*)+\]", re.IGNORECASE)
_MOST_INCLUDES = 16
_LEFT_BY_EDITORS = re.compile(r"~$|\.(?:bak|orig|old|pam-old|rpmsave|rpmnew|dpkg-\w+)$")


class PamLine(Struct, frozen=True):
    path: str
    type: str
    module: str
    arguments: tuple[str, ...]


class Pam(Program):
    name = "pam"
    files = ("*/pam.d/*", "*/security/pam_*.so", "/etc/authselect/*")

    def complaints(self, host: Asker) -> list[str]:
        services = _services(host)
        if not services:
            raise NotInstalled
        known = {*host.lines(_MODULES)}
        found = []
        for name, (path, text) in services.items():
            if _LEFT_BY_EDITORS.search(name):
                continue
            for line in _lines(text):
                if fault := _fault(line, services, known):
                    found.append(f"{path}: {fault}")
        return found


def stack(service: str, host: Asker) -> list[PamLine]:
    return list(_stack(service, None, _services(host), 0))


def service_names(host: Asker) -> list[str]:
    return [name for name in _services(host) if not _LEFT_BY_EDITORS.search(name)]


def _services(host: Asker) -> dict[str, tuple[str, str]]:
    return {basename(path): (path, text) for path, text in host.files(*_FOLDERS).items()}


def _lines(text: str) -> list[str]:
    return without_comments(text.replace("\\\n", " "))


def _stack(
    name: str, only: str | None, services: Mapping[str, tuple[str, str]], depth: int
) -> Iterator[PamLine]:
    if basename(name) not in services or depth > _MOST_INCLUDES:
        return
    path, text = services[basename(name)]
    for line in _lines(text):
        if line.startswith("@include"):
            yield from _stack(line.split()[-1], only, services, depth + 1)
        parts = _LINE.match(line)
        if parts is None or only not in (None, parts[2].lower()):
            continue
        if parts[3] in _INCLUDES:
            yield from _stack(parts[4], parts[2].lower(), services, depth + 1)
        else:
            yield PamLine(path, parts[2].lower(), basename(parts[4]), tuple(parts[5].split()))


def _fault(line: str, services: Mapping[str, object], modules: set[str]) -> str | None:
    """In the words that PAM would log."""
    if line.startswith("@include"):
        name = line.split()[-1]
        return None if basename(name) in services else f"unable to open config for {name}"
    parts = _LINE.match(line)
    if parts is None:
        return f"no module name supplied: {line}"
    may_be_absent, type_, control, module, _ = parts.groups()
    if type_.lower() not in _TYPES:
        return f"illegal module type: {type_}"
    if control.lower() not in _CONTROLS and not _ACTIONS.fullmatch(control):
        return f"expecting return value: {control}"
    if control in _INCLUDES:
        return None if basename(module) in services else f"unable to open config for {module}"
    if basename(module) not in modules and not may_be_absent and control != "optional":
        return f"unable to dlopen({module})"
    return None
