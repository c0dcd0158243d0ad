"""Find a pass that rests on a value which only looks like one: a placeholder, or a missing file."""

import re
from collections.abc import Iterator

from harness.core.effective import Effective, InForce
from harness.oval.paths import FoundLine, line_of
from harness.oval.tree import tests_of, trees_of
from harness.programs import decision_on
from harness.programs.base import Decision
from harness.programs.reader import HostReader
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_MOST_LINES = 20
_RESERVED_NAME = re.compile(r"[a-z][\w-]*|(?:.*\.)?example(?:\.(?:com|net|org))?", re.IGNORECASE)
"""A bare word, or a name that is reserved for examples."""
_PATH_VALUE = re.compile(r"(\w+)\s*=\s*(/[^\s\"']+)\s*$")
_IS_MISSING = '[ -e "$1" ] || echo missing'


def find(results: Results, rule: RuleResult, host: HostReader) -> Effective | None:
    """Look at the lines that pass the rule and hold a value that only the site can know."""
    values = results.profile_values(rule)
    dummies = [
        value
        for id_, value in values.items()
        if not results.is_tailored(id_) and _RESERVED_NAME.fullmatch(value)
    ]
    for path, line, decision in _site_lines(results, rule, host):
        for dummy in dummies if decision.names_server else ():
            if re.search(rf"(?<![\w.-]){re.escape(dummy)}(?![\w.-])", line):
                return _unmet(path, line, "the content's placeholder", dummy)
        if (named := _PATH_VALUE.search(line)) and host.lines(_IS_MISSING, named[2]):
            return _unmet(path, line, named[1], named[2], "(no such file)")
    return None


def _site_lines(results: Results, rule: RuleResult, host: HostReader) -> Iterator[tuple[str, str, Decision]]:
    """Yield each such line whole, with its file. The scanner's match may end before the value."""
    items = [item for test in tests_of(trees_of(results, rule)) for item in test.items if item.get("text")]
    found: list[FoundLine] = [line_of(item) for item in items[:_MOST_LINES]]
    for each in found:
        decision = decision_on(each.path, each.text)
        if decision and decision.is_site_value:
            start = each.text.strip().splitlines()[-1]
            for line in host.files(each.path).get(each.path, "").splitlines():
                if line.strip().startswith(start):
                    yield each.path, line.strip(), decision


def _unmet(path: str, line: str, setting: str, value: str, when: str | None = None) -> Effective:
    return Effective(
        InForce.UNMET, "the host", setting, None, value, path, when, output=line, needs_person=True
    )
