"""nftables: the rules that its unit loads at boot, from one file and those that it includes."""

import re
from collections.abc import Iterator

from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.programs.base import AFTER_BOOT, without_comments
from harness.programs.edits import NeedsPerson
from harness.programs.firewall import Firewall, is_among
from harness.programs.reader import HostReader, NotInstalled
from harness.programs.services import Port

_MAIN_FILES = ("/etc/sysconfig/nftables.conf", "/etc/nftables.conf")
_INCLUDE = re.compile(r'\s*include\s+"(.+?)"')
_MOST_INCLUDES = 16  # As deep as nft goes.
_CHAIN = re.compile(r"\bchain\s+\S+\s*\{((?:[^{}]|\{[^{}]*\})*)\}")
_MAY_ACCEPT = re.compile(r"\b(?:accept|vmap)\b")
_NOT_FOR_NEW_CLIENTS = re.compile(r'\biif(?:name)?\s+"?lo\b|\bicmp|\bct state (?!.*\b(?:new|vmap)\b)')
_PORTS = re.compile(r"\b(tcp|udp) dport (?!vmap|!=|[<>])(\{[^}]*\}|\S+)")
# In an image it can read the rules, but may not ask the kernel about them.
_VERIFY = """
need nft
LC_ALL=C nft --check --file "$1" 2>&1 | grep 'Error: ' | grep -v 'Operation not permitted' || true
"""


class Nftables(Firewall):
    name = "nftables"
    unit = "nftables.service"
    files = (*_MAIN_FILES, "/etc/nftables*", "*.nft", "/etc/*-filter.rules")

    def load_errors(self, host: HostReader) -> list[str]:
        return host.lines(_VERIFY, _main_file(host))

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        """Report an `include` that brings in no rule."""
        if not _INCLUDE.match(query.last_line):
            return None
        main = _main_file(host)
        for line in _lines_of(main, host):
            if query.accepts(line) and any(_expanded([line], host)):
                return ProgramAnswer(self.name, "include", None, [Reading(line, main, AFTER_BOOT, [line])])
        return ProgramAnswer(self.name, "included rules", None, [Reading(None, main, AFTER_BOOT)])

    def check_editable(self, matcher: LineMatcher, path: str, line: str) -> None:
        raise NeedsPerson(f"Decide which rules the firewall is to load at boot, and put them in {path}.")

    def blocks(self, port: Port, host: HostReader) -> bool:
        """That takes an input chain that drops, and no rule there or in a plain chain that may accept."""
        try:
            text = "\n".join(_expanded(_lines_of(_main_file(host), host), host))
        except NotInstalled:
            return False
        chains = _CHAIN.findall(text)
        plain = [chain for chain in chains if not re.search(r"\bhook\b", chain)]
        plain += re.findall(r"^(?:add|insert) rule\b.*", text, re.MULTILINE)
        for chain in chains:
            if re.search(r"\bhook input\b", chain) and re.search(r"\bpolicy drop\b", chain):
                rules = re.findall(r"(?:[^\n;{]|\{[^}]*\})+", "\n".join([chain, *plain]))
                if not any(_may_let_in(rule, port) for rule in rules):
                    return True
        return False


def _may_let_in(rule: str, port: Port) -> bool:
    if not _MAY_ACCEPT.search(rule) or _NOT_FOR_NEW_CLIENTS.search(rule):
        return False
    found = _PORTS.search(rule)
    return found is None or (found[1] == port.protocol and is_among(port, found[2]))


def _main_file(host: HostReader) -> str:
    for path in host.files(*_MAIN_FILES):
        return path
    raise NotInstalled


def _lines_of(glob: str, host: HostReader) -> list[str]:
    return without_comments("".join(host.files(glob if glob.startswith("/") else f"/etc/{glob}").values()))


def _expanded(lines: list[str], host: HostReader, within: tuple[str, ...] = ()) -> Iterator[str]:
    for line in lines:
        found = _INCLUDE.match(line)
        if found is None:
            yield line
        elif found[1] not in within and len(within) < _MOST_INCLUDES:
            yield from _expanded(_lines_of(found[1], host), host, (*within, found[1]))
