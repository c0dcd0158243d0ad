"""Say what a fix did to modes, packages, units and running values, and where a fix that missed went."""

from collections.abc import Sequence

from harness.core.explanation import Cause, Finding, Subject
from harness.core.fix import CONTENT_ACTIONS, Action, Change
from harness.explain.words import SHORT, files_in_words, quote, series, visible
from harness.oval.failing_tests import Problem
from harness.oval.footprint import FILE_ACTIONS, footprint_of_tests
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import Files
from harness.scap.oval import Test

_CURES = {Cause.WRONG_MODE: Action.MODE, Cause.WRONG_OWNER: Action.OWNER, Cause.WRONG_GROUP: Action.OWNER}
_MOST_LINES_READ = 50  # Of each change.
_MOST_LINES_SHOWN = 2


def on_actions(finding: Finding, changes: Sequence[Change]) -> str | None:
    """A sentence on what the fix did to the subject of a finding, or to another in its place."""
    if finding.cause in _CURES:
        return _on_file(finding.path, _CURES[finding.cause], changes)
    if finding.subject is Subject.PACKAGE and finding.cause is Cause.MISSING:
        return _on_missing_package(finding.name, changes)
    if finding.subject is Subject.UNIT and finding.name:
        return _on_unit(finding.name, changes)
    if finding.example and not finding.fix_line:
        return _on_running_value(finding.example, changes)
    return None


def on_misplaced_fix(
    changes: Sequence[Change], tests: Sequence[Test], matchers: Sequence[LineMatcher]
) -> str | None:
    """A sentence on a fix in which no line came near to what is wanted.

    `tests` are all those of the rule, and `matchers` are for the text tests that it fails.
    """
    if not changes:
        return None
    if changed := _unread_files(changes, tests):
        return f"Your fix changed {changed}, which this check does not read."
    for matcher in matchers:
        if matcher.failing.problem is not Problem.NO_ITEM:
            continue
        if writes := _writes_to(matcher.files, changes):
            return _on_vain_writes(writes)
    if changed := _unread_files(changes, [matcher.failing.test for matcher in matchers]):
        files = files_in_words(matchers[0].files)
        return f"Your fix changed {changed}, but the line is looked for in {files}."
    return None


def _on_file(path: str | None, action: Action, changes: Sequence[Change]) -> str | None:
    values = _values_set(changes, action, path)
    if not values:
        return None
    return f"Your fix set the {action} {quote(values[-1])}."


def _on_missing_package(name: str | None, changes: Sequence[Change]) -> str | None:
    installed = []
    for change in changes:
        if change.action is Action.PACKAGE and change.value == "install" and change.subject:
            installed.append(change.subject)
    if not installed:
        return None
    if name in installed:
        return "Your fix installs it, so that step did not succeed."
    others = series(visible(package) for package in installed)
    return f"Your fix installed {others}, but the check takes only this name."


def _on_unit(unit: str, changes: Sequence[Change]) -> str | None:
    # systemctl takes a name without a suffix for a service.
    verbs = _values_set(changes, Action.UNIT, unit, unit.removesuffix(".service"))
    if not verbs:
        return None
    return f"Your fix ran {series(quote(verb) for verb in verbs)} on it."


def _on_running_value(example: str, changes: Sequence[Change]) -> str | None:
    for change in changes:
        if change.action is Action.SYSCTL and change.subject and change.subject in example:
            return "Your fix set only the running value, and the check wants it in a file too."
    return None


def _values_set(changes: Sequence[Change], action: Action, *subjects: str | None) -> list[str]:
    values = []
    for change in changes:
        if change.action is action and change.subject and change.subject in subjects and change.value:
            values.append(change.value)
    return values


def _writes_to(files: Files, changes: Sequence[Change]) -> list[Change]:
    writes = []
    for change in changes:
        if change.action in CONTENT_ACTIONS and change.subject and files.covers(change.subject):
            writes.append(change)
    return writes


def _on_vain_writes(writes: Sequence[Change]) -> str:
    paths = series(visible(change.subject or "") for change in writes)
    lines = []
    for change in writes:
        lines += [quote(line, SHORT) for line in change.lines[:_MOST_LINES_READ] if line.strip()]
    if not lines:
        return f"Your fix changed {paths}, but no line there matches the pattern."
    shown = series(lines, _MOST_LINES_SHOWN)
    return f"Your fix wrote {shown} to {paths}, but no line there matches the pattern."


def _unread_files(changes: Sequence[Change], tests: Sequence[Test]) -> str:
    """The files that the fix changed, in words. Empty if the tests may read any of them."""
    footprint = footprint_of_tests(tests)
    paths = []
    for change in changes:
        if change.action not in FILE_ACTIONS:
            continue
        if change.subject is None or footprint.reads(change.subject):
            return ""
        paths.append(visible(change.subject))
    return series(paths)
