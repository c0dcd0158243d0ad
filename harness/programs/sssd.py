"""sssd: sssd.conf and then the files in conf.d, of which the last value wins.

It does not start if others may read sssd.conf, and passes over such a file in conf.d. A domain counts only
if it is turned on. `sssctl config-check` is not used: few hosts have it, and it fails for a mere warning.
"""

from collections.abc import Iterator

from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.samples import PLACEHOLDER, Sample
from harness.programs import key_files
from harness.programs.base import Program
from harness.programs.edits import Edit, command
from harness.programs.formats import IniFormat, WantedLine
from harness.programs.key_files import Sections
from harness.programs.reader import HostReader, NoAnswer, NotInstalled

_FILES = ("/etc/sssd/sssd.conf", "/etc/sssd/conf.d/*.conf")
_DOMAIN = "domain/"
# From 2.10 its unit sets the owner, and lets the group read.
_UNSAFE = f"""
need sssd
case $(sssd --version) in 1.* | 2.[0-9].*) wrong='-perm /177 -o ! -user root' ;; *) wrong='-perm /007' ;; esac
find -L {" ".join(_FILES)} -type f '(' $wrong ')' 2>/dev/null; true
"""


class Sssd(IniFormat, Program):
    name = "sssd"
    files = override_globs = _FILES
    services = ("sssd.service",)

    def load_errors(self, host: HostReader) -> list[str]:
        return [error for errors in _errors(host).values() for error in errors]

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        try:
            sections = _sections(host)
        except NotInstalled:  # The rule may have tests for other programs too.
            return None
        asked = key_files.asked_in(query)
        if asked is None:
            return self._section_in_force(query, sections)
        readings = []
        for name, keys in sections.items():
            if asked.key in keys and query.accepts(asked.line(asked.value, name)):
                when = f"in [{name}]" if name.startswith(_DOMAIN) else None
                readings.append(asked.reading(keys[asked.key], when, name))
        when = "in a domain that is turned on" if (asked.section or "").startswith(_DOMAIN) else None
        return asked.answer(self.name, *readings or [Reading(None, when=when)])

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Only the site knows the name of a domain."""
        if f"[{_DOMAIN}]" not in sample.text:
            return sample
        return Sample(sample.text.replace(_DOMAIN, _DOMAIN + PLACEHOLDER), has_placeholder=True)

    def set_line(self, wanted: WantedLine) -> list[Edit]:
        create = Edit(f"Let only root read a new {wanted.path}.", (command("make_file", wanted.path, "600"),))
        return [create, *super().set_line(wanted)]

    def _section_in_force(self, query: SettingQuery, sections: Sections) -> ProgramAnswer | None:
        heading = key_files.heading_in(query.last_line)
        if heading is None:
            return None
        found = [f"[{name}]" for name in sections if query.accepts(f"[{name}]")]
        reading = Reading(found[0], lines=found) if found else Reading(None)
        return ProgramAnswer(self.name, "section", f"[{heading}]", [reading])


def _errors(host: HostReader) -> dict[str, list[str]]:
    unsafe = host.lines(_UNSAFE)
    errors = {}
    for path, text in host.files(*_FILES).items():
        errors[path] = list(key_files.syntax_errors(path, text))
        if path in unsafe:
            errors[path].append(f"{path} must be root's, with the mode 0600")
    return errors


def _sections(host: HostReader) -> Sections:
    errors = _errors(host)
    if errors.get(_FILES[0]):
        raise NoAnswer(errors[_FILES[0]][0])
    sections = key_files.parse({path: text for path, text in host.files(*_FILES).items() if not errors[path]})
    unused = set(_unused_domains(sections))
    return {name: keys for name, keys in sections.items() if name not in unused}


def _unused_domains(sections: Sections) -> Iterator[str]:
    listed = sections.get("sssd", {}).get("domains")
    names = listed.text.replace(",", " ").split() if listed else []
    for section, keys in sections.items():
        if section.startswith(_DOMAIN):
            is_on = (
                keys["enabled"].text.lower() == "true"
                if "enabled" in keys
                else section.split("/")[1] in names
            )
            if not is_on:
                yield section
