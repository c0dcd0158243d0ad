"""Find what is at fault behind a value that a check computes, where the way of computing it tells."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import permutations

from msgspec import Struct

from harness import clock
from harness.oval.failing_tests import FailingTest, Problem
from harness.oval.line_matcher import LineMatcher
from harness.oval.paths import FoundLine, line_of, path_of
from harness.oval.requirements import ComputedValue, Quantity
from harness.oval.variables import functions_of, referenced_objects, sources_of, values_of
from harness.scap.oval import Object

_COLLECTED = ("complete", "does not exist")


class LineForEachFile(Struct, frozen=True):
    """Each of some files must be named by exactly one line, as a privileged program by an audit rule."""

    matcher: LineMatcher
    missing: Sequence[str]
    """The files that no line names."""
    repeated: Mapping[str, Sequence[FoundLine]]


class NamedFilesExist(Struct, frozen=True):
    """Each file that some lines name must exist, as the home folder of an account."""

    missing: Mapping[str, Sequence[FoundLine]]
    """The lines that name each absent one."""


class PasswordsChangedInPast(Struct, frozen=True):
    accounts: Sequence[str]
    """Those whose last change of password is dated in the future."""


Fault = LineForEachFile | NamedFilesExist | PasswordsChangedInPast


def fault_behind(requirement: ComputedValue) -> Fault | None:
    sources = [source for source in requirement.sources if source.flag in _COLLECTED]
    if requirement.quantity is not Quantity.COUNT:
        return _future_dates(requirement, sources)
    for files, lines in permutations(sources, 2):
        is_pair = (files.kind, lines.kind) == ("file", "textfilecontent54")
        if is_pair and (fault := _unnamed_files(requirement, files, lines) or _absent_files(files, lines)):
            return fault
    return None


def _unnamed_files(requirement: ComputedValue, files: Object, lines: Object) -> LineForEachFile | None:
    """The lines are filtered by the names of the files, and then both are counted."""
    if files not in referenced_objects(lines):
        return None
    naming = _lines_by_value(lines)
    paths = sorted({path_of(item) for item in files.items})
    missing = [path for path in paths if path not in naming]
    repeated = {path: naming[path] for path in paths if len(naming.get(path, ())) > 1}
    matcher = LineMatcher(FailingTest(Problem.NO_ITEM, requirement.failing.test, lines))
    return LineForEachFile(matcher, missing, repeated) if missing or repeated else None


def _absent_files(files: Object, lines: Object) -> NamedFilesExist | None:
    """The files are looked for where the lines say, and then both are counted."""
    place = files.entities.get("filepath") or files.entities.get("path")
    if place is None or files.filters or lines not in sources_of(place.variable):
        return None
    found = {path_of(item).rstrip("/") for item in files.items}
    naming = _lines_by_value(lines)
    missing = {
        path: naming[path] for path in values_of(place) if path in naming and path.rstrip("/") not in found
    }
    return NamedFilesExist(missing) if missing else None


def _future_dates(requirement: ComputedValue, sources: Sequence[Object]) -> PasswordsChangedInPast | None:
    variables = [entity.variable for entity in requirement.failing.object.entities.values()]
    if "time_difference" not in functions_of(*variables):
        return None
    today = (datetime.fromisoformat(clock.now()) - datetime.fromtimestamp(0, UTC)).days
    accounts = [
        item.get("username")
        for source in sources
        for item in source.items
        if item.get("chg_lst").isdecimal() and int(item.get("chg_lst")[:20]) > today
    ]
    return PasswordsChangedInPast(accounts) if accounts else None


def _lines_by_value(lines: Object) -> dict[str, list[FoundLine]]:
    by_value: dict[str, list[FoundLine]] = {}
    for item in lines.items:
        by_value.setdefault(item.get("subexpression"), []).append(line_of(item))
    return by_value
