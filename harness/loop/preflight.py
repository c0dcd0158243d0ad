"""What must hold, and be known, before the first fix."""

import contextlib
from collections.abc import Sequence

from harness.core import names, noise
from harness.core.events import Phase
from harness.errors import HarnessError, TargetBusy
from harness.loop.keeper import complaint_of
from harness.loop.night import Night
from harness.readers.journal import read_entries
from harness.scap.results import Results
from harness.target.files import TOKEN_PATH


def survey(night: Night, rules: Sequence[str]) -> Results:
    """Learn how the host stands before any fix: its rules, and the noise that its journal has anyway."""
    results = night.survey.scan_profile()
    if outside := [names.short_name(rule) for rule in rules if rule not in night.survey.results]:
        raise HarnessError(
            "rule_not_selected", f"the profile does not select {', '.join(outside)}; add a tailoring file"
        )
    with contextlib.suppress(HarnessError):
        entries = read_entries(night.host.journal_since(None) or b"")
        night.old_noise.extend(noise.candidates(entries, night.config.decision_policy))
    return results


def require_healthy(night: Night) -> None:
    night.log.working(Phase.CHECK)
    if complaint := complaint_of(night.keeper.health()):
        raise HarnessError(
            "target_unhealthy",
            f"{night.log.target} is not healthy before any fix ({complaint}); mend that first",
        )


def require_unclaimed(night: Night) -> None:
    if night.keeper.is_claimed_by_another():
        raise TargetBusy(
            f"{night.log.target} is in the middle of a run that this history does not have open. Let that "
            "run finish, or resume it with its own --db; if you have checked the host yourself, delete "
            f"{TOKEN_PATH} on it",
        )
