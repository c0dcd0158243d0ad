"""Which scans an assessor is given, and pruning the files of the others.

Only files are pruned. A scan's results and explanations are stored apart from its file, and stay.
"""

from collections.abc import Collection
from datetime import datetime, timedelta

from msgspec import Struct

from harness.core.scans import ScanSummary
from harness.reports import lookup, scans
from harness.reports.state import state_of_target
from harness.store.database import Database
from harness.store.history import History


class StoredFile(Struct, frozen=True):
    """A results file in the history. One file may hold the scans of several targets."""

    digest: str
    size: int
    scans: list[ScanSummary]


class PrunePlan(Struct, frozen=True):
    """The files that are old enough to be pruned."""

    unneeded: list[StoredFile]
    needed: list[StoredFile]


def evidence_scans(history: History, target: str) -> list[ScanSummary]:
    """Return the scans that show how a target came to stand as it does, oldest first.

    They are its first and its latest, those of its first run, its latest run and each run that kept a fix,
    and any from which a rule has its present result. `undo`, the gate and a resumed run read no other file.
    """
    summaries = scans.summaries_of(history, target)
    whole = [scan for scan in summaries if not scan.is_partial]
    state = state_of_target(history, target, lookup.attempts_by_rule(history, target))
    ends = [*summaries[:1], *whole[:1], *whole[-1:], *summaries[-1:]]
    sources = [state.whole_scan, *(rule.scan for rule in state.rules)]
    digests = {scan.digest for scan in [*ends, *sources] if scan}
    ids = history.runs.ids(target)
    runs = {*ids[:1], *ids[-1:], *lookup.runs_with_fixes(history, target)}
    return [scan for scan in summaries if scan.digest in digests or scan.run in runs]


def plan_pruning(history: History, now: str, age: timedelta) -> PrunePlan:
    """Sort the files whose scans are all older than `age` by whether some target needs them."""
    by_digest: dict[str, list[ScanSummary]] = {}
    needed = set()
    for target in history.scans.targets():
        needed |= {scan.digest for scan in evidence_scans(history, target)}
        for scan in history.scans.summaries(target):
            by_digest.setdefault(scan.digest, []).append(scan)

    sizes = history.scans.file_sizes()
    old = [
        StoredFile(digest, sizes[digest], in_file)
        for digest, in_file in by_digest.items()
        if digest in sizes and all(_age_of(scan, now) > age for scan in in_file)
    ]
    return PrunePlan(
        unneeded=[file for file in old if file.digest not in needed],
        needed=[file for file in old if file.digest in needed],
    )


def prune_files(database: Database, files: Collection[StoredFile]) -> list[StoredFile]:
    """Drop files, each in a transaction of its own so that no run waits long. Return those dropped."""
    dropped = []
    for file in files:
        with database.write() as history:
            # It may have been imported for another target since the plan was made.
            if len(history.scans.with_digest(file.digest)) == len(file.scans):
                history.scans.prune_file(file.digest)
                dropped.append(file)
    return dropped


def _age_of(scan: ScanSummary, now: str) -> timedelta:
    return datetime.fromisoformat(now) - datetime.fromisoformat(scan.time)
