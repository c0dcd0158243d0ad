"""For `evaluate --scan` with no `--before`: find the other rules that the fix broke.

The whole profile is scanned. A rule that fails is judged by how it stood before, and by whether it reads
what the fix touched:

    Before                   Reads it       May read it      Does not
    passed at the mark       broken         broken           broken
    passed in the history    broken         cannot tell      drifted
    not known                cannot tell    unattributed     not the fix's doing
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cached_property

from msgspec import structs

from harness.core.delta import Changed, Delta, FileDelta, FileRecord, FileType
from harness.core.evidence import Result
from harness.core.fix import Action, Change
from harness.core.names import short_name
from harness.core.policy import Policy
from harness.core.text import counted, listed
from harness.errors import HarnessError
from harness.evaluator.baseline import EarlierResults, comparable
from harness.evaluator.evidence import Evidence
from harness.fixes import shell
from harness.oval.footprint import FILE_ACTIONS, Footprint, footprint_of
from harness.oval.paths import Files, Location, Name
from harness.oval.tree import objects_of, tests_of, trees_of
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult
from harness.target.changes import listing
from harness.target.connections import Connection

_CLOCK_SLACK = 1
"""Seconds. A host tells its time in whole ones."""
_ON_FILES = (*FILE_ACTIONS, Action.CREATE)


class Link(Enum):
    """Whether a rule reads what a fix touched."""

    YES = auto()
    MAYBE = auto()
    NO = auto()


def with_other_rules(
    evidence: Evidence,
    rescan: Results,
    baseline: EarlierResults,
    touched: "Touched",
    policy: Policy,
) -> Evidence:
    """Add a scan of the whole profile, and what it is to be compared with.

    If the verdict would rest on a guess, `scan_error` says so.
    """
    assert evidence.rule_result
    before: dict[str, Result] = {}
    doubtful, unattributed, drifted = [], [], []
    for id_, now in rescan.by_rule.items():
        if now is Result.NOT_SELECTED or id_ == evidence.rule_result.rule:
            continue
        rule = rescan.rules[id_]
        at_mark = comparable(baseline.at_mark, rescan, rule)
        was = at_mark or comparable(baseline.recorded, rescan, rule)
        if at_mark or not now.failing or (was and not was.passing):
            if was:
                before[id_] = was
            continue
        link = touched.link(_footprint(rescan, rule), has_passed=was is not None)
        if was and link is Link.YES:
            before[id_] = was
        elif was and link is Link.NO:
            drifted.append(id_)
        elif was or link is Link.YES:
            doubtful.append(id_)
        elif link is Link.MAYBE:
            unattributed.append(id_)

    error = _cannot_tell(doubtful) if doubtful and policy.on_regression == "revert" else None
    return replace(
        evidence,
        rescan=rescan,
        before=before,
        unattributed=(*doubtful, *unattributed),
        drifted=tuple(drifted),
        scan_error=error,
    )


def _cannot_tell(rules: Sequence[str]) -> HarnessError:
    names = listed([short_name(rule) for rule in rules])
    return HarnessError(
        "baseline_missing",
        f"cannot tell whether the fix broke {counted(len(rules), 'other failing rule')} ({names}); "
        "revert the fix, run `harness mark` and apply it again, or give a scan from before it with --before",
    )


def _footprint(results: Results, rule: RuleResult) -> Footprint:
    """Return what the rule reads. Of a walk of the whole disk, only the files that it found count."""
    footprint = footprint_of(results, rule)
    if footprint.unknown or not footprint.sweeps:
        return footprint
    items = [item for each in objects_of(tests_of(trees_of(results, rule))) for item in each.items]
    paths = {item.get("filepath") or item.get("path") for item in items}
    locations = [Location(Name(path)) for path in paths if path]
    locations += [each for each in footprint.files.locations if each.path.text != "/"]
    return structs.replace(
        footprint, files=Files(tuple(locations)), other_files=tuple(locations), searches=()
    )


class Touched:
    """What a fix touched: by comparison with a mark, or else by its script and the files' change times."""

    def __init__(
        self, connection: Connection, delta: Delta | None, script: str | None, began: float, earliest: float
    ) -> None:
        """By `time.monotonic`, the fix is taken to have begun at `began`, and may have at `earliest`."""
        self._connection = connection
        self._delta = delta
        self._steps = shell.changes_of(script or "")
        self._began = began
        self._earliest = earliest

    def link(self, footprint: Footprint, *, has_passed: bool) -> Link:
        if footprint.unknown:
            return Link.MAYBE
        if self._delta:
            if footprint.is_disturbed_by(self._delta):
                return Link.YES
            return Link.MAYBE if footprint.unlisted else Link.NO

        links = {_link_of_step(step, footprint) for step in self._steps_by_any_name}
        if Link.YES in links:
            return Link.YES
        if not (self._steps and all(map(_is_spelt_out, self._steps))):
            # The longer time is only ever grounds to refuse, and never to blame.
            since = self._began if has_passed else self._earliest
            is_read = any(_reads(footprint, change) for when, change in self._recent if when >= since)
            return Link.YES if is_read else Link.MAYBE
        reads_running_state = footprint.running or bool(footprint.units)
        if Link.MAYBE in links or (reads_running_state and not self._only_touches_files):
            return Link.MAYBE
        return Link.NO

    @property
    def _only_touches_files(self) -> bool:
        return all(step.action in _ON_FILES for step in self._steps)

    @cached_property
    def _recent(self) -> list[tuple[float, listing.RecentChange]]:
        """The files that changed lately, each with its time by `time.monotonic`."""
        now = time.monotonic()
        changes = listing.recent_changes(self._connection, now - self._earliest)
        return [(now - change.seconds_ago + _CLOCK_SLACK, change) for change in changes]

    @cached_property
    def _steps_by_any_name(self) -> list[Change]:
        """The script's steps, and those on files once more for each link that leads to the same file."""
        paths = {step.subject for step in self._steps if step.action in _ON_FILES and step.subject}
        names = listing.other_names(self._connection, sorted(path for path in paths if path.startswith("/")))
        steps = list(self._steps)
        for step in self._steps:
            steps += [structs.replace(step, subject=name) for name in names.get(step.subject or "", ())]
        return steps


def _is_spelt_out(step: Change) -> bool:
    """Whether the script's text tells all the files that the step changes."""
    if step.action in _ON_FILES:
        return (step.subject or "").startswith("/")
    return step.action in (Action.UNIT, Action.SYSCTL) and step.subject is not None


def _link_of_step(step: Change, footprint: Footprint) -> Link:
    name = step.subject
    if name is None:
        return Link.NO
    match step.action:
        case Action.PACKAGE:
            is_read = footprint.meets(Changed(packages=frozenset([name])))
        case Action.UNIT:
            is_read = footprint.meets(Changed(units=frozenset([name, f"{name}.service"])))
        case Action.SYSCTL:
            is_read = any(fnmatchcase(name, glob) for glob in footprint.sysctls)
        case _ if step.action not in _ON_FILES or not name.startswith("/"):
            is_read = False
        case Action.CREATE:
            is_read = Files(footprint.other_files).covers(name)
        case Action.MODE | Action.OWNER:
            is_read = structs.replace(footprint, files=Files(footprint.other_files)).reads(name)
        case Action.APPEND if step.lines and footprint.reads(name):
            # Lines that the check does not find can still join a last line that has no line break.
            added = FileRecord(
                FileType.FILE, 0, 0, 0, data="\n".join([*step.lines, ""]).encode(errors="replace")
            )
            delta = Delta(Changed([name]), [FileDelta(name, None, added)])
            return Link.YES if footprint.is_disturbed_by(delta) else Link.MAYBE
        case _:
            is_read = footprint.reads(name)
    return Link.YES if is_read else Link.NO


def _reads(footprint: Footprint, change: listing.RecentChange) -> bool:
    if change.is_folder and not change.lost_entry:
        return Files(footprint.other_files).covers(change.path)
    return footprint.reads(change.path)
