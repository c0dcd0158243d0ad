"""chrony: the last line for a directive wins, but time sources add up.

Names may be in any case, and a comment must have a line of its own. `include` and `confdir` are read in
place. The files in a `sourcedir` hold only time sources.
"""

import re
from collections.abc import Iterator
from posixpath import basename

from msgspec import Struct

from harness.oval.line_matcher import LineMatcher, on_same_file
from harness.oval.paths import FoundLine
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.samples import PLACEHOLDER, Sample
from harness.programs.base import Decision, Program
from harness.programs.edits import Edit, Glob, NeedsPerson, command, require_file
from harness.programs.formats import WantedLine, first_accepted, first_word_pattern
from harness.programs.reader import HostReader, NoAnswer, NotInstalled

_MAIN_FILES = ("/etc/chrony/chrony.conf", "/etc/chrony.conf")
_OPTION_FILES = ("/etc/default/chrony", "/etc/sysconfig/chronyd")
_SOURCES = ("server", "pool", "peer")
_INCLUDES = {"include": "", "confdir": "/*.conf", "sourcedir": "/*.sources"}
_TAKES_PATH = (*_INCLUDES, "driftfile", "dumpdir", "keyfile", "logdir", "ntsdumpdir", "pidfile")
_MAY_REPEAT = (*_SOURCES, *_INCLUDES, "allow", "deny", "cmdallow", "cmddeny", "refclock", "bindcmdaddress")
_DEFAULT_MAXPOLL = 10
_HIGHEST_MAXPOLL = 24
_MOST_INCLUDES = 10  # As deep as chronyd goes.
# `-p` reads no sourcedir, so the files in those are tried one by one.
_VERIFY = """
need chronyd
for file; do said=$(chronyd -p -f "$file" 2>&1 >/dev/null) || echo "${said#*Z }"; done
"""


class Directive(Struct, frozen=True):
    name: str
    arguments: tuple[str, ...]
    path: str = ""

    @property
    def value(self) -> str:
        return " ".join(self.arguments)

    @property
    def text(self) -> str:
        return f"{self.name} {self.value}"

    @property
    def maxpoll(self) -> str | None:
        """That option's value, if this is a time source that has it."""
        found = re.findall(r"\smaxpoll (\S+)", self.text, re.IGNORECASE)
        return found[-1] if found and self.name in _SOURCES else None


class Chrony(Program):
    name = "chrony"
    files = ("/etc/chrony*", *_OPTION_FILES)
    editable_files = ("/etc/chrony*.conf", "/etc/chrony*.sources")
    override_globs = (*_MAIN_FILES, "/etc/chrony/conf.d/*.conf", "/etc/chrony.d/*.conf")
    services = ("chronyd.service", "chrony.service")
    # A line that only sets how often a source is polled decides nothing about the source.
    decisions = (
        Decision("/etc/chrony*", r"(?:server|pool|peer)\b(?!.*\smaxpoll)", "which time servers to use"),
        Decision("/etc/chrony*", r"sourcedir|confdir", "which time servers to use", is_site_value=False),
    )

    def load_errors(self, host: HostReader) -> list[str]:
        main = _main_file(host)
        folders = [each for each in _read_config(host, [main], 0) if each.name == "sourcedir"]
        sources = [path for folder in folders for path in _included(host, folder)]
        return host.lines(_VERIFY, main, *sources)

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        asked = parse(query.last_line)
        if asked is None or asked.name in _INCLUDES or not self.edits(query.path):
            return None
        if errors := self.load_errors(host):
            raise NoAnswer(errors[0])
        directives = list(_read_config(host, [_main_file(host)], 0))
        if asked.name in _SOURCES:
            return self._sources_in_force(
                query, asked, [each for each in directives if each.name in _SOURCES]
            )
        if asked.name in _MAY_REPEAT:
            return None
        reading = Reading(None)
        for each in [*directives, *_startup_directives(host)]:
            if each.name == asked.name:
                reading = Reading(each.value or "set", each.path, lines=[each.text])
        return ProgramAnswer(self.name, asked.name, asked.value or None, [reading])

    def guess_line(self, matcher: LineMatcher, found: FoundLine) -> Sample | None:
        """Try the source's line with the profile's `maxpoll` added."""
        return first_accepted(matcher, f"{found.text} maxpoll {_maxpoll_limit(matcher)}")

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Leave open what the profile's value cannot fill, such as a path."""
        line = parse(sample.text)
        if line is None:
            return sample
        if line.name in _TAKES_PATH and not line.value.startswith("/"):
            return Sample(f"{line.name} {PLACEHOLDER}", has_placeholder=True)
        if line.name not in _SOURCES:
            return sample
        if line.maxpoll:
            return Sample(
                sample.text, has_placeholder=True, template=f"{line.name} ... maxpoll {line.maxpoll}"
            )
        if sample.has_placeholder or not matcher.failing.is_tailored:
            return Sample(sample.text, has_placeholder=True, template=f"{line.name} {PLACEHOLDER}")
        # Content has several addresses in one value, and chrony takes one to a line.
        return Sample("\n".join(f"{line.name} {address}" for address in line.value.split(",")))

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        if self.edits_one_option(line):
            return "Set that option on each `server` and `pool` line that is there."
        return None

    def setting_pattern(self, line: str) -> str | None:
        directive = parse(line)
        return first_word_pattern(line) if directive and directive.name not in _MAY_REPEAT else None

    def edits_one_option(self, line: str) -> bool:
        source = parse(line)
        return bool(source and source.maxpoll)

    def add_missing(self, wanted: WantedLine) -> list[str]:
        """Never create the main file, which would then have no time source."""
        commands = super().add_missing(wanted)
        return [require_file(wanted.path), *commands] if wanted.path in _MAIN_FILES else commands

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        line = parse(wanted.text)
        if line is None or line.maxpoll is None:
            return super().set_line(wanted)
        if wanted.found is None and not any(other.items for other in wanted.matcher.failing.siblings):
            raise NeedsPerson(f"Decide which time servers to use, and set that in {wanted.path}.")
        limit = _maxpoll_limit(wanted.matcher)
        if limit is None:
            raise NeedsPerson(f"Choose the maxpoll for the time servers in {wanted.path}.")
        files = [*self.files_with_setting(wanted), Glob("/etc/chrony/sources.d/*.sources")]
        edit = command("edit", _cap_maxpoll(limit), *files)
        return [
            Edit(f"Give each time source a maxpoll of at most {limit}.", (edit,)),
            *self.reload(""),
        ]

    def _sources_in_force(
        self, query: SettingQuery, asked: Directive, sources: list[Directive]
    ) -> ProgramAnswer | None:
        if asked.maxpoll:
            readings = []
            for source in sources:
                address, value = source.arguments[0], source.maxpoll or _DEFAULT_MAXPOLL
                line = f"{source.name} {address} maxpoll {value}"
                readings.append(Reading(f"{value} for {address}", source.path, lines=[line]))
            return ProgramAnswer(self.name, "maxpoll", asked.maxpoll, readings or [Reading(None)])
        # Only the scanner can hold the addresses against a list.
        if not query.accepts(f"{asked.name} any.invalid"):
            return None
        lines = [source.text for source in sources]
        matching = [source for source in sources if query.accepts(source.text)]
        reading = Reading(matching[0].value, matching[0].path, lines=lines) if matching else Reading(None)
        return ProgramAnswer(self.name, asked.name, None, [reading])


def parse(line: str, path: str = "") -> Directive | None:
    """Parse a line, or return None for a blank one or a comment."""
    words = line.split()
    if not words or words[0].startswith(("#", "!", ";", "%")):
        return None
    return Directive(words[0].lower(), tuple(words[1:]), path)


def _maxpoll_limit(matcher: LineMatcher) -> int | None:
    """Return the highest `maxpoll` that all of the rule's tests accept. One may only want it to be there."""
    matchers = [matcher, *on_same_file(matcher)]
    for limit in range(_HIGHEST_MAXPOLL, -1, -1):
        line = f"server any.invalid maxpoll {limit}"
        if all(each.accepts(line) for each in matchers if each.matches(line)):
            return limit
    return None


def _cap_maxpoll(limit: int) -> str:
    """Return a sed script that gives each source a `maxpoll`. No source is polled less often than before."""
    allowed = "|".join(map(str, range(limit + 1)))
    keep = rf"/\smaxpoll\s+(-[0-9]+|{allowed})(\s|$)/I b"
    lower = rf"s/(\smaxpoll\s+)\S+/\1{limit}/I; t"
    add = rf"s/\s*$/ maxpoll {min(limit, _DEFAULT_MAXPOLL)}/"
    return rf"/^\s*({'|'.join(_SOURCES)})\s/I {{ {keep}; {lower}; {add} }}"


def _main_file(host: HostReader) -> str:
    named = [each.value for each in _startup_directives(host) if each.name == "-f"]
    for path in host.files(*named[-1:] or _MAIN_FILES):
        return path
    raise NotInstalled


def _startup_directives(host: HostReader) -> Iterator[Directive]:
    """Yield the options that its unit starts it with. `-u` is the directive `user`, and wins over that."""
    for path, text in host.files(*_OPTION_FILES).items():
        for options in re.findall(r"^\s*(?:DAEMON_OPTS|OPTIONS)=(.*)", text, re.MULTILINE)[-1:]:
            for flag, value in re.findall(r"""(?:^|[\s"'])(-[fu])\s*([^\s"']+)""", options):
                yield Directive("user" if flag == "-u" else flag, (value,), path)


def _read_config(host: HostReader, paths: list[str], depth: int) -> Iterator[Directive]:
    for path in paths:
        for line in host.files(path).get(path, "").splitlines():
            directive = parse(line, path)
            if directive is None:
                continue
            yield directive
            if directive.name in _INCLUDES and depth < _MOST_INCLUDES:
                yield from _read_config(host, _included(host, directive), depth + 1)


def _included(host: HostReader, directive: Directive) -> list[str]:
    """Return the files that a directive reads, in order."""
    paths = list(host.files(*(each + _INCLUDES[directive.name] for each in directive.arguments)))
    if directive.name == "include":
        return paths
    by_name = {basename(path): path for path in reversed(paths)}  # The first folder with a name wins.
    return [by_name[name] for name in sorted(by_name)]
