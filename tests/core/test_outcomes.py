import pytest

from harness.core import outcomes
from harness.core.events import Outcome, RuleEnded
from harness.core.evidence import Result


@pytest.mark.parametrize(
    ("before", "ended", "now", "expected"),
    [
        ("fail", "fixed", "pass", "fixed"),
        ("fail", "fixed", "notapplicable", "fixed"),
        ("fail", "fixed", "fail", "unfixed"),
        ("fail", "fixed", "unknown", "unfixed"),
        ("fail", "cured", None, "cured"),
        ("fail", "cured", "notapplicable", "cured"),
        ("fail", "cured", "error", "unfixed"),
        ("fail", "cured", "notchecked", "unfixed"),
        ("fail", "escalated", "fail", "escalated"),
        ("fail", "escalated", "pass", "cured"),
        ("fail", "withdrawn", "notapplicable", "cured"),
        ("notapplicable", "held", "pass", "cured"),
        ("error", None, "pass", "cured"),
        ("fail", None, "notapplicable", "cured"),
        ("fail", None, "fail", None),
        ("pass", None, "pass", None),
        ("pass", None, "fail", None),
        ("notapplicable", None, "pass", None),
    ],
)
def test_the_scanner_has_the_last_word(before, ended, now, expected):
    turn = ended and RuleEnded("rule", Outcome(ended))
    ending = outcomes.in_run("rule", Result(before), now and Result(now), turn)
    assert (ending and ending.outcome) == expected
