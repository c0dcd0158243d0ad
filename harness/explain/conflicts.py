"""Word why two rules cannot both pass."""

from harness.core.names import short_name
from harness.explain.masking import masked_line
from harness.explain.words import MEDIUM, quote, visible
from harness.oval.conflicts import Disputed
from harness.oval.requirements import LineValue, Present


def conflict_in_words(rule: str, other: str, disputed: Disputed | None = None) -> str:
    """`disputed` is what `rule` needs, while `other` passes."""
    text = f"{short_name(rule)} and {short_name(other)} cannot both pass"
    if isinstance(disputed, LineValue):
        line = masked_line(disputed.line)
        text += (
            f": the second needs {quote(line.text, MEDIUM)} in {visible(line.path)}, which the first rejects"
        )
    elif disputed:
        first, second = ("needs", "forbids") if isinstance(disputed, Present) else ("forbids", "needs")
        package = visible(disputed.resource.name or "")
        text += f": the first {first} the package {package}, which the second {second}"
    return f"{text}. Decide which of them to waive."
