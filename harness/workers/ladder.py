"""The workers in their configured order: each takes over when the one before has nothing more."""

import logging
from collections.abc import Callable, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from harness.config.workers import (
    ChatSettings,
    CommandWorkerSettings,
    DeriveSettings,
    ReuseSettings,
    ScriptsSettings,
    VendorSettings,
    WorkerSettings,
)
from harness.core.attempt import Attempt
from harness.core.brief import Decline, Proposal, Situation
from harness.core.explanation import names_a_cause
from harness.core.text import counted
from harness.core.verdict import Mode
from harness.store.database import Database
from harness.target.host import Host
from harness.workers.chat import ChatWorker
from harness.workers.command import CommandWorker
from harness.workers.derive import DeriveWorker
from harness.workers.ready import ReuseWorker, ScriptsWorker, VendorWorker
from harness.workers.tools import Tools
from harness.workers.worker import Worker

logger = logging.getLogger(__name__)

_MAX_REFUSALS_IN_A_ROW = 3


class Offer(Struct, frozen=True):
    """The proposal that the ladder has picked, with the name of the worker that made it."""

    worker: str
    proposal: Proposal


class _ConfiguredWorker(Struct, frozen=True):
    """A worker with its name and its share of a rule's attempts."""

    name: str
    share: int | None
    worker: Worker

    def own_attempts(self, situation: Situation) -> list[Attempt]:
        return [attempt for attempt in situation.this_run if attempt.worker == self.name]

    def why_exhausted(self, situation: Situation) -> str | None:
        """Why it gets no further turn at this rule. None if it does."""
        attempts = self.own_attempts(situation)
        if self.share is not None and len(attempts) >= self.share:
            return f"{self.name} has had its {counted(len(attempts), 'attempt')}"
        # Ready scripts run out by themselves, but an adaptive worker could repeat itself for ever.
        refusals = sum(attempt.mode is Mode.REFUSED for attempt in attempts[-_MAX_REFUSALS_IN_A_ROW:])
        if self.worker.adapts and refusals == _MAX_REFUSALS_IN_A_ROW:
            return f"{self.name} was refused {refusals} times in a row"
        return None

    def why_no_proposal(self, situation: Situation) -> str:
        if self.own_attempts(situation):
            return f"{self.name} has no further fix"
        return f"{self.name} has no fix"

    def propose(self, situation: Situation) -> Proposal | Decline | None:
        """The worker learns of the attempts that are left to it, which may be fewer than the rule's."""
        own_step = len(self.own_attempts(situation)) + 1
        return self.worker.propose(replace(situation, own_step=own_step, own_budget=self.share))


class Ladder:
    def __init__(self, settings: Sequence[WorkerSettings], database: Database, host: Host) -> None:
        self._workers = []
        for section in settings:
            worker = _make_worker(section, database, host)
            self._workers.append(_ConfiguredWorker(section.label, section.attempts, worker))

    @property
    def adaptive(self) -> list[str]:
        """The names of the workers that could follow a plan."""
        return [configured.name for configured in self._workers if configured.worker.adapts]

    def offer_before_any_model(self, situation: Situation) -> Offer | None:
        """The next fix, unless it is the turn of a worker that would have to write one."""
        ready = [each.name for each in takewhile(lambda each: not each.worker.adapts, self._workers)]
        offer = self.offer(situation, ready_only=True)
        if offer and offer.worker in ready and not situation.plan:
            return offer
        return None

    def offer(
        self,
        situation: Situation,
        *,
        ready_only: bool = False,
        declined: Callable[[str, Decline], None] | None = None,
    ) -> Offer | None:
        """The next fix. `ready_only` asks no worker that would have to write one.

        `declined` is told the name and the reason of each worker that says why it has none.
        """
        waiting = list(self._workers)
        reasons = []
        if situation.plan and self.adaptive:
            # A ready script cannot follow a plan, so the adaptive workers go first, in their own order.
            waiting.sort(key=lambda configured: not configured.worker.adapts)
            reasons.append("the architect has a plan")

        while waiting:
            candidate = waiting.pop(0)
            if reason := candidate.why_exhausted(situation):
                reasons.append(reason)
                continue
            proposal = None
            if not (ready_only and candidate.worker.adapts):
                logger.debug("asking %s for a fix of %s", candidate.name, situation.rule)
                proposal = candidate.propose(situation)
            if declined and isinstance(proposal, Decline):
                declined(candidate.name, proposal)
            if not isinstance(proposal, Proposal):
                reasons.append(candidate.why_no_proposal(situation))
                continue

            authorship = replace(
                proposal.authorship,
                why="; ".join(reasons) or "it is first on the ladder",
                step=situation.step,
                budget=situation.budget,
                worker_budget=candidate.share,
                fallback=waiting[0].name if waiting else None,
                had_explanation=names_a_cause(situation.explanation),
            )
            return Offer(candidate.name, replace(proposal, authorship=authorship))
        logger.debug("no worker has a fix of %s: %s", situation.rule, "; ".join(reasons))
        return None


def _make_worker(settings: WorkerSettings, database: Database, host: Host) -> Worker:
    match settings:
        case ReuseSettings():
            return ReuseWorker(database)
        case VendorSettings():
            return VendorWorker()
        case DeriveSettings():
            return DeriveWorker()
        case ScriptsSettings():
            return ScriptsWorker(settings.folder)
        case CommandWorkerSettings():
            return CommandWorker(settings, Tools(host))
        case ChatSettings():
            return ChatWorker(settings, Tools(host), database)
