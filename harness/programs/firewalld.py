"""firewalld. In firewalld.conf the first line for a key wins. A packet is judged by its interface's zone."""

import re
from collections.abc import Iterator, Mapping
from posixpath import basename

from harness.config.answers import Answers
from harness.oval.readings import ProgramAnswer, SettingQuery
from harness.programs import key_files
from harness.programs.answers import Place
from harness.programs.edits import Edit, command, reload_edit, write_file
from harness.programs.firewall import Firewall, OpenPorts, is_among
from harness.programs.key_files import Value
from harness.programs.reader import HostReader, NotInstalled
from harness.programs.services import Port
from harness.programs.systemd_units import turn_on

_CONF = "/etc/firewalld/firewalld.conf"
_UNIT = "firewalld.service"
_OUR_SERVICE = "site-toml"
"""Holds the ports of the site's answer, so that a later answer replaces those and no others."""
_OUR_FILE = f"/etc/firewalld/services/{_OUR_SERVICE}.xml"
_MOST_INCLUDES = 5
# A line of firewalld.conf that it cannot use is only reported.
_VERIFY = """
need firewall-offline-cmd
said=$(firewall-offline-cmd --check-config 2>&1) && said=$(echo "$said" | grep 'Invalid\\|not valid')
echo "$said"
"""
_LIST_ZONES = "need firewall-offline-cmd; LC_ALL=C firewall-offline-cmd --list-all-zones"
_ZONES_OF_CONNECTIONS = r"""
grep -rhis '^zone *=' /etc/NetworkManager/system-connections /etc/sysconfig/network-scripts |
    sed 's/.*= *//; s/"//g'
"""

Zone = Mapping[str, str]
"""As `--list-all` prints it."""


class Firewalld(Firewall):
    name = "firewalld"
    unit = _UNIT
    files = ("/etc/firewalld/*",)
    editable_files = (_CONF,)
    services = (_UNIT,)
    load_script = _VERIFY

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        if query.path == _CONF:
            asked = key_files.asked_in(query)
            return asked.answer(self.name, asked.reading(_settings(host).get(asked.key))) if asked else None
        return None

    def blocks(self, port: Port, host: HostReader) -> bool:
        if host.files("/etc/firewalld/policies/*.xml", "/etc/firewalld/direct.xml"):  # They may open any.
            return False
        try:
            zones = _zones(host)
        except NotInstalled:
            return not is_among(port, "ssh")  # As the package ships it.
        named = {_default_zone(host), *host.lines(_ZONES_OF_CONNECTIONS)}
        in_use = [
            zone for name, zone in zones.items() if name in named or zone["interfaces"] or zone["sources"]
        ]
        return bool(in_use) and not any(_lets_in(zone, port, host) for zone in in_use)


class FirewalldPorts(OpenPorts):
    """The ports are opened in the default zone."""

    program = "firewalld"
    globs = ()
    enabled_unit = _UNIT

    def current(self, place: Place, answers: Answers, host: HostReader) -> Mapping[str, str]:
        services = _zones(host).get(_default_zone(host), {}).get("services", "").split()
        ports = _ports_of(_OUR_SERVICE, host) if _OUR_SERVICE in services else ()
        return {"open ports": " ".join(sorted(ports))}

    def edits(self, place: Place, answers: Answers) -> list[Edit]:
        ports = sorted(answers.ports)
        lines = ['  <port port="{}" protocol="{}"/>'.format(*port.split("/")) for port in ports]
        text = "\n".join(["<service>", "  <short>open_ports in site.toml</short>", *lines, "</service>"])
        zone_files = "/etc/firewalld/zones/*.xml.old"
        commands = (
            *write_file(_OUR_FILE, text),
            f"backups=$(ls {zone_files} 2>/dev/null || true)",
            f"firewall-offline-cmd --quiet --query-service {_OUR_SERVICE} ||\n"
            f"    {command('firewall-offline-cmd', '--add-service', _OUR_SERVICE)}",
            f'[ -n "$backups" ] || rm -f {zone_files}',
        )
        keep_open = Edit(f"Keep {', '.join(ports)} open.", commands)
        return [keep_open, reload_edit([_UNIT]), turn_on(_UNIT)]


def _settings(host: HostReader) -> dict[str, Value]:
    return key_files.parse(host.files(_CONF), first_wins=True).get("", {})


def _default_zone(host: HostReader) -> str:
    return _settings(host).get("DefaultZone", Value("public", None)).text


def _zones(host: HostReader) -> dict[str, Zone]:
    zones: dict[str, Zone] = {}
    for name, body in re.findall(r"^(\S+).*\n((?:[ \t].*\n)+)", host.output(_LIST_ZONES), re.MULTILINE):
        zones[name] = dict(re.findall(r"^  ([\w -]+): *(.*(?:\n\t.*)*)", body, re.MULTILINE))
    return zones


def _lets_in(zone: Zone, port: Port, host: HostReader) -> bool:
    if zone["target"] == "ACCEPT" or port.protocol in zone["protocols"].split():
        return True
    services, ports = zone["services"].split(), zone["ports"].split()
    for rule in re.findall(r".*\baccept\b.*", zone["rich rules"]):
        if service := re.search(r'service name="(.+?)"', rule):
            services.append(service[1])
        elif found := re.search(r'\sport port="(.+?)" protocol="(.+?)"', rule):
            ports.append("/".join(found.groups()))
        elif "icmp" not in rule:
            return True
    ports += [each for service in services for each in _ports_of(service, host)]
    return any(
        each.endswith(f"/{port.protocol}") and is_among(port, each.partition("/")[0]) for each in ports
    )


def _ports_of(service: str, host: HostReader, depth: int = 0) -> Iterator[str]:
    """Yield a service's ports, each as `22/tcp`. A file in /etc replaces that of the package."""
    name = f"{basename(service)}.xml"
    files = host.files(f"/etc/firewalld/services/{name}", f"/usr/lib/firewalld/services/{name}")
    text = re.sub(r"(?s)<!--.*?-->", "", next(iter(files.values()), ""))
    for element, listed in re.findall(r"<(port|include)\s([^>]*)>", text):
        attributes = dict(re.findall(r"""(\w+)\s*=\s*["'](.*?)["']""", listed))
        if element == "port":
            yield f"{attributes.get('port')}/{attributes.get('protocol')}"
        elif depth < _MOST_INCLUDES:
            yield from _ports_of(attributes.get("service", ""), host, depth + 1)
