"""Keep a derived fix from loosening anything: it writes the site's stricter value, or asks."""

from collections.abc import Iterator

from harness.core.explanation import Subject
from harness.core.survey import Setting, Survey
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import line_of
from harness.oval.requirements import AttributeValue, FileMode, ResourceRequirement
from harness.programs import PROGRAMS
from harness.programs.base import Program
from harness.programs.edits import NeedsPerson
from harness.programs.sysctl import Sysctl

_GROUP_AND_OTHERS = 0o077
_MOST_ITEMS = 50


def keep_in_line(matcher: LineMatcher, path: str, line: str, survey: Survey) -> str:
    """Return the line, with the host's own value if the profile's is looser. Raises NeedsPerson."""
    for program in PROGRAMS:
        wanted = program.setting_in(path, line) if program.reads(path) or program.edits(path) else None
        order = wanted and program.order_of(wanted.name)
        if not (wanted and order):
            continue
        value = wanted.value
        for own in _own_values(program, wanted.name, matcher, survey):
            if not order.is_looser(value, own):
                continue
            before, _, after = line.rpartition(value)
            accepted = [
                each for each in order.no_looser_than(value, own) if matcher.accepts(before + each + after)
            ]
            if not accepted:
                raise NeedsPerson(_question(wanted.name, own, value))
            value = accepted[0]
            line = before + value + after
    return line


def require_no_looser(requirement: ResourceRequirement) -> None:
    """Raise NeedsPerson if a mode or a running sysctl passes only when it is made looser."""
    resource = requirement.resource
    if (
        isinstance(requirement, FileMode)
        and requirement.bits.required & ~requirement.found & _GROUP_AND_OTHERS
    ):
        raise NeedsPerson(
            _question(f"the mode of {resource.path}", f"{requirement.found:04o}", f"{requirement.mode:04o}")
        )
    if isinstance(requirement, AttributeValue) and resource.subject is Subject.SYSCTL and resource.name:
        order = Sysctl().order_of(resource.name)
        for own in requirement.found:
            if order and requirement.value and order.is_looser(requirement.value, own):
                raise NeedsPerson(_question(resource.name, own, requirement.value))


def _own_values(program: Program, name: str, matcher: LineMatcher, survey: Survey) -> list[str]:
    """Return the values that the host has for a setting, by the survey and by the rule's results."""
    findings = survey.get(program.name)
    settings = [*(findings.settings if findings else ()), *_shown(program, matcher)]
    return [each.value for each in settings if each.name == name and not (each.scope or each.is_default)]


def _shown(program: Program, matcher: LineMatcher) -> Iterator[Setting]:
    for test in matcher.failing.siblings or [matcher.failing.test]:
        for item in test.items[:_MOST_ITEMS]:
            if test.object.kind == "sysctl":
                yield Setting(item.get("name"), item.get("value"))
            elif item.get("text") and (setting := program.setting_in(line_of(item).path, line_of(item).text)):
                yield setting


def _question(name: str, own: str, wanted: str) -> str:
    return (
        f"The check takes only {wanted} for {name}, which is looser than this host's {own}. "
        "Waive the rule, or add an [[allow]] for it to site.toml."
    )
