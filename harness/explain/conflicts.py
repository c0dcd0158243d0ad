"""Word why two rules cannot both pass."""

from harness.core.names import short_name
from harness.explain.words import MEDIUM, masked_line, quote, sanitize
from harness.oval.conflicts import Disputed
from harness.oval.requirements import AttributeValue, LineValue, Present


def conflict_in_words(rule: str, other: str, disputed: Disputed | None = None) -> str:
    """Say that two rules conflict. `disputed` is what `rule` needs, and `other` forbids."""
    cause = ""
    if isinstance(disputed, LineValue):
        line = masked_line(disputed.line)
        cause = (
            f"the second needs {quote(line.text, MEDIUM)} in {sanitize(line.path)}, which the first rejects"
        )
    elif isinstance(disputed, AttributeValue):
        unit, state = sanitize(disputed.resource.name or ""), sanitize(disputed.value or "")
        cause = f"the first needs {unit} to be {state}, which the second rejects"
    elif disputed:
        first, second = ("needs", "forbids") if isinstance(disputed, Present) else ("forbids", "needs")
        package = sanitize(disputed.resource.name or "")
        cause = f"the first {first} the package {package}, which the second {second}"
    return _sentence(rule, other, cause)


def package_clash_in_words(rule: str, other: str, installed: str, removed: str) -> str:
    """Say that the two rules need packages that cannot be installed together."""
    cause = (
        f"to install {sanitize(installed)} for the first removes {sanitize(removed)}, which the second needs"
    )
    return _sentence(rule, other, cause)


def blocked_package_in_words(rule: str, other: str, package: str) -> str:
    """Say that `rule` needs a package that is already known to make `other` fail."""
    return _sentence(
        rule, other, f"the first needs the package {sanitize(package)}, with which the second fails"
    )


def _sentence(rule: str, other: str, cause: str) -> str:
    text = f"{short_name(rule)} and {short_name(other)} cannot both pass"
    if cause:
        text += f": {cause}"
    return f"{text}. Decide which of them to waive."
