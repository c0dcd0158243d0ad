"""Tell a setting that is wrong from one that is right on disk and not yet loaded."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from harness.core.explanation import Subject
from harness.core.fix import CONTENT_ACTIONS, Change
from harness.oval import ssg_conventions
from harness.oval.items import path_of
from harness.oval.requirements import AttributeValue, Present, Requirement
from harness.scap.oval import OvalItem, OvalResult, Test

_FSTAB = "/etc/fstab"
_MOST_ITEMS_SEARCHED = 200  # Of each passing test.


class NotLoaded(Struct, frozen=True):
    """The setting is stored, so that loading it or a reboot would meet the requirement."""

    subject: Subject
    path: str | None
    """The file that has it. None for a unit that is enabled or masked."""


def running_state(requirement: Requirement) -> AttributeValue | Present | None:
    """The requirement, if it is about something that a reboot sets anew from what is on disk."""
    if isinstance(requirement, Present) and requirement.resource.subject is Subject.MOUNT:
        return requirement
    if not isinstance(requirement, AttributeValue):
        return None
    if requirement.resource.subject in (Subject.SYSCTL, Subject.MOUNT):
        return requirement
    is_active_state = requirement.resource.subject is Subject.UNIT and requirement.attribute == "ActiveState"
    # Such a unit was started, and would fail or hang again.
    if is_active_state and {"failed", "activating"}.isdisjoint(requirement.found):
        return requirement
    return None


def find_stored(requirement: AttributeValue | Present, changes: Sequence[Change]) -> NotLoaded | None:
    """Where the rule's passing tests, or else the fix, show the setting to be stored."""
    subject = requirement.resource.subject
    name = requirement.resource.name
    if not name:
        return None
    passed = _passed_items(requirement.failing.siblings)
    if subject is Subject.UNIT:
        if any(ssg_conventions.settles_next_boot(item, name) for item in passed):
            return NotLoaded(subject, path=None)
        return None
    lines = [(path_of(item), item.get("text")) for item in passed]
    if subject is Subject.MOUNT:
        lines += _written_lines(changes)  # Many mount checks read no file, so only the fix can tell.
        option = requirement.value or ""
        lines = [(path, line) for path, line in lines if path == _FSTAB and option in line]
    for path, line in lines:
        if _sets(line, name):
            return NotLoaded(subject, path)
    return None


def _passed_items(tests: Sequence[Test]) -> Iterator[OvalItem]:
    for test in tests:
        if test.result is OvalResult.TRUE:
            yield from test.items[:_MOST_ITEMS_SEARCHED]


def _written_lines(changes: Sequence[Change]) -> Iterator[tuple[str, str]]:
    for change in changes:
        if change.action in CONTENT_ACTIONS and change.subject:
            for line in change.lines:
                yield change.subject, line


def _sets(line: str, name: str) -> bool:
    is_comment = line.lstrip().startswith("#")
    return not is_comment and name in line.replace("=", " ").split()
