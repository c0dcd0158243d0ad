"""How to learn what a fix changed, and whether the programs whose files it touched still load."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from harness.config.target import TargetSettings
from harness.core.delta import Delta
from harness.core.evidence import Result
from harness.core.regressions import EarlierResult
from harness.errors import HarnessError
from harness.fixes import shell
from harness.oval.footprint import FILE_ACTIONS
from harness.scap.results import Results
from harness.target.changes import marks
from harness.target.host import Host
from harness.target.probes import Complaints

logger = logging.getLogger(__name__)

MARK_LASTS = 3600
"""Seconds. Whatever else has changed since a mark would be taken for the fix's doing."""


@dataclass(frozen=True)
class Watch:
    changed: Callable[[], Delta | None]
    complaints: Complaints | None
    """From before the fix. None if nobody asked then, so that any complaint of a touched program counts."""
    suspects: Callable[[], Sequence[str] | None] = lambda: None
    """The files that the fix may have touched, where `changed` does not tell. None stands for all."""


def is_fresh(mark: marks.Mark | None, seconds_ago: float) -> bool:
    """Whether the mark shows the host as it was before a fix that began so long ago."""
    return mark is not None and time.time() - seconds_ago - mark.time <= MARK_LASTS


def of_another(host: Host, mark: marks.Mark | None, script: str | None, seconds_ago: float) -> Watch:
    """For a fix that somebody else has run."""
    if mark and is_fresh(mark, seconds_ago):
        return Watch(lambda: host.changed_since(mark.picture), mark.complaints)

    def suspects() -> Sequence[str]:
        """Those that were written lately, and of them the ones that the script names, if it names any."""
        steps = shell.changes_of(script or "")
        named = {step.subject for step in steps if step.action in FILE_ACTIONS}
        if named and len(named) == len({step.subject for step in steps}) and None not in named:
            recent = host.recently_changed(seconds_ago, modes_too=True)
            return [path for path in recent if any(fnmatchcase(path, glob or "") for glob in named)]
        # Not by change time, which in an image that was just copied is new for every file.
        return host.recently_changed(seconds_ago, modes_too=False)

    return Watch(lambda: None, None, suspects)


def mark(host: Host, settings: TargetSettings, scan: Results | None) -> marks.Mark:
    """Note how the host stands. `scan` is one that was just made."""
    results = {}
    if scan:
        for id_, result in scan.by_rule.items():
            if result is not Result.NOT_SELECTED:
                results[id_] = EarlierResult.of(result, scan.profile_values(scan.rules[id_]))
    made = marks.Mark(time.time(), host.picture(), host.complaints(None), results)
    marks.save(settings, made)
    return made


def mark_for_next_fix(host: Host, settings: TargetSettings, scan: Results | None) -> None:
    try:
        mark(host, settings, scan)
    except HarnessError as error:
        marks.forget(settings)
        logger.warning("what the next fix changes will not be known: %s", error)
