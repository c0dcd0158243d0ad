"""What the ladder needs of a worker."""

from typing import Protocol

from harness.core.brief import Decline, Proposal, Situation


class Worker(Protocol):
    adapts: bool
    """Whether it writes a fix for the situation, and so can follow a plan. Asking it has a cost."""

    def propose(self, situation: Situation) -> Proposal | Decline | None:
        """Its next script, or None if it has no more. A HarnessError pauses the rule at no cost to it."""
