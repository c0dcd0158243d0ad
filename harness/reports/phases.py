"""The time that runs spent in each phase, and its table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from harness.core import events
from harness.core.events import Logged, Phase, RunStage
from harness.reports.text import Table, duration


class PhaseTime(Struct, frozen=True):
    stage: RunStage
    phase: Phase
    seconds: float
    per_attempt: float | None
    """Seconds for each attempt. Only the stage that works on rules has this."""


def phase_times(logs: Iterable[Iterable[Logged]]) -> list[PhaseTime]:
    """Sum the times of these runs: by stage, and then the longest first. A run with no times is skipped."""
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


def table_of(times: Sequence[PhaseTime]) -> Table:
    total = sum(time.seconds for time in times) or 1
    rows = []
    for time in times:
        per_attempt = "" if time.per_attempt is None else f"{time.per_attempt:.1f} s"
        rows.append(
            (time.stage, time.phase, duration(time.seconds), f"{time.seconds / total:.0%}", per_attempt)
        )
    return Table(("Stage", "Phase", "Time", "Share", "Per attempt"), rows)
