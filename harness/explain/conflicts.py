"""Word why two rules cannot both pass."""

from harness.core.names import short_name
from harness.explain.masking import masked_line
from harness.explain.words import MEDIUM, quote, visible
from harness.oval.conflicts import Disputed
from harness.oval.requirements import LineValue, Present


def conflict_in_words(rule: str, other: str, disputed: Disputed | None = None) -> str:
    """`disputed` is what `rule` needs, while `other` passes."""
    cause = ""
    if isinstance(disputed, LineValue):
        line = masked_line(disputed.line)
        cause = (
            f"the second needs {quote(line.text, MEDIUM)} in {visible(line.path)}, which the first rejects"
        )
    elif disputed:
        first, second = ("needs", "forbids") if isinstance(disputed, Present) else ("forbids", "needs")
        package = visible(disputed.resource.name or "")
        cause = f"the first {first} the package {package}, which the second {second}"
    return _sentence(rule, other, cause)


def displacement_in_words(rule: str, other: str, installed: str, removed: str) -> str:
    cause = (
        f"to install {visible(installed)} for the first removes {visible(removed)}, which the second needs"
    )
    return _sentence(rule, other, cause)


def barring_in_words(rule: str, other: str, package: str) -> str:
    return _sentence(
        rule, other, f"the first needs the package {visible(package)}, with which the second fails"
    )


def _sentence(rule: str, other: str, cause: str) -> str:
    text = f"{short_name(rule)} and {short_name(other)} cannot both pass"
    return f"{text}{cause and f': {cause}'}. Decide which of them to waive."
