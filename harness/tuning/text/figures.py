"""Shares as text."""

from harness.report.figures import NOT_RECORDED
from harness.tuning.figures import Share


def portion(share: Share | None) -> str:
    return NOT_RECORDED if share is None else f"{share.rate:.0%} ({share.count:,}/{share.of:,})"
