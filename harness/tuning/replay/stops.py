"""What stopping at a scanner gap would have saved, and what it would have cost."""

from msgspec import Struct

from harness.core.attempt import Attempts
from harness.core.verdict import Verdict
from harness.tuning.figures import seconds_of
from harness.tuning.replay.caveats import CaveatCode


class GapStop(Struct, frozen=True, kw_only=True):
    """An episode that went on after its gap. The fields are the keys of an entry of `stops`."""

    target: str
    rule: str
    at_attempt: int
    attempts_saved: int
    seconds_saved: float | None
    late_success: int | None
    """The number of the accepted attempt that would never have been made."""


def stop_in(episode: Attempts) -> GapStop | None:
    """None if the episode has no gap, or ended there anyway."""
    from_gap = _from_gap_on(episode)
    saved = from_gap[1:]
    if not saved:
        return None
    at_gap = from_gap[0]
    return GapStop(
        target=at_gap.target,
        rule=at_gap.rule,
        at_attempt=at_gap.number,
        attempts_saved=len(saved),
        seconds_saved=seconds_of(saved),
        late_success=_first_success(saved),
    )


def caveats_of_stopping(recorded: Attempts, replayed: Attempts) -> list[CaveatCode]:
    """For one episode. A code stands once for each attempt that it holds for."""
    caveats = []
    for attempt in _from_gap_on(replayed)[1:]:
        if attempt.duration is None:
            caveats.append(CaveatCode.UNTIMED)
    if _was_cut_short(recorded, replayed):
        caveats.append(CaveatCode.CUT_SHORT)
    return caveats


def _was_cut_short(recorded: Attempts, replayed: Attempts) -> bool:
    """Whether an episode was given up after a gap that the replay puts off, with attempts to spare."""
    last = recorded[-1]
    if last.verdict is Verdict.ACCEPT:
        return False
    if any(attempt.verdict is Verdict.ACCEPT for attempt in replayed):
        return False
    # Its budget would have ended it there, gap or no gap.
    if last.authorship and last.authorship.step >= last.authorship.budget:
        return False
    return len(_from_gap_on(replayed)) < len(_from_gap_on(recorded))


def _from_gap_on(episode: Attempts) -> Attempts:
    """The attempt at which the loop would stop, and those after it."""
    for index, attempt in enumerate(episode):
        # A replay may accept in the middle of an episode, and the loop would have ended there.
        if attempt.verdict is Verdict.ACCEPT:
            break
        if attempt.scanner_gap_detected:
            return episode[index:]
    return []


def _first_success(attempts: Attempts) -> int | None:
    for attempt in attempts:
        if attempt.accepted:
            return attempt.number
    return None
