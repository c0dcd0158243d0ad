"""`advise` for a person."""

from harness.core.intervention import Intervention
from harness.core.text import one_line


def after_type(advice: Intervention) -> str:
    """All that follows the type of the advice, which the command prints first and in colour."""
    intensity = advice.intensity
    return (
        f" on {one_line(advice.target)}\n"
        f"  do:      {advice.action}\n"
        f"  because: {one_line(advice.rationale)}\n"
        f"  weight:  tier {intensity.tier}, {intensity.risk} risk, takes {intensity.speed}, "
        f"{intensity.reversibility} to undo"
    )
