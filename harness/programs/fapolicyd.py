"""fapolicyd: its settings, of which the last wins, and its rules, of which the first that fits decides.

A rule is a decision, a subject and an object, separated by ` : `. At each start, fagenrules joins the files
in rules.d into compiled.rules.
"""

import re

from harness.core.survey import Ability, Stake
from harness.oval.line_matcher import LineMatcher
from harness.oval.readings import ProgramAnswer, Reading, SettingQuery
from harness.oval.samples import Sample
from harness.programs import key_files
from harness.programs.base import Program
from harness.programs.edits import NeedsPerson
from harness.programs.formats import first_accepted
from harness.programs.key_files import Value
from harness.programs.reader import HostReader
from harness.programs.services import enabled_units

_CONF = "/etc/fapolicyd/fapolicyd.conf"
_SOURCES = "/etc/fapolicyd/rules.d/*.rules"
_OLD_RULES = "/etc/fapolicyd/fapolicyd.rules"
_COMPILED = "/etc/fapolicyd/compiled.rules"
_UNIT = "fapolicyd.service"
_DECISION = "which programs may still run. Rules go in /etc/fapolicyd/rules.d, for fagenrules to compile."
_RULE = re.compile(r"%\w+=\S|(?:allow|deny)(?:_audit|_syslog|_log)?\s+(?!.*\b(?:all:|:all))\S")
_FOR_EVERYTHING = re.compile(r"\w+\s+perm=any\s+all\s+:\s+all")
_CHECK_CONFIG = r"""
need fapolicyd-cli
said=$(fapolicyd-cli --check-config 2>&1) || echo "$said" | sed -n 's/.*ERROR.* \]: //p'
"""


class Fapolicyd(Program):
    name = "fapolicyd"
    files = ("/etc/fapolicyd/*rules*", _CONF)
    depends_on = (f"*/{_UNIT}",)
    services = (_UNIT,)

    def load_errors(self, host: HostReader) -> list[str]:
        errors = host.lines(_CHECK_CONFIG)
        if host.files(_SOURCES) and host.files(_OLD_RULES):
            errors.append(f"fagenrules refuses to have both rules.d and {_OLD_RULES}")
        bad = [rule for rule in _rules(host) if not _RULE.match(rule.text)]
        return errors + [f"{rule.path}: `{rule.text}` is no rule" for rule in bad]

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        if query.path == _CONF:
            asked = key_files.asked_in(query)
            return asked.answer(self.name, asked.reading(_settings(host).get(asked.key))) if asked else None
        if not _FOR_EVERYTHING.fullmatch(_spaced(query.last_line.strip())):
            return None
        reading = Reading(None)
        for last in _rules_reached(host)[-1:]:
            reading = Reading(last.text, last.path, lines=[last.text])
        return ProgramAnswer(self.name, "last rule", _spaced(query.last_line), [reading])

    def abilities(self, host: HostReader) -> list[Ability]:
        """Foresee a boot at which nothing may run."""
        rules = [rule.text for rule in _rules_reached(host)]
        denies_all = (
            any(map(_FOR_EVERYTHING.fullmatch, rules))
            and not any(rule.startswith("allow") for rule in rules)
            and _settings(host).get("permissive", Value("0", None)).text == "0"
            and _UNIT in enabled_units(host)
        )
        name, loss = "fapolicyd lets programs run", "have fapolicyd deny every program"
        return [
            Ability(name, loss, not denies_all, "no rule allows one", Stake.SIDE_EFFECT, is_reported=False)
        ]

    def complete_line(self, sample: Sample, matcher: LineMatcher) -> Sample | None:
        """Put in the spaces, without which it reads neither a rule nor a setting."""
        text = re.sub(r"\s*=\s*", " = ", sample.text) if matcher.path == _CONF else _spaced(sample.text)
        return first_accepted(matcher, text) or sample

    def advice(self, matcher: LineMatcher, line: str) -> str | None:
        return None if matcher.path == _CONF else f"Somebody has to decide {_DECISION}"

    def check_editable(self, matcher: LineMatcher, path: str, line: str) -> None:
        if path != _CONF:
            raise NeedsPerson(f"Decide {_DECISION}")


def _spaced(rule: str) -> str:
    return re.sub(r" ?: ?", " : ", rule)


def _settings(host: HostReader) -> dict[str, Value]:
    return key_files.parse(host.files(_CONF)).get("", {})


def _rules(host: HostReader) -> list[Value]:
    """Return the rules that its next start will load."""
    files = host.files(_SOURCES) or host.files(_OLD_RULES) or host.files(_COMPILED)
    rules = []
    for path in sorted(files, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), path)):
        lines = map(str.strip, files[path].splitlines())
        rules += [Value(line, path) for line in lines if line and not line.startswith("#")]
    return rules


def _rules_reached(host: HostReader) -> list[Value]:
    rules = []
    for rule in _rules(host):
        rules.append(rule)
        if _FOR_EVERYTHING.fullmatch(rule.text):
            break
    return rules
