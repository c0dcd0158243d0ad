"""The time of each phase, for the terminal and the page."""

from collections.abc import Sequence

from harness.queries.phases import PhaseTime
from harness.report.figures import duration
from harness.report.tables import Table


def table_of(times: Sequence[PhaseTime]) -> Table:
    total = sum(time.seconds for time in times) or 1
    rows = []
    for time in times:
        per_attempt = "" if time.per_attempt is None else f"{time.per_attempt:.1f} s"
        rows.append(
            (time.stage, time.phase, duration(time.seconds), f"{time.seconds / total:.0%}", per_attempt)
        )
    return Table(("Stage", "Phase", "Time", "Share", "Per attempt"), rows)
