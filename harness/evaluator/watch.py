"""What is noted of a host before a fix, to compare it with afterwards: in a run, or by `harness mark`."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from harness import shell
from harness.config.target import TargetSettings
from harness.core.delta import Delta
from harness.core.evidence import Result
from harness.core.regressions import EarlierResult
from harness.core.survey import Survey
from harness.errors import HarnessError
from harness.evaluator.evidence import Evidence
from harness.oval.footprint import FILE_ACTIONS
from harness.scap.results import Results
from harness.target import inventory
from harness.target.host import Host
from harness.target.probes import LoadErrors

logger = logging.getLogger(__name__)

MARK_LIFETIME = 3600
"""Seconds. Whatever else has changed since a mark would be taken for the fix's doing."""


@dataclass(frozen=True)
class Watch:
    """The "before" side of the checks that follow a fix."""

    changed: Callable[[], Delta | None]
    """Returns what has changed since before the fix, or None if that is not known."""
    load_errors: LoadErrors | None
    """Those from before the fix. With None, any load error of a program that it touched counts."""
    likely_paths: Callable[[], Sequence[str] | None] = lambda: None
    """The files that the fix may have touched, where `changed` does not tell. None stands for all."""
    survey: Survey | None = None
    """What worked, and how strict the settings were. With None, no loss can be told."""
    scans: Mapping[str, Results] = field(default_factory=dict)
    """For each rule, the latest scan that has it."""
    in_force: Mapping[str, str] = field(default_factory=dict)
    """The passing rules whose settings were in force, each with its program."""
    rules: Sequence[str] = ()
    """The ids of the rules that the change is for."""
    has_consent: bool = False
    """Whether the site allows the rule's fix to take things away."""
    may_reload: bool = False
    """Whether the change will be reverted without a login, so that sshd may be made to take it up."""
    is_tried_again: Callable[[Evidence], bool] = lambda _: False
    """Tells from the scan that the change will be reverted and made in another way, so needs no survey."""


def is_fresh(mark: inventory.Mark | None, seconds_ago: float) -> bool:
    """Return whether the mark shows the host as it was before a fix that began so long ago."""
    return mark is not None and time.time() - seconds_ago - mark.time <= MARK_LIFETIME


def for_external_fix(
    host: Host, mark: inventory.Mark | None, script: str | None, seconds_ago: float
) -> Watch:
    """Return the watch for a fix that somebody else ran, from a fresh mark or else from its script."""
    if mark and is_fresh(mark, seconds_ago):
        return Watch(lambda: host.changed_since(mark.inventory), mark.load_errors, survey=mark.survey)

    def likely_paths() -> Sequence[str]:
        """Return the files written lately, narrowed to those that the script names if it names any."""
        steps = shell.changes_of(script or "")
        named = {step.subject for step in steps if step.action in FILE_ACTIONS}
        if named and len(named) == len({step.subject for step in steps}) and None not in named:
            recent = host.recently_changed(seconds_ago, modes_too=True)
            return [path for path in recent if any(fnmatchcase(path, glob or "") for glob in named)]
        # Not by change time, which in an image that was just copied is new for every file.
        return host.recently_changed(seconds_ago, modes_too=False)

    return Watch(lambda: None, None, likely_paths)


def mark(host: Host, settings: TargetSettings, scan: Results | None) -> inventory.Mark:
    """Note how the host stands. `scan` is one that was just made."""
    results = {}
    if scan:
        for id_, result in scan.by_rule.items():
            if result is not Result.NOT_SELECTED:
                results[id_] = EarlierResult.of(result, scan.profile_values(scan.rules[id_]))
    with host.unchanged():
        made = inventory.Mark(
            time.time(), host.take_inventory(), host.load_errors(None), results, host.survey(None)
        )
    inventory.save_mark(settings, made)
    return made


def mark_for_next_fix(host: Host, settings: TargetSettings, scan: Results | None) -> None:
    try:
        mark(host, settings, scan)
    except HarnessError as error:
        inventory.delete_mark(settings)
        logger.warning("what the next fix changes will not be known: %s", error)
