"""Where a run's time goes."""

import time
from collections import defaultdict

from harness.core.events import Phase, RunStage, Timed


class Stopwatch:
    """A phase lasts until the next begins."""

    def __init__(self) -> None:
        self._seconds = defaultdict[Phase, float](float)
        self._phase: Phase | None = None
        self._since = time.monotonic()

    def begin(self, phase: Phase | None) -> None:
        now = time.monotonic()
        if self._phase:
            self._seconds[self._phase] += now - self._since
        self._phase, self._since = phase, now

    def lap(self, stage: RunStage) -> Timed:
        """The time since the lap before."""
        self.begin(self._phase)
        seconds = {phase: round(spent, 3) for phase, spent in self._seconds.items()}
        self._seconds.clear()
        return Timed(stage, seconds)
