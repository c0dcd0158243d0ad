"""For `evaluate --scan` with no `--before`: find the other rules that the fix broke.

The whole profile is scanned. A rule that fails is judged by how it stood before, and by whether it reads
what the fix touched:

    Before                   Reads it       May read it      Does not
    passed at the mark       broken         broken           broken
    passed in the history    broken         cannot tell      drifted
    not known                cannot tell    unattributed     not the fix's doing
"""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cached_property

from msgspec import structs

from harness import shell
from harness.config import Config
from harness.core.attempt import Attempt
from harness.core.delta import Changed, Delta, FileDelta, FileRecord, FileType
from harness.core.evidence import AfterBoot, Result
from harness.core.fix import Action, Change
from harness.core.names import key_of, short_name
from harness.core.policy import Policy
from harness.core.regressions import EarlierResult
from harness.core.scans import ScanRecord
from harness.core.text import join_items, pluralize
from harness.errors import HarnessError
from harness.evaluator.evidence import Evidence
from harness.oval.footprint import FILE_ACTIONS, Footprint, footprint_of
from harness.oval.paths import Files, Location, Name
from harness.oval.tree import objects_of, tests_of, trees_of
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult
from harness.store.database import Database
from harness.store.history import History
from harness.target import listing
from harness.target.connections import Connection
from harness.target.inventory import Mark

logger = logging.getLogger(__name__)

_CLOCK_SLACK = 1
"""Seconds. A host tells its time in whole ones."""
_ON_FILES = (*FILE_ACTIONS, Action.CREATE)


ByKey = dict[str, EarlierResult]
"""By the key of each rule's id, since an earlier scan may have had another release's ids."""


@dataclass(frozen=True)
class EarlierResults:
    """How the rules stood before a fix."""

    at_mark: ByKey
    """Just before it, so that any difference is the fix's doing."""
    recorded: ByKey
    """When they were last seen. The host may have drifted since."""


class Overlap(Enum):
    """Whether a rule reads what a fix touched."""

    YES = auto()
    MAYBE = auto()
    NO = auto()


def with_other_rules(
    evidence: Evidence,
    rescan: Results,
    earlier: EarlierResults,
    touched: "FixReach",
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
        at_mark = _comparable(earlier.at_mark, rescan, rule)
        was = at_mark or _comparable(earlier.recorded, rescan, rule)
        if at_mark or not now.failing or (was and not was.passing):
            if was:
                before[id_] = was
            continue
        overlap = touched.overlap(_footprint(rescan, rule), has_passed=was is not None)
        if was and overlap is Overlap.YES:
            before[id_] = was
        elif was and overlap is Overlap.NO:
            drifted.append(id_)
        elif was or overlap is Overlap.YES:
            doubtful.append(id_)
        elif overlap is Overlap.MAYBE:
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
    names = join_items([short_name(rule) for rule in rules])
    return HarnessError(
        "baseline_missing",
        f"cannot tell whether the fix broke {pluralize(len(rules), 'other failing rule')} ({names}); "
        "revert the fix, run `harness mark` and apply it again, or give a scan from before it with --before",
    )


def _footprint(results: Results, rule: RuleResult) -> Footprint:
    """Return what the rule reads. Of a walk of the whole disk, only the files that it found count."""
    footprint = footprint_of(results, rule)
    if footprint.unknown or not footprint.walks_disk:
        return footprint
    items = [item for each in objects_of(tests_of(trees_of(results, rule))) for item in each.items]
    paths = {item.get("filepath") or item.get("path") for item in items}
    locations = [Location(Name(path)) for path in paths if path]
    locations += [each for each in footprint.files.locations if each.path.text != "/"]
    return structs.replace(
        footprint, files=Files(tuple(locations)), other_files=tuple(locations), searches=()
    )


# What the fix touched.


class FixReach:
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

    def overlap(self, footprint: Footprint, *, has_passed: bool) -> Overlap:
        """Return whether a rule with this footprint reads any of it."""
        if footprint.unknown:
            return Overlap.MAYBE
        if self._delta:
            if footprint.is_affected_by(self._delta):
                return Overlap.YES
            return Overlap.MAYBE if footprint.reads_untracked_state else Overlap.NO

        overlaps = {_overlap_of_step(step, footprint) for step in self._steps_by_any_name}
        if Overlap.YES in overlaps:
            return Overlap.YES
        if not (self._steps and all(map(_is_explicit, self._steps))):
            # The longer time is only ever grounds to refuse, and never to blame.
            since = self._began if has_passed else self._earliest
            is_read = any(_reads(footprint, change) for when, change in self._recent if when >= since)
            return Overlap.YES if is_read else Overlap.MAYBE
        reads_running_state = footprint.running or bool(footprint.units)
        if Overlap.MAYBE in overlaps or (reads_running_state and not self._only_touches_files):
            return Overlap.MAYBE
        return Overlap.NO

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
        names = listing.aliases(self._connection, sorted(path for path in paths if path.startswith("/")))
        steps = list(self._steps)
        for step in self._steps:
            steps += [structs.replace(step, subject=name) for name in names.get(step.subject or "", ())]
        return steps


def _is_explicit(step: Change) -> bool:
    """Return whether the script's text tells all the files that the step changes."""
    if step.action in _ON_FILES:
        return (step.subject or "").startswith("/")
    return step.action in (Action.UNIT, Action.SYSCTL) and step.subject is not None


def _overlap_of_step(step: Change, footprint: Footprint) -> Overlap:
    name = step.subject
    if name is None:
        return Overlap.NO
    match step.action:
        case Action.PACKAGE:
            is_read = footprint.overlaps(Changed(packages=frozenset([name])))
        case Action.UNIT:
            is_read = footprint.overlaps(Changed(units=frozenset([name, f"{name}.service"])))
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
            return Overlap.YES if footprint.is_affected_by(delta) else Overlap.MAYBE
        case _:
            is_read = footprint.reads(name)
    return Overlap.YES if is_read else Overlap.NO


def _reads(footprint: Footprint, change: listing.RecentChange) -> bool:
    if change.is_folder and not change.lost_entry:
        return Files(footprint.other_files).covers(change.path)
    return footprint.reads(change.path)


# How the rules stood before the fix.


def earlier_results(
    settings: Config, target: str, rule: str, mark: Mark | None, *, is_fresh: bool, fix_began: float
) -> EarlierResults:
    """Return the latest result of each rule. `fix_began` is the earliest time at which it may have begun."""
    marked = {key_of(id_): result for id_, result in mark.results.items()} if mark else {}
    dated = [(mark.time, marked)] if mark else []
    try:
        with Database(settings.db, settings.history.timeout) as database, database.read() as history:
            scans = _stored_scans(history, target, rule, fix_began, with_imported=not is_fresh)
            dated += [*scans, *_stored_attempts(history.attempts(target), fix_began)]
    except HarnessError as error:
        logger.warning("the history cannot tell how the other rules stood: %s", error)
    recorded: ByKey = {}
    for _, results in sorted(dated, key=lambda pair: pair[0]):
        recorded |= results
    at_mark = {key: each for key, each in marked.items() if is_fresh and recorded[key] is each}
    return EarlierResults(at_mark, recorded)


def _stored_scans(
    history: History, target: str, rule: str, fix_began: float, *, with_imported: bool
) -> list[tuple[float, ByKey]]:
    """Return the target's scans, back to the last whole one that is from before the fix.

    An imported one is dated by another clock, and so cannot be put in order with a recent mark.
    """
    dated = []
    for summary in reversed(history.scans.summaries(target)):
        if summary.file and not with_imported:
            continue
        scanned_at = _seconds(summary.time)
        results = _results_in(history.scans.load(summary))
        own = results.get(key_of(rule))
        # A scan that was made after the fix would excuse all that the fix broke.
        is_earlier = scanned_at < fix_began or (own is not None and own.result.failing)
        if not is_earlier:
            results = {key: each for key, each in results.items() if each.result.passing}
        dated.append((scanned_at, results))
        if is_earlier and not summary.is_partial:
            break
    return dated[::-1]


def _results_in(scan: ScanRecord) -> ByKey:
    results = {}
    for id_, rule in scan.rules.items():
        result = Result.PASS if rule.after_boot is AfterBoot.RIGHT_ON_DISK else rule.result
        if not rule.override:  # That is a person's word, and tells nothing of the host.
            results[key_of(id_)] = EarlierResult(result, rule.values)
    return results


def _stored_attempts(attempts: Sequence[Attempt], fix_began: float) -> Iterator[tuple[float, ByKey]]:
    for attempt in attempts:
        key, judged_at = key_of(attempt.rule), _seconds(attempt.time)
        values = attempt.scan.profile_values or {}
        if attempt.withdrawn:
            yield _seconds(attempt.withdrawn.time), {key: EarlierResult(Result.FAIL, values)}
        elif attempt.accepted:
            yield judged_at, {key: EarlierResult(Result.PASS, values)}
        elif attempt.mode.extends_streak and judged_at < fix_began:
            yield judged_at, {key: EarlierResult(Result.FAIL, values)}


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def _comparable(earlier: Mapping[str, EarlierResult], results: Results, rule: RuleResult) -> Result | None:
    """Return the rule's earlier result, unless the profile then asked for other values."""
    found = earlier.get(key_of(rule.rule))
    if found is None:
        return None
    values = EarlierResult.of(rule.result, results.profile_values(rule)).values
    if any(values.get(id_, value) != value for id_, value in found.values.items()):
        return None
    return found.result
