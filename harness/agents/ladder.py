"""The workers in their configured order: each takes over when the one before has nothing more."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.agents import workers
from harness.agents.settings import ReuseSettings, ScriptsSettings, VendorSettings, WorkerSettings
from harness.agents.workers import Worker
from harness.core.brief import Proposal, Situation
from harness.core.text import counted
from harness.store.database import Database
from harness.target.host import Host


class Offer(Struct, frozen=True):
    worker: str
    proposal: Proposal


class Ladder:
    def __init__(self, settings: Sequence[WorkerSettings], database: Database, host: Host) -> None:
        self._rungs = [(rung, _open(rung, database, host)) for rung in settings]

    @property
    def adaptive(self) -> list[str]:
        """The workers that could follow a plan."""
        return [rung.label for rung, worker in self._rungs if worker.adapts]

    def offer(self, situation: Situation, *, ready_only: bool = False) -> Offer | None:
        """The next fix. `ready_only` asks no worker that would have to write one."""
        passed_over = []
        for index, (rung, worker) in enumerate(self._rungs):
            used = sum(attempt.worker == rung.label for attempt in situation.this_run)
            if rung.attempts is not None and used >= rung.attempts:
                passed_over.append(f"{rung.label} has had its {counted(used, 'attempt')}")
            elif (ready_only and worker.adapts) or (proposal := worker.propose(situation)) is None:
                passed_over.append(f"{rung.label} has no {'further ' if used else ''}fix")
            else:
                authorship = replace(
                    proposal.authorship,
                    why="; ".join(passed_over) or "it is first on the ladder",
                    step=situation.step,
                    budget=situation.budget,
                    worker_budget=rung.attempts,
                    fallback=next((later.label for later, _ in self._rungs[index + 1 :]), None),
                    had_explanation=bool(situation.explanation and situation.explanation.findings),
                )
                return Offer(rung.label, replace(proposal, authorship=authorship))
        return None


def _open(settings: WorkerSettings, database: Database, host: Host) -> Worker:
    match settings:
        case ReuseSettings():
            return workers.Reuse(database)
        case VendorSettings():
            return workers.Vendor()
        case ScriptsSettings():
            return workers.Scripts(settings.folder)
