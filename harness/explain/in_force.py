"""Word a pass whose setting is not in force, as what a worker has still to mend."""

from harness.core.effective import Effective
from harness.core.explanation import Cause, Explanation, Finding


def not_in_force(effective: Effective | None) -> Explanation | None:
    if effective is None or effective.doubt is None:
        return None
    text = f"The scanner is satisfied, but {effective.in_words}."
    if effective.source:
        text += f"\n  {effective.source} wins. Change that, and keep what the scanner reads."
    finding = Finding(
        Cause.NOT_IN_FORCE,
        place=effective.source or effective.program or "",
        wanted=effective.wanted or f"{effective.setting} in force",
        found=effective.value or "not set",
        name=effective.setting,
        path=effective.source,
    )
    return Explanation(text, (finding,))
