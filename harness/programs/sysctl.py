"""The kernel's settings: as they are, and as systemd-sysctl will set them at boot.

The last value wins, and a key may be spelt with slashes.

The load check sets nothing, so it does not notice a value that the kernel would refuse.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase

from harness.core.explanation import Subject
from harness.core.survey import Setting
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.requirements import AttributeValue, Present, ResourceRequirement
from harness.programs import strictness
from harness.programs.base import AFTER_BOOT, NOW, Program
from harness.programs.edits import Edit, Stage, if_booted, literal
from harness.programs.formats import DROP_IN_NAME, if_scanned
from harness.programs.reader import HostReader, on_failure
from harness.programs.systemd_config import parse_cat_config

_AT_BOOT = "need systemd-sysctl; systemd-sysctl --cat-config"
_CONF = "/etc/sysctl.conf"
# systemd reads that file only through a link, which Debian 13 no longer has. sysctl(8) reads it last.
_DROP_IN_TARGETS = "need systemd-sysctl; readlink -m /etc/sysctl.d/*.conf /usr/lib/sysctl.d/*.conf"
_RUNS_PROCPS = """
grep -sE '^ExecStart=.*\\bsysctl .*(--system|--load|-p)' /etc/systemd/system/*.wants/*.service || true
"""
# An enabled ufw sets those of a file of its own when it starts, which is after systemd-sysctl.
_UFW_FILE = """
grep -qsiE '^ENABLED="?yes' /etc/ufw/ufw.conf && ls /etc/systemd/system/*.wants/ufw.service >/dev/null 2>&1 &&
    sed -n 's/^IPT_SYSCTL=//p' /etc/default/ufw | tr -d '"' || true
"""
_HIGHER_IS_STRICTER = """
    kernel.kptr_restrict kernel.dmesg_restrict kernel.yama.ptrace_scope kernel.randomize_va_space
    kernel.perf_event_paranoid kernel.kexec_load_disabled kernel.modules_disabled kernel.io_uring_disabled
    fs.protected_* vm.mmap_min_addr vm.mmap_rnd_* net.core.bpf_jit_harden net.ipv4.tcp_syncookies
    net.ipv4.tcp_rfc1337 net.ipv4.icmp_*ignore* net.ipv4.conf.*.log_martians
"""
_LOWER_IS_STRICTER = """
    net.ipv?.conf.*.accept_* net.ipv?.conf.*_redirects net.ipv?.conf.*.forwarding net.ipv4.ip_forward
    user.max_user_namespaces kernel.unprivileged_userns_clone dev.tty.ldisc_autoload
    vm.unprivileged_userfaultfd
"""
_ORDERS = {
    **dict.fromkeys(_HIGHER_IS_STRICTER.split(), strictness.at_least("0")),
    **dict.fromkeys(_LOWER_IS_STRICTER.split(), strictness.at_most()),
    "net.ipv4.conf.*.rp_filter": strictness.ranked("1", "2", "0", unset="0"),
    "kernel.unprivileged_bpf_disabled": strictness.ranked("1", "2", "0"),
    "fs.suid_dumpable": strictness.ranked("0", "2", "1"),
    "kernel.sysrq": strictness.ranked("0", "1"),
}


class Sysctl(Program):
    name = "sysctl"
    files = (_CONF, "*/sysctl.d/*")
    editable_files = ("*/sysctl.conf", "*/sysctl.d/*")
    override_globs = (_CONF, "/etc/sysctl.d/*.conf", "/etc/ufw/sysctl.conf")
    depends_on = ("/etc/ufw/*",)
    orders = _ORDERS
    # With a prefix that no key has, it reads every file and sets nothing.
    load_script = "need systemd-sysctl\n" + on_failure("systemd-sysctl --prefix=/none")

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        key, wanted = _parse(query.last_line)
        if not wanted or " " in key:
            return None

        def reading(value: str | None, source: str | None, when: str) -> Reading:
            return Reading(value, source, when, query.with_value(wanted, value))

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

    def ignored_files(self, host: HostReader) -> list[str]:
        return [] if _CONF in host.lines(_DROP_IN_TARGETS) or host.lines(_RUNS_PROCPS) else [_CONF]

    def settings(self, host: HostReader) -> list[Setting]:
        """Return the values after boot. `harm` compares the running ones, which the delta has."""
        keys = {name for name, _, _ in _assignments(host) if "*" not in name and self.order_of(name)}
        values = {key: _at_boot(key, host)[0] for key in sorted(keys)}
        return [Setting(key, value) for key, value in values.items() if value]

    def setting_in(self, path: str, line: str) -> Setting | None:
        key, value = _parse(line)
        return Setting(key, value) if value else None

    def setting_pattern(self, line: str) -> str | None:
        key, _ = _parse(line)
        return rf"^\s*-?{'[./]'.join(map(literal, key.split('.')))}\s*="

    def file_for(self, matcher: LineMatcher, line: str) -> str | None:
        """Prefer a drop-in. systemd reads sysctl.conf only through a link, which not every system has."""
        return if_scanned(f"/etc/sysctl.d/{DROP_IN_NAME}.conf", matcher)

    def reload(self, line: str) -> list[Edit]:
        key, value = _parse(line)
        return [_set_running(key, value)] if value else []

    def resource_edits(self, requirement: ResourceRequirement, name: str) -> list[Edit] | None:
        if requirement.resource.subject is not Subject.SYSCTL:
            return None
        if isinstance(requirement, Present | AttributeValue) and requirement.value is not None:
            return [_set_running(name, requirement.value)]
        return None


def _at_boot(key: str, host: HostReader) -> tuple[str | None, str | None]:
    """Return a key's value after boot, and its file. A line that names the key wins over any glob."""
    by_name = by_glob = None
    for name, value, path in _assignments(host):
        if name == key:
            by_name = (value, path)
        elif fnmatchcase(key, name) and name.count(".") == key.count("."):
            by_glob = (value, path)
    return by_name or by_glob or (None, None)


def _assignments(host: HostReader) -> Iterator[tuple[str, str | None, str]]:
    """Yield each name, value and file in boot order. A name with no value keeps globs off that key."""
    lines = list(parse_cat_config(host.output(_AT_BOOT)))
    later = host.lines(_UFW_FILE) + ([_CONF] if host.lines(_RUNS_PROCPS) else [])
    for path, text in host.files(*later).items():
        lines += [(path, line.strip()) for line in text.splitlines()]
    for path, line in lines:
        if path.startswith("/run/") or line.startswith(("#", ";")):  # A boot empties /run.
            continue
        name, value = _parse(line)
        yield name, value and " ".join(value.split()), path


def _parse(line: str) -> tuple[str, str | None]:
    """Return a line's key, spelt with dots, and its value."""
    name, equals, value = map(str.strip, line.partition("="))
    return name.removeprefix("-").replace("/", "."), value if equals else None


def _set_running(key: str, value: str) -> Edit:
    sysctl = if_booted("sysctl", "--ignore", "--write", "--", f"{key}={value}")
    return Edit(f"Set {key} in the running kernel.", (sysctl,), Stage.LOAD)
