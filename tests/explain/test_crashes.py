"""A bug in explaining is logged, changes no verdict, and makes no fix look better."""

import pytest

import harness

CONF = "/etc/gate.conf"
FIX = f"echo on > {CONF}".encode()


def crash(*_, **__):
    raise ZeroDivisionError("a bug")


def evaluated(content, text, **options):
    scan = content.scan(content.line_test(CONF, "^on$"), {CONF: text})
    return harness.evaluate("subject", scan.path, health="ok", **options)


def logged_errors(caplog):
    return [record.exc_info[0] for record in caplog.records if record.exc_info]


def test_an_honest_pass_is_reusable(content):
    attempt = evaluated(content, "on\n", fix=FIX)
    assert (attempt.verdict, attempt.reusable) == ("ACCEPT", True)


@pytest.mark.parametrize(
    ("broken", "options"),
    [("absent_objects", {"fix": FIX}), ("unverified_files", {"approach": "by hand"})],
    ids=["hollow", "doubtful"],
)
def test_a_pass_that_could_not_be_checked_is_accepted_and_doubted(
    content, monkeypatch, caplog, broken, options
):
    monkeypatch.setattr(f"harness.explain.{broken}", crash)
    attempt = evaluated(content, "on\n", **options)
    assert (attempt.verdict, attempt.reusable) == ("ACCEPT", False)
    (warning,) = attempt.warnings
    assert warning.code == "hollow_pass"
    assert "could not be checked (ZeroDivisionError: a bug)" in warning.message
    assert logged_errors(caplog) == [ZeroDivisionError]


def test_a_failure_that_could_not_be_explained_is_still_reverted(content, monkeypatch, caplog):
    monkeypatch.setattr("harness.scap.oval_report.OvalReport.trees", crash)
    attempt = evaluated(content, "off\n")
    assert (attempt.verdict, attempt.approach) == ("REVERT", None)
    assert "could not be explained" in attempt.explanation.text
    assert logged_errors(caplog) == [ZeroDivisionError, ZeroDivisionError]
