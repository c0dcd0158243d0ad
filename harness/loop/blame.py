"""One try of a script, and whether its failure can be chance. If it can, the script is tried again."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import structs

from harness import programs, shell
from harness.core import survey
from harness.core.attempt import Fix
from harness.core.evidence import Health
from harness.core.fix import Action
from harness.core.survey import Survey
from harness.evaluator.evidence import Evidence
from harness.loop.health import Failure, FailureKind, failure_of
from harness.programs.base import removes
from harness.target import probes
from harness.target.health import is_locked_out


@dataclass(frozen=True)
class Try:
    """One application of an attempt's script. Only the last is judged."""

    fix: Fix
    evidence: Evidence
    seconds: float
    lockout_predicted: bool = False
    is_harm_certain: bool = False
    second_survey: Survey = field(default_factory=dict)
    """What a program that lost an ability said when it was tried once more, before the revert."""

    @property
    def failure(self) -> Failure | None:
        """What may have gone wrong by chance. A result from the scanner needs no second try."""
        checks = self.evidence.checks
        if failure := failure_of(checks):
            # A loss has a control of its own, so the host need not be watched for it.
            is_foreseen = bool(self.evidence.losses) or (self.lockout_predicted and is_locked_out(checks))
            return structs.replace(failure, was_predicted=is_foreseen, is_certain=self.is_harm_certain)
        if self.evidence.scan_error:
            return Failure(FailureKind.NO_SCAN, self.evidence.scan_error.message)
        if self.fix.exit_code is None:
            return Failure(FailureKind.NO_EXIT_CODE)
        return None

    def is_loss_confirmed_by(self, control: Survey) -> bool:
        """Return whether something failed both times with the fix, and works in a survey without it."""
        lost_again = {loss.what for loss in survey.lost_abilities(control, self.second_survey)}
        return any(loss.what in lost_again for loss in self.evidence.losses if not loss.consented)


def program_to_try_again(evidence: Evidence) -> str | None:
    """Return a program that has lost an ability, and whose trials depend on files alone."""
    by_files = {program.name for program in programs.PROGRAMS if not program.has_running_state}
    lost_in = (loss.program for loss in evidence.losses if not (loss.is_loosening or loss.consented))
    return next((name for name in lost_in if name in by_files), None)


def is_harm_certain(script: str, evidence: Evidence, checked_units: Mapping[str, str]) -> bool:
    """Return whether a failed check is the very thing that the script did.

    `checked_units` has the unit of each of the user's checks, by the check's name.
    """
    if not evidence.health_failed:
        return False
    if _has_loosened(evidence):
        return True
    changes = shell.changes_of(script)
    started = [each.subject for each in changes if each.action is Action.UNIT and each.value == "start"]
    for check in Health.of(evidence.checks).failures:
        if check.name in map(probes.load_check_name, evidence.load_errors):
            return True
        if any(check == probes.restart_check(_names_of(unit)[1]) for unit in filter(None, started)):
            return True
        unit = checked_units.get(check.name)
        if unit and any(removes(change, _names_of(unit)) for change in changes):
            return True
    return False


def _has_loosened(evidence: Evidence) -> bool:
    """A file's mode may be another's doing. But a fix that breaks a rule too is reverted in any case."""
    loosened = [loss for loss in evidence.losses if loss.is_loosening and not loss.consented]
    return any(loss.program or evidence.breaks_rules for loss in loosened)


def _names_of(unit: str) -> tuple[str, str]:
    name = unit.removesuffix(".service")
    return name, f"{name}.service"
