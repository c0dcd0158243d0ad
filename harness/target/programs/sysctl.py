"""The kernel's settings: as they are, and as systemd-sysctl will set them at boot."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.target.programs.base import AFTER_BOOT, NOW, Asker, Program, on_failure
from harness.target.programs.systemd_config import catted

_AT_BOOT = "need systemd-sysctl; systemd-sysctl --cat-config"
_CONF = "/etc/sysctl.conf"
# systemd reads that file only through a link, which Debian 13 no longer has. sysctl(8) reads it last.
_RUNS_PROCPS = """
grep -sE '^ExecStart=.*\\bsysctl .*(--system|--load|-p)' /etc/systemd/system/*.wants/*.service || true
"""
# An enabled ufw sets those of a file of its own when it starts, which is after systemd-sysctl.
_FILE_OF_UFW = """
grep -qsiE '^ENABLED="?yes' /etc/ufw/ufw.conf && ls /etc/systemd/system/*.wants/ufw.service >/dev/null 2>&1 &&
    sed -n 's/^IPT_SYSCTL=//p' /etc/default/ufw | tr -d '"' || true
"""


class Sysctl(Program):
    name = "sysctl"
    files = (_CONF, "*/sysctl.d/*")
    # With a prefix that no key has, it reads every file and sets nothing.
    load_script = "need systemd-sysctl\n" + on_failure("systemd-sysctl --prefix=/none")

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        key, _, wanted = map(str.strip, query.last_line.partition("="))
        if not wanted or " " in key:
            return None
        key = _dotted(key)

        def reading(value: str | None, source: str | None, when: str) -> Reading:
            return Reading(value, source, when, query.respelt(wanted, value))

        value, source = _at_boot(key, host)
        when = AFTER_BOOT
        if value is None and key in host.files(_CONF).get(_CONF, ""):
            when += f", which does not read {_CONF}"
        readings = [reading(value, source, when)]
        if not host.boots:
            said = f"{key} = {value}" if value else ""
            return ProgramAnswer(self.name, key, wanted, readings, "systemd-sysctl --cat-config", said)
        running = " ".join(host.output('cat "/proc/sys/$1"', key.replace(".", "/")).split())
        readings.append(reading(running, None, NOW))
        return ProgramAnswer(self.name, key, wanted, readings, f"sysctl {key}", f"{key} = {running}")


def _at_boot(key: str, host: Asker) -> tuple[str | None, str | None]:
    """The last line wins, but one that names the key wins over any glob."""
    by_name = by_glob = None
    for name, value, path in _assignments(host):
        if name == key:
            by_name = (value, path)
        elif fnmatchcase(key, name) and name.count(".") == key.count("."):
            by_glob = (value, path)
    return by_name or by_glob or (None, None)


def _assignments(host: Asker) -> Iterator[tuple[str, str | None, str]]:
    """A name with no value only keeps globs off that key."""
    lines = list(catted(host.output(_AT_BOOT)))
    later = host.lines(_FILE_OF_UFW) + ([_CONF] if host.lines(_RUNS_PROCPS) else [])
    for path, text in host.files(*later).items():
        lines += [(path, line.strip()) for line in text.splitlines()]
    for path, line in lines:
        if path.startswith("/run/") or line.startswith(("#", ";")):  # A boot empties /run.
            continue
        name, equals, value = line.partition("=")
        yield _dotted(name), " ".join(value.split()) if equals else None, path


def _dotted(name: str) -> str:
    return name.strip().removeprefix("-").replace("/", ".")
