"""Tell a setting that is wrong from one that is right on disk and not yet loaded."""

from collections.abc import Sequence

from msgspec.structs import replace

from harness.core.explanation import Cause, Finding, Subject
from harness.core.fix import Change
from harness.explain.near_misses import WRITES
from harness.explain.places import path_of
from harness.explain.remark import Remark
from harness.explain.wording import visible
from harness.scap.oval import Outcome, Test

_CURES = {
    Subject.SYSCTL: "run `sysctl --system`",
    Subject.MOUNT: "mount or remount it",
    Subject.UNIT: "start or stop the unit",
}
_MOST_ITEMS = 200


def with_lag(remarks: list[Remark], tests: Sequence[Test], changes: Sequence[Change]) -> list[Remark]:
    """Mark the remarks of one way as `not_loaded`, if all that they object to is the running state."""
    if not all(_is_running_state(remark.finding) for remark in remarks):
        return remarks
    return [_marked(remark, _on_disk(remark.finding, tests, changes)) for remark in remarks]


def _is_running_state(finding: Finding) -> bool:
    if finding.subject is Subject.UNIT:
        # A unit that failed was started, and would fail again.
        is_state = finding.cause is Cause.WRONG_VALUE and finding.attribute == "ActiveState"
        return is_state and "failed" not in finding.found
    if finding.subject is Subject.MOUNT:
        return finding.cause in (Cause.WRONG_VALUE, Cause.MISSING)
    return finding.subject is Subject.SYSCTL and finding.cause is Cause.WRONG_VALUE


def _marked(remark: Remark, where: str | None) -> Remark:
    if where is None:
        return remark
    note = f"It is set {where}, but not loaded: {_CURES[remark.finding.subject]}, or reboot."
    return replace(remark, finding=replace(remark.finding, cause=Cause.NOT_LOADED)).noting(note)


def _on_disk(finding: Finding, tests: Sequence[Test], changes: Sequence[Change]) -> str | None:
    """Where the scan, or else the fix, shows the setting to be stored."""
    name = finding.name
    if not name:
        return None
    passed = [item for test in tests if test.outcome is Outcome.TRUE for item in test.items[:_MOST_ITEMS]]
    if finding.subject is Subject.UNIT:
        stored = any(
            name in item.fields.get("dependency", ()) or item.get("value") == "masked" for item in passed
        )
        return "for the next boot" if stored else None
    lines = [(path_of(item), item.get("text")) for item in passed]
    if finding.subject is Subject.MOUNT:  # Many mount checks read no file, so only the fix can tell.
        lines += [(c.subject, line) for c in changes if c.action in WRITES and c.subject for line in c.lines]
        lines = [
            (path, line) for path, line in lines if path == "/etc/fstab" and (finding.value or "") in line
        ]
    for path, line in lines:
        if name in line.replace("=", " ").split() and not line.lstrip().startswith("#"):
            return f"in {visible(path)}"
    return None
