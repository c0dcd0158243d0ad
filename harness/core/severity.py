"""XCCDF's severities, in order."""

LEVELS = ("info", "low", "medium", "high")


def rank(severity: str) -> int:
    """Higher is worse. A rule with no severity counts as medium, as it does in a checklist."""
    if severity not in LEVELS:
        return LEVELS.index("medium")
    return LEVELS.index(severity)
