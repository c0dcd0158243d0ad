import json
from pathlib import Path

import pytest

from harness import HarnessError, evaluate
from tests import samples
from tests.command import configure, warnings_of
from tests.corpus import CORPUS, needs_corpus
from tests.samples import NOISY, RULE, results, tried, with_result


@pytest.mark.parametrize(
    ("result", "more", "verdict", "mode"),
    [
        ("pass", {"health": "failed"}, "REVERT", "health_failure"),
        ("pass", {"journal": NOISY, "fix_exit": 1}, "ACCEPT", "passed"),
        ("fixed", {}, "ACCEPT", "passed"),
        *(
            (result, {"fix_exit": 1}, "REVERT", "inconclusive")
            for result in ("error", "unknown", "notapplicable", "notchecked", "informational")
        ),
        ("fail", {"journal": NOISY, "fix_exit": 1}, "REVERT", "fix_failed"),
        ("fail", {"journal": NOISY, "fix_exit": 0}, "REVERT", "journal_errors"),
        ("fail", {"journal": b""}, "REVERT", "scanner_rejected"),
        ("fail", {}, "REVERT", "scanner_rejected"),
    ],
)
def test_the_first_row_that_fits_decides(result, more, verdict, mode):
    evaluation = evaluate(RULE, with_result(result), **{"health": "ok", **more})
    assert (evaluation.verdict, evaluation.mode) == (verdict, mode)


def test_a_noisy_pass_is_kept_and_its_noise_recorded():
    evaluation = evaluate(**tried("plain", journal=NOISY))
    assert evaluation.accepted
    assert (evaluation.journal.status, evaluation.journal.noise_count) == ("noisy", 4)


def test_a_failed_remediation_by_oscap_is_a_failed_fix():
    assert evaluate("crontab_private", results("remediated")).mode == "fix_failed"


FAULTS = [
    {"results": None},
    {"results": "absent.xml"},
    {"results": b"<a"},
    {"rule": "no_such_rule"},
    {"rule": "desktop_lock"},
    {"before": "absent.xml"},
    {"fix": "absent.sh"},
    {"config": "absent.toml"},
    {"duration": float("nan")},
    {"duration": "soon"},
    {"duration": 1e308},
    {"fix_exit": ""},
    {"results": samples.appended(("a", "pass"), ("b", "pass"))},
]


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_input_on_a_healthy_host_is_an_error_and_records_nothing(fault):
    with pytest.raises(HarnessError):
        evaluate(**tried("plain", **fault))
    assert not Path(".harness").exists()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_health_failure_outranks_every_fault(fault):
    evaluation = evaluate(**tried("plain", health="failed", **fault))
    assert (evaluation.mode, evaluation.exit_code, evaluation.recorded) == ("health_failure", 1, True)


def test_a_health_failure_under_a_bad_config_still_reaches_that_configs_history():
    configure('history.db = "night.db"\ntarget.name = "web"\ngap.treshold = 3')
    evaluation = evaluate(RULE, health_cmd="false")
    assert (evaluation.target, warnings_of(evaluation)) == ("web", ["config_invalid"])
    assert Path("night.db").exists()


def test_no_health_evidence_is_a_warning_unless_required():
    evaluation = evaluate(RULE, results("plain"))
    assert (evaluation.accepted, evaluation.health.status) == (True, "unchecked")
    assert warnings_of(evaluation) == ["health_unchecked"]
    configure("health.required = true")
    with pytest.raises(HarnessError, match="no health evidence"):
        evaluate(RULE, results("plain"), before=results("before"))


@pytest.mark.parametrize(
    "source",
    [
        {"health_cmd": ["true", "echo HEALTHY; exit 1"]},
        {"health_cmd": "no-such-program"},
        {"health_cmd": ""},
        {"health_file": b"UNHEALTHY"},
        {"health_file": "absent"},
    ],
)
def test_health_is_the_and_of_every_source(source):
    assert evaluate(**tried("plain", **source)).mode == "health_failure"


def test_a_health_command_that_hangs_has_failed():
    configure("health.timeout = 0.2")
    assert "timed out" in evaluate(**tried("plain", health_cmd="sleep 600")).reason


def test_a_known_health_failure_runs_no_further_command():
    configure("[[health.check]]\ncommand = 'touch ran'")
    evaluate(RULE, health="failed", health_cmd="touch ran")
    assert not Path("ran").exists()


def test_configured_checks_are_required_or_advisory():
    configure(
        "[[health.check]]\ncommand = 'test -e up'\n[[health.check]]\ncommand = 'false'\nrequired = false"
    )
    assert evaluate(RULE, results("plain")).mode == "health_failure"
    Path("up").touch()
    evaluation = evaluate(RULE, results("plain"))
    assert (evaluation.health.status, warnings_of(evaluation)) == ("ok", ["health_advisory"])


def test_an_unreadable_journal_is_only_a_warning():
    evaluation = evaluate(**tried("quoted", journal="absent"))
    assert (evaluation.mode, evaluation.journal.status) == ("scanner_rejected", "unchecked")
    assert warnings_of(evaluation) == ["journal_unreadable"]


def test_noise_from_before_the_fix_leaves_the_journal_clean():
    assert evaluate(**tried("quoted", journal=NOISY, journal_before=NOISY)).mode == "scanner_rejected"


def test_a_fix_that_breaks_another_rule_fails_health():
    evaluation = evaluate(**tried("overwrite", before=results("before")))
    assert evaluation.mode == "health_failure"
    assert "ssh_password_tries_log_failures" in evaluation.reason
    configure('policy.on_regression = "warn"')
    evaluation = evaluate(**tried("overwrite", before=results("before")))
    assert (evaluation.accepted, warnings_of(evaluation)) == (True, ["regressions"])


def test_a_scan_of_another_host_as_before_is_pointed_out():
    assert warnings_of(evaluate(**tried("plain", before=samples.from_host("before", "db01")))) == [
        "before_other_host"
    ]


def test_no_regression_does_not_make_health_ok():
    assert evaluate(RULE, results("plain"), before=results("before")).health.status == "unchecked"


@pytest.mark.parametrize(
    ("was", "now", "warning"),
    [
        ("pass", "notselected", "regressions_unchecked"),
        ("pass", "notapplicable", "no_longer_checked"),
        ("notapplicable", "fail", "newly_applicable"),
    ],
)
def test_other_changes_to_other_rules_are_only_reported(was, now, warning):
    evaluation = evaluate(
        "ssh_password_tries_log_failures", with_result(now), before=with_result(was), health=True
    )
    assert (evaluation.accepted, warnings_of(evaluation)) == (True, [warning])


@pytest.mark.parametrize(("old", "expected"), [("fail", ["overridden"]), ("pass", [])])
def test_a_pass_by_override_is_a_waiver(old, expected):
    override = (
        f'<override time="2026-01-01T00:00:00" authority="audit"><old-result>{old}</old-result>'
        "<new-result>pass</new-result><remark>risk accepted</remark></override>"
    )
    evaluation = evaluate(RULE, with_result("pass", override), health="ok")
    assert (evaluation.accepted, warnings_of(evaluation)) == (True, expected)


def test_secrets_in_evidence_are_masked_before_they_are_stored():
    line = "root:$6$saltsalt$" + "Ab1/" * 21 + "Ab:19000:0"
    evaluate(**tried("quoted", health_file=f"HEALTHY {line}".encode(), journal=line.encode()))
    assert b"Ab1/Ab1/" not in Path(".harness/history.db").read_bytes()


@needs_corpus
@pytest.mark.parametrize(
    ("name", "rule", "mode", "warning"),
    [
        ("pass-by-removing-sshd", "sshd_disable_root_login", "passed", ["hollow_pass"]),
        ("pass-by-deleting-file", "file_permissions_etc_shadow", "passed", ["hollow_pass"]),
        ("thin-results", "sshd_disable_root_login", "scanner_rejected", []),
        ("without-syschar", "sshd_disable_root_login", "scanner_rejected", []),
        ("xccdf-results-only", "sshd_disable_root_login", "scanner_rejected", []),
        ("two-testresults", "sshd_disable_root_login", "inconclusive", []),
    ],
)
def test_corpus_odd_results(name, rule, mode, warning):
    evaluation = evaluate(rule, CORPUS / "odd" / f"{name}.xml.xz", health="ok", approach="any")
    assert (evaluation.mode, warnings_of(evaluation)) == (mode, warning)


@needs_corpus
def test_corpus_gap_results():
    for case in (CORPUS / "gaps").iterdir():
        label = json.loads((case / "case.json").read_text())
        assert evaluate(label["rule"], case / "fail.xml.xz").scan.result == label["result"]
        if (case / "pass.xml.xz").exists():
            assert (
                warnings_of(evaluate(label["rule"], case / "pass.xml.xz", health="ok", fix=b"touch /a")) == []
            )
