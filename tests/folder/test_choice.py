"""`run --rule` and `run --severity`."""

import pytest

from tests import nights
from tests.nights import full, switch


@pytest.fixture(autouse=True)
def image(root):
    nights.content(
        switch("ssh_low", severity="low", cis="5.1.1"),
        switch("plain", cis="5.1.1"),
        switch("ssh_high", severity="high"),
        switch("final", severity="high"),
    )
    nights.configure(nights.folder_target(root), "run.last = ['final']")


def rules_of(events, kind):
    return [event["rule"].removeprefix(full("")) for event in events if event.get("event") == kind]


@pytest.mark.parametrize(
    ("arguments", "order"),
    [
        (["--severity"], ["ssh_high", "plain", "ssh_low", "final"]),
        (["--severity", "high"], ["ssh_high", "final"]),
        (["--rule", "CIS 5.1.1", "--rule", "final"], ["ssh_low", "plain", "final"]),
    ],
)
def test_a_dry_run_shows_the_order(arguments, order):
    assert rules_of(nights.run("--dry-run", *arguments), "planned") == order


def test_a_run_fixes_the_worst_first_and_nothing_else(root):
    events = nights.run("--rule", "ssh_*", "--rule", "plain", "--rule", "*_low", "--severity", "medium")
    assert rules_of(events, "rule_begun") == ["ssh_high", "plain"]
    assert (root / "etc/plain.conf").exists() and not (root / "etc/ssh_low.conf").exists()
    warnings = [event["message"] for event in events if event.get("code") == "nothing_to_do"]
    assert warnings == ["what fails of *_low is below --severity medium"]
