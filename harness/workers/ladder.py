"""The workers in their configured order: each takes over when the one before has nothing more."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.config.workers import (
    ChatSettings,
    CommandWorkerSettings,
    ReuseSettings,
    ScriptsSettings,
    VendorSettings,
    WorkerSettings,
)
from harness.core.attempt import Attempt
from harness.core.brief import Proposal, Situation
from harness.core.explanation import names_a_cause
from harness.core.text import counted
from harness.core.verdict import Mode
from harness.store.database import Database
from harness.target.host import Host
from harness.workers import ready
from harness.workers.adaptive import Adaptive, Model, Program
from harness.workers.ready import Worker
from harness.workers.tools import Tools

_REFUSALS_IN_A_ROW = 3


class Offer(Struct, frozen=True):
    worker: str
    proposal: Proposal


class _Rung(Struct, frozen=True):
    settings: WorkerSettings
    worker: Worker

    def attempts(self, situation: Situation) -> list[Attempt]:
        return [attempt for attempt in situation.this_run if attempt.worker == self.settings.label]

    def spent(self, situation: Situation) -> str | None:
        """Why it gets no further turn at this rule."""
        own, share = self.attempts(situation), self.settings.attempts
        if share is not None and len(own) >= share:
            return f"has had its {counted(len(own), 'attempt')}"
        refused = sum(attempt.mode is Mode.REFUSED for attempt in own[-_REFUSALS_IN_A_ROW:])
        if self.worker.adapts and refused == _REFUSALS_IN_A_ROW:
            return f"was refused {refused} times in a row"
        return None

    def propose(self, situation: Situation) -> Proposal | None:
        """The worker is told of the attempts that are left to it, which may be fewer than the rule's."""
        own_step = len(self.attempts(situation)) + 1
        return self.worker.propose(replace(situation, own_step=own_step, own_budget=self.settings.attempts))


class Ladder:
    def __init__(self, settings: Sequence[WorkerSettings], database: Database, host: Host) -> None:
        self._rungs = [_Rung(rung, _open(rung, database, host)) for rung in settings]

    @property
    def adaptive(self) -> list[str]:
        """The workers that could follow a plan."""
        return [rung.settings.label for rung in self._rungs if rung.worker.adapts]

    def offer(self, situation: Situation, *, ready_only: bool = False) -> Offer | None:
        """The next fix. `ready_only` asks no worker that would have to write one."""
        rungs, reasons = self._rungs, []
        if situation.plan and self.adaptive:  # A ready script cannot follow a plan.
            rungs = sorted(rungs, key=lambda rung: not rung.worker.adapts)
            reasons.append("the architect has a plan")
        for index, rung in enumerate(rungs):
            label = rung.settings.label
            if spent := rung.spent(situation):
                reasons.append(f"{label} {spent}")
            elif (ready_only and rung.worker.adapts) or (proposal := rung.propose(situation)) is None:
                reasons.append(f"{label} has no {'further ' if rung.attempts(situation) else ''}fix")
            else:
                authorship = replace(
                    proposal.authorship,
                    why="; ".join(reasons) or "it is first on the ladder",
                    step=situation.step,
                    budget=situation.budget,
                    worker_budget=rung.settings.attempts,
                    fallback=next((later.settings.label for later in rungs[index + 1 :]), None),
                    had_explanation=names_a_cause(situation.explanation),
                )
                return Offer(label, replace(proposal, authorship=authorship))
        return None


def _open(settings: WorkerSettings, database: Database, host: Host) -> Worker:
    match settings:
        case ReuseSettings():
            return ready.Reuse(database)
        case VendorSettings():
            return ready.Vendor()
        case ScriptsSettings():
            return ready.Scripts(settings.folder)
        case CommandWorkerSettings():
            return Adaptive(settings, Program(settings), Tools(host))
        case ChatSettings():
            return Adaptive(settings, Model(settings, database), Tools(host))
