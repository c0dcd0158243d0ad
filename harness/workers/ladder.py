"""The ladder: the workers in their configured order. Each takes over when the one before has no more."""

import logging
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Protocol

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
from harness.core.brief import Decline, FixRequest, Proposal
from harness.core.explanation import names_a_cause
from harness.core.text import pluralize
from harness.core.verdict import Mode
from harness.store.database import Database
from harness.target.host import Host
from harness.workers.adaptive import ChatWorker, CommandWorker
from harness.workers.ready import DeriveWorker, ReuseWorker, ScriptsWorker, VendorWorker
from harness.workers.tools import Tools

logger = logging.getLogger(__name__)

_MAX_REFUSALS_IN_A_ROW = 3


class Worker(Protocol):
    adapts: bool
    """Whether it writes a fix on request, and so can follow a plan. Asking such a worker has a cost."""

    def propose(self, request: FixRequest) -> Proposal | Decline | None:
        """Return the next script, or why there is none, or None.

        A HarnessError pauses the rule, and does not cost an attempt.
        """


class Offer(Struct, frozen=True):
    """The proposal that the ladder has picked, with the name of the worker that made it."""

    worker: str
    proposal: Proposal


class _Rung(Struct, frozen=True):
    """A worker on the ladder, with its name and its limit of attempts at one rule."""

    name: str
    max_attempts: int | None
    worker: Worker

    def own_attempts(self, request: FixRequest) -> list[Attempt]:
        return [attempt for attempt in request.this_run if attempt.worker == self.name]

    def why_exhausted(self, request: FixRequest) -> str | None:
        """Return why the worker gets no further turn at this rule, or None if it gets one."""
        attempts = self.own_attempts(request)
        if self.max_attempts is not None and len(attempts) >= self.max_attempts:
            return f"{self.name} has had its {pluralize(len(attempts), 'attempt')}"
        # Ready scripts run out by themselves, but an adaptive worker could repeat itself for ever.
        refusals = sum(attempt.mode is Mode.REFUSED for attempt in attempts[-_MAX_REFUSALS_IN_A_ROW:])
        if self.worker.adapts and refusals == _MAX_REFUSALS_IN_A_ROW:
            return f"{self.name} was refused {refusals} times in a row"
        return None

    def why_no_proposal(self, request: FixRequest) -> str:
        if self.own_attempts(request):
            return f"{self.name} has no further fix"
        return f"{self.name} has no fix"

    def propose(self, request: FixRequest) -> Proposal | Decline | None:
        """Ask the worker. It is told of its own attempts left, which may be fewer than the rule's."""
        own_step = len(self.own_attempts(request)) + 1
        return self.worker.propose(replace(request, own_step=own_step, own_budget=self.max_attempts))


class Ladder:
    """Picks the worker for each attempt, and records in the authorship why it was that one."""

    def __init__(self, settings: Sequence[WorkerSettings], database: Database, host: Host) -> None:
        self._rungs = []
        for section in settings:
            worker = _make_worker(section, database, host)
            self._rungs.append(_Rung(section.label, section.attempts, worker))

    @property
    def adaptive_workers(self) -> list[str]:
        """The names of the workers that could follow a plan."""
        return [rung.name for rung in self._rungs if rung.worker.adapts]

    def offer_if_ready(self, request: FixRequest) -> Offer | None:
        """Return the next fix, unless it is the turn of an adaptive worker."""
        ready = [rung.name for rung in takewhile(lambda rung: not rung.worker.adapts, self._rungs)]
        offer = self.offer(request, ready_only=True)
        if offer and offer.worker in ready and not request.plan:
            return offer
        return None

    def offer(
        self,
        request: FixRequest,
        *,
        ready_only: bool = False,
        declined: Callable[[str, Decline], None] | None = None,
    ) -> Offer | None:
        """Return the fix of the first worker that has one. `ready_only` skips the adaptive workers.

        `declined` is called with the name and the reason of each worker that says why it has none.
        """
        waiting = list(self._rungs)
        reasons = []
        if request.vendor_doubt and _put_vendor_after_derive(waiting):
            reasons.append(request.vendor_doubt)
        if request.plan and self.adaptive_workers:
            # A ready script cannot follow a plan, so the adaptive workers go first, in their own order.
            waiting.sort(key=lambda rung: not rung.worker.adapts)
            reasons.append("the architect has a plan")

        while waiting:
            rung = waiting.pop(0)
            if reason := rung.why_exhausted(request):
                reasons.append(reason)
                continue
            proposal = None
            if not (ready_only and rung.worker.adapts):
                logger.debug("asking %s for a fix of %s", rung.name, request.rule)
                proposal = rung.propose(request)
            if declined and isinstance(proposal, Decline):
                declined(rung.name, proposal)
            if not isinstance(proposal, Proposal):
                reasons.append(rung.why_no_proposal(request))
                continue

            authorship = replace(
                proposal.authorship,
                why="; ".join(reasons) or "it is first on the ladder",
                step=request.step,
                budget=request.budget,
                worker_budget=rung.max_attempts,
                fallback=waiting[0].name if waiting else None,
                had_explanation=names_a_cause(request.explanation),
                for_answer=request.is_answered,
            )
            return Offer(rung.name, replace(proposal, authorship=authorship))
        logger.debug("no worker has a fix of %s: %s", request.rule, "; ".join(reasons))
        return None


def _put_vendor_after_derive(rungs: list[_Rung]) -> bool:
    """Return whether that has changed the order."""
    places = {type(rung.worker): place for place, rung in enumerate(rungs)}
    vendor, derive = places.get(VendorWorker), places.get(DeriveWorker)
    if vendor is None or derive is None or derive < vendor:
        return False
    rungs.insert(derive, rungs.pop(vendor))
    return True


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
