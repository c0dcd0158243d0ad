"""The services that a host runs: whether each is enabled, and on which ports it listens.

On a running host that is read from the kernel. In a root folder, each enabled service is started
in a throwaway copy that has no network.
"""

import re
import shlex
from collections.abc import Iterable, Mapping
from posixpath import basename

from msgspec import Struct

from harness.core.survey import PART_OF_A_PACKAGE, Ability, Stake
from harness.programs.base import Program
from harness.programs.reader import HostReader
from harness.programs.systemd_units import unit_values

FIRST_EPHEMERAL_PORT = 32768
_LISTENING = {"tcp": "0A", "udp": "07"}
_LOOPBACK = re.compile(r"(?:0{16}FFFF0000)?[0-9A-F]{6}7F|0{24}01000000")
_ENABLED = "/etc/systemd/system/*.target.wants/*"
_UNIT_TYPES = ("service", "socket", "timer")
_PRINT_SOCKETS = "grep -s : /proc/net/tcp /proc/net/tcp6 /proc/net/udp /proc/net/udp6 || true"
_PRINT_OWNERS = r"""
find /proc/[0-9]*/fd -maxdepth 1 -lname 'socket:*' -printf '%h %l\n' 2>/dev/null
grep -sE '^[^:]*:[^:]*:/system\.slice/' /proc/[0-9]*/cgroup; true
"""
_HTTP_PORTS = (80, 8000, 8080)
_FIRST_HTTP_ERROR = 400
_PRINT_PAGES = rf"""
for port in {" ".join(map(str, _HTTP_PORTS))}; do
    grep -qs ":$(printf %04X $port) 0*:0000 0A" /proc/net/tcp /proc/net/tcp6 || continue
    timeout 10 bash -c 'exec 3<>/dev/tcp/127.0.0.1/$0 && printf "HEAD / HTTP/1.0\r\n\r\n" >&3 &&
        read -r _ status _ <&3 && echo "page $0 $status"' $port 2>/dev/null
done; true
"""
# A service has started once no process has run for a moment. That holds however busy this machine is.
# Processes come and go while they are read, so their list and their counters must also have stood still.
_START_EACH = rf"""
is_idle() {{
    before=$all all=
    for stat in /proc/[0-9]*/stat; do
        read -r pid rest <"$stat" || return 1
        case "$pid ${{rest##*) }}" in "$$ "*) continue ;; *" "[RD]" "*) return 1 ;; esac
        all="$all $pid $rest"
    done 2>/dev/null
    [ "$all" = "$before" ]
}}
umask 022
while [ $# -gt 0 ]; do
    sh -c "$2" </dev/null >/dev/null 2>&1 &
    idle=0 waited=0
    while [ $idle -lt 3 ] && [ $waited -lt 300 ]; do
        sleep 0.03; waited=$((waited + 1))
        if is_idle; then idle=$((idle + 1)); else idle=0; fi
    done
    echo "@ $1"; {_PRINT_SOCKETS}; shift 2
done
{_PRINT_PAGES}"""


class Port(Struct, frozen=True, order=True):
    protocol: str
    number: int
    is_public: bool
    """Whether it is open to the network, and not only to the host itself."""

    def __str__(self) -> str:
        return f"{self.protocol} port {self.number}{'' if self.is_public else ' locally'}"

    @property
    def lasting_name(self) -> str:
        """A name that holds when its service starts again, and the kernel picks another high port."""
        if self.number < FIRST_EPHEMERAL_PORT:
            return str(self)
        return f"a high {self.protocol} port{'' if self.is_public else ' locally'}"


class Services(Program):
    name = "services"
    depends_on = (
        "*/systemd/system/*",
        "/etc/passwd",
        "/etc/group",
        "/etc/ssh/*",
        "/etc/rsyslog*",
        "/etc/chrony*",
    )
    depends_on_unknown_files = True
    has_running_state = True

    def abilities(self, host: HostReader) -> list[Ability]:
        enabled = enabled_units(host)
        ports = _ports_by_unit(host)
        printed = host.output(_PRINT_PAGES) if host.boots else _start_each(host, enabled)
        abilities = []
        for unit in sorted({*enabled, *ports}):
            listening = sorted(ports.get(unit, ()))
            public = [port for port in listening if port.is_public]
            stake = Stake.IN_USE if public else Stake.AVAILABLE
            stem = unit.rpartition(".")[0]
            subjects = (unit, stem, f"{stem}.service", PART_OF_A_PACKAGE)
            if unit in enabled:
                use = f", which listens on {public[0]}" if public else ""
                abilities.append(
                    Ability(f"{unit} is enabled", f"take away {unit}{use}", stake=stake, subjects=subjects)
                )
            for port in listening:
                ability = Ability(
                    f"{unit} listens on {port.lasting_name}",
                    f"stop {unit} from listening on {port}",
                    stake=Stake.IN_USE if port.is_public else Stake.AVAILABLE,
                    subjects=subjects,
                    survives_boot=unit in enabled and port.number < FIRST_EPHEMERAL_PORT,
                )
                abilities.append(ability)
        for number, status in re.findall(r"^page (\d+) (\d+)", printed, re.MULTILINE):
            name, loss = f"the page on port {number} is served", f"break the page on port {number}"
            abilities.append(Ability(name, loss, int(status) < _FIRST_HTTP_ERROR, f"HTTP status {status}"))
        return abilities


def public_ports(host: HostReader) -> list[tuple[str, Port]]:
    """Return each port that is open to the network, with its unit."""
    by_unit = sorted(_ports_by_unit(host).items())
    return [(unit, port) for unit, ports in by_unit for port in sorted(ports) if port.is_public]


def _ports_by_unit(host: HostReader) -> dict[str, set[Port]]:
    if host.boots:
        return _running_ports(host)
    enabled = enabled_units(host)
    return _ports_when_started(_start_each(host, enabled), enabled)


def public_tcp_ports(host: HostReader) -> list[int]:
    ports = _parse_sockets(host.lines(_PRINT_SOCKETS)).values()
    return sorted({port.number for port in ports if port.is_public and port.protocol == "tcp"})


def enabled_units(host: HostReader) -> dict[str, str]:
    """Return the text of each enabled service, socket and timer."""
    own = host.files("/etc/systemd/system/*.*")
    drop_ins = host.files("/etc/systemd/system/*.d/*.conf")
    units = {}
    for path, text in host.files(*(f"{_ENABLED}.{type_}" for type_ in _UNIT_TYPES)).items():
        unit = basename(path)
        if text := own.get(f"/etc/systemd/system/{unit}", text):  # A masked one is empty.
            units[unit] = text + "".join(more for place, more in drop_ins.items() if f"/{unit}.d/" in place)
    return units


def _running_ports(host: HostReader) -> dict[str, set[Port]]:
    sockets = _parse_sockets(host.lines(_PRINT_SOCKETS))
    owners = host.output(_PRINT_OWNERS)
    unit_of = dict(re.findall(r"^/proc/(\d+)/cgroup:.*?/([^/\n]+\.service)\b", owners, re.MULTILINE))
    unit_of["1"] = "systemd"  # It listens for the socket units.
    holders: dict[str, str] = {}
    for pid, inode in re.findall(r"^/proc/(\d+)/fd socket:\[(\d+)\]", owners, re.MULTILINE):
        if inode in sockets and pid in unit_of and holders.get(inode) != "systemd":
            holders[inode] = unit_of[pid]
    ports: dict[str, set[Port]] = {}
    for inode, unit in holders.items():
        ports.setdefault(unit, set()).add(sockets[inode])
    return ports


def _start_each(host: HostReader, units: Mapping[str, str]) -> str:
    """Start the services that stay running. An instance of a template is left out, as `%i` is unknown."""
    starts = [
        (unit, _start_script(text))
        for unit, text in units.items()
        if unit.endswith(".service") and "@" not in unit and not _is_job(unit, units)
    ]
    return host.output_in_a_copy(_START_EACH, *(word for start in starts for word in start)) if starts else ""


def _is_job(unit: str, units: Mapping[str, str]) -> bool:
    has_timer = unit.replace(".service", ".timer") in units
    return has_timer or unit_values(units[unit], "Type")[-1:] == ["oneshot"]


def _ports_when_started(output: str, units: Mapping[str, str]) -> dict[str, set[Port]]:
    ports = {unit: _socket_ports(text) for unit, text in units.items() if unit.endswith(".socket")}
    seen: set[Port] = set()
    for part in output.split("@ ")[1:]:
        unit, *lines = part.splitlines()
        ports[unit] = set(_parse_sockets(lines).values()) - seen
        seen |= ports[unit]
    return ports


def _socket_ports(text: str) -> set[Port]:
    ports = set()
    for key, protocol in (("ListenStream", "tcp"), ("ListenDatagram", "udp")):
        for address, _, number in (value.rpartition(":") for value in unit_values(text, key)):
            if number.isdecimal():
                ports.add(Port(protocol, int(number), not address.startswith(("127.", "[::1]"))))
    return ports


def _start_script(text: str) -> str:
    """Return a script that does about what systemd would to start the service. Its quoting is a shell's."""
    user = unit_values(text, "User")[-1:] or ["root"]
    owner = shlex.quote(user[0])
    lines = [f"export {value}" for value in unit_values(text, "Environment")]
    for path in (value.removeprefix("-") for value in unit_values(text, "EnvironmentFile")):
        lines.append(f"[ ! -f {shlex.quote(path)} ] || {{ set -a; . {shlex.quote(path)}; set +a; }}")
    for folder in " ".join(unit_values(text, "RuntimeDirectory")).split():
        lines.append(f"install -d -o {owner} {shlex.quote(f'/run/{folder}')}")
    lines += [f"cd {shlex.quote(value.lstrip('-'))}" for value in unit_values(text, "WorkingDirectory")]
    as_user = f'setpriv --reuid {owner} --regid "$(id -g {owner})" --init-groups '
    for value in [*unit_values(text, "ExecStartPre"), *unit_values(text, "ExecStart")]:
        command = value.lstrip("-+!@:")
        prefix = value.removesuffix(command)
        stays_root = user == ["root"] or "+" in prefix or "!" in prefix
        lines.append(f"{'' if stays_root else as_user}{command} || {'true' if '-' in prefix else 'exit'}")
    return "\n".join(lines)


def _parse_sockets(lines: Iterable[str]) -> dict[str, Port]:
    """Return the listening sockets in /proc/net by inode. A UDP port that the kernel picked is a client's."""
    ports = {}
    for fields in map(str.split, lines):
        protocol = fields[0].removeprefix("/proc/net/")[:3]
        row = " ".join(fields).split(":", 2)[-1].split()
        if len(row) < 9 or row[2] != _LISTENING.get(protocol):
            continue
        address, _, number = row[0].partition(":")
        if int(number, 16) < FIRST_EPHEMERAL_PORT or protocol == "tcp":
            ports[row[8]] = Port(protocol, int(number, 16), not _LOOPBACK.fullmatch(address))
    return ports
