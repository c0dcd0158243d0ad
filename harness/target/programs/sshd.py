"""sshd: the first value wins, `Include` is read in place, and a `Match` block runs to its file's end."""

import fnmatch
import re
import shlex
from collections.abc import Iterator

from msgspec import Struct

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs.base import Asker, Program, on_failure

_MAIN = "/etc/ssh/sshd_config"
_UNITS = [
    f"{folder}/systemd/system/{unit}.service{drop_ins}"
    for drop_ins in ("", ".d/*.conf")
    for folder in ("/usr/lib", "/etc")
    for unit in ("sshd", "ssh")
]
_VARIABLES = ("/etc/default/ssh", "/etc/sysconfig/sshd")
# An image may get its host keys at its first boot, and then needs one on loan. /run/sshd may exist only while
# the service runs, and is then made where nobody else sees it.
_PREPARE = r"""
need sshd
booted || [ -n "$(find /etc/ssh -name 'ssh_host_*_key')" ] ||
    { ssh-keygen -q -t ed25519 -N '' -f /run/key && set -- "$@" -h /run/key; }
[ -d /run/sshd ] || sshd() {
    unshare --mount sh -ec 'mount -n -t tmpfs tmpfs /run; mkdir -m 755 /run/sshd; exec sshd "$@"' - "$@"
}
"""
_SETTING = re.compile(r"\s*(\w+)(?:\s*=\s*|\s+)(.*?)\s*(?:\s#.*)?$")
_MOST_INCLUDES = 16  # As deep as sshd goes.
_SYNONYMS = (("prohibit-password", "without-password"), ("delayed", "yes"))
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}
_TIMES = ("clientaliveinterval", "logingracetime")


class _Directive(Struct, frozen=True):
    keyword: str
    value: str
    path: str
    match: str | None


class Sshd(Program):
    name = "sshd"
    files = ("/etc/ssh/*", "/etc/default/ssh", "/etc/sysconfig/sshd")

    def complaints(self, host: Asker) -> list[str]:
        return host.lines(_PREPARE + on_failure('sshd -t "$@"'), *(word for word, _ in _options(host)))

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        asked = _SETTING.match(query.last_line)
        if not query.path.startswith(_MAIN) or not asked or not asked[2]:
            return None
        name, wanted = asked.groups()
        keyword = name.lower()
        options = _options(host)
        printed = host.lines(_PREPARE + 'sshd -T "$@"', *(word for word, _ in options))
        said = [line for line in printed if line.split()[0].lower() == keyword]
        directives = [each for each in _directives(host, _MAIN, None, 0) if each.keyword == keyword]
        # sshd prints no line for an empty list, nor for a keyword that it no longer has.
        if not said and not keyword.startswith(("allow", "deny")):
            return None

        def reading(value: str | None, source: str | None, when: str | None = None) -> Reading:
            return Reading(value, source, when, query.respelt(wanted, *_spellings(keyword, value, wanted)))

        in_force = " ".join(line.partition(" ")[2] for line in said) or None
        sources = [path for word, path in options if re.match(rf"(-o)?{keyword}\b", word, re.IGNORECASE)]
        sources += [each.path for each in directives if (each.match or "all").lower() == "all"]
        readings = [reading(in_force, sources[0] if sources else None)]
        for each in {each.match: each for each in reversed(directives) if each.match}.values():
            readings.append(reading(each.value, each.path, f"for Match {each.match}"))
        return ProgramAnswer(self.name, name, wanted, readings, "sshd -T", "\n".join(said))


def _options(host: Asker) -> list[tuple[str, str]]:
    """The words that its unit starts it with, each with its file. They win over sshd_config."""
    variables: dict[str, list[tuple[str, str]]] = {}
    start = [("$SSHD_OPTS", ""), ("$OPTIONS", "")]
    for path, text in host.files(*_VARIABLES, *_UNITS).items():
        for name, value in re.findall(r"^\s*(\w+)\s*=(.*)", text.replace("\\\n", " "), re.MULTILINE):
            if path in _VARIABLES:
                variables[name] = [(word, path) for word in _words(" ".join(_words(value)))]
            elif name == "ExecStart" and re.match(r"\s*\S*/sshd\s", f"{value} "):
                start = [(word, path) for word in _words(value)[1:]]
    options = []
    for word, path in start:
        options += variables.get(word.strip("${}"), []) if word.startswith("$") else [(word, path)]
    # `-E FILE` would have a mere check write to that log.
    before = ["", *(word for word, _ in options)]
    return [each for each, last in zip(options, before, strict=False) if "-E" not in (last, each[0][:2])]


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text, comments=True)
    except ValueError:
        return []


def _directives(host: Asker, glob: str, outer_match: str | None, depth: int) -> Iterator[_Directive]:
    for path, text in host.files(glob).items():
        match = outer_match
        for line in text.splitlines():
            setting = _SETTING.match(line)
            if setting is None:
                continue
            keyword, value = setting[1].lower(), setting[2].replace('"', "")
            if keyword == "match":
                match = value
            elif keyword == "include" and depth < _MOST_INCLUDES:
                for name in value.split():
                    included = name if name.startswith("/") else f"/etc/ssh/{name}"
                    yield from _directives(host, included, match, depth + 1)
            else:
                yield _Directive(keyword, value, path, match)


def _spellings(keyword: str, value: str | None, wanted: str) -> list[str]:
    if value is None:
        return []
    if _meaning(keyword, value) == _meaning(keyword, wanted) or _lacks_all(value, wanted):
        return [value, wanted]
    return [value, _meaning(keyword, value)]


def _lacks_all(algorithms: str, wanted: str) -> bool:
    """Return whether `wanted` takes algorithms away, as `-a,b*` does, and the list has none of those."""
    if not wanted.startswith("-") or algorithms.startswith(("-", "+", "^")):
        return False
    return not any(fnmatch.filter(algorithms.split(","), glob) for glob in wanted[1:].split(","))


def _meaning(keyword: str, value: str) -> str:
    """As `sshd -T` would print it."""
    if keyword in _TIMES:
        return _in_units(value.lower(), _SECONDS)
    if keyword == "rekeylimit":
        size, _, time = value.replace("default", "0").replace("none", "0").partition(" ")
        return f"{_in_units(size.upper(), _BYTES)} {_in_units(time.strip().lower(), _SECONDS) or 0}"
    if value.startswith("/"):
        return value
    return dict(_SYNONYMS).get(value.lower(), value.lower())


def _in_units(text: str, units: dict[str, int]) -> str:
    terms = re.findall(r"(\d{1,18})([A-Za-z]?)", text)
    if not terms or any(unit not in units for _, unit in terms):
        return text
    return str(sum(int(number) * units[unit] for number, unit in terms))
