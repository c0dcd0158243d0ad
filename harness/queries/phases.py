"""The time that runs spent in each phase."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from harness.core import events
from harness.core.events import Logged, Phase, RunStage


class PhaseTime(Struct, frozen=True):
    stage: RunStage
    phase: Phase
    seconds: float
    per_attempt: float | None
    """Only in the stage of the rules."""


def phase_times(logs: Iterable[Iterable[Logged]]) -> list[PhaseTime]:
    """By stage, and then the longest first. Runs of a release that took no times count for nothing."""
    seconds = defaultdict[tuple[RunStage, Phase], float](float)
    attempts = 0
    for log in logs:
        judged = 0
        for logged in log:
            match logged.event:
                case events.Judged():
                    judged += 1
                case events.Timed(stage, by_phase):
                    attempts, judged = attempts + judged, 0
                    for phase, spent in by_phase.items():
                        seconds[stage, phase] += spent

    times = []
    for (stage, phase), spent in seconds.items():
        per_attempt = None
        if stage is RunStage.RULES and attempts:
            per_attempt = round(spent / attempts, 3)
        times.append(PhaseTime(stage, phase, round(spent, 3), per_attempt))
    return sorted(times, key=lambda time: (list(RunStage).index(time.stage), -time.seconds))
