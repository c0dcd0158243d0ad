"""A results file that a failed scan left behind never speaks for another fix."""

import gzip

import pytest

from harness import HarnessError, evaluate
from tests.command import warnings_of
from tests.samples import RULE, appended, fix, from_host, results, tried, with_result

PASSING = {"rule": RULE, "results": results("plain"), "health": "ok"}
OTHER_RULE = "ssh_password_tries"


def recorded(cli):
    return len(cli("history", "--json").json["attempts"])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"fix": fix("plain")}, {"fix": fix("quoted")}),
        ({"fix": fix("plain"), "health": "failed"}, {"fix": fix("quoted")}),
        ({"fix": fix("plain"), "rule": OTHER_RULE}, {"fix": fix("quoted")}),
        ({"fix": fix("plain"), "target": "a"}, {"fix": fix("quoted"), "target": "b"}),
        ({"approach": "one"}, {"approach": "two"}),
        ({}, {"fix": fix("quoted")}),
        ({"fix": fix("plain"), "attempt_id": "1"}, {"fix": fix("quoted"), "attempt_id": "2"}),
        ({"rule": OTHER_RULE, "results": results("before")}, {"before": results("plain")}),
    ],
)
def test_an_old_pass_is_an_input_error_and_nothing_is_recorded(cli, first, second):
    evaluate(**PASSING | first)
    for flags in ([], ["--dry-run"]):
        ran = cli("evaluate", "--json", *flags, **PASSING | second)
        assert (ran.code, ran.json["error"]["code"]) == (2, "stale_results")
    assert recorded(cli) == 1


def test_it_is_found_behind_later_attempts_and_in_another_packing(cli):
    evaluate(**tried("plain"))
    evaluate(**tried("plain", fix=b"touch /etc/later"))
    with pytest.raises(HarnessError, match=f"attempt 1 of {RULE} on default, which had another fix"):
        evaluate(RULE, gzip.compress(results("plain").read_bytes()), fix=b"touch /etc/never", health="ok")
    assert "/etc/never" not in cli("export", "script", out="-").out


def test_a_pass_of_one_target_is_refused_for_another_that_is_known_as_another_host():
    evaluate(RULE, from_host("before", "db01"), target="db")
    evaluate(**PASSING, target="web")
    assert warnings_of(evaluate(**PASSING, target="web-by-another-name")) == ["stale_results"]
    with pytest.raises(HarnessError, match="scan db itself"):
        evaluate(**PASSING, target="db")


@pytest.mark.parametrize(
    ("scan", "more", "mode"),
    [
        (results("plain"), {"health": "failed"}, "health_failure"),
        (results("plain"), {"health": "failed", "before": results("plain")}, "health_failure"),
        (results("quoted"), {"fix_exit": 1}, "fix_failed"),
        (results("quoted"), {}, "scanner_rejected"),
        (with_result("error"), {}, "inconclusive"),
    ],
    ids=["unhealthy", "unhealthy and before", "fix failed", "rejected", "error"],
)
def test_a_revert_stands_with_a_warning(scan, more, mode):
    evaluate(**tried("plain", results=scan))
    attempt = evaluate(**tried("drop-in", results=scan, **more))
    assert (attempt.mode, attempt.exit_code, attempt.recorded) == (mode, 1, True)
    assert "stale_results" in warnings_of(attempt)
    # That attempt does not take the scan from the fix that it is of.
    assert "stale_results" not in warnings_of(evaluate(**tried("plain", results=scan, rule=OTHER_RULE)))


def test_one_scan_serves_several_rules_and_repeated_calls(cli):
    first = evaluate(**tried("plain", attempt_id="a"))
    assert evaluate(**tried("plain", rule=OTHER_RULE, approach="another label")).recorded
    assert evaluate(**tried("plain", attempt_id="a")) == first
    assert cli("evaluate", rule=RULE, results=results("plain")).code == 0
    assert evaluate(**PASSING, fix=fix("plain"), target="named at last").accepted


def test_each_host_in_one_file_has_a_scan_of_its_own():
    scans = appended(("web01", "pass"), ("web02", "pass"))
    for host in ("web01", "web02"):
        assert evaluate(RULE, scans, host=host, target=host, fix=f"touch /etc/{host}".encode()).accepted
