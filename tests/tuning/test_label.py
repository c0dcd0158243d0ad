from pathlib import Path

import pytest

from harness import evaluate
from tests.samples import FULL_RULE, RULE, tried


def agreement(cli):
    return cli("report", "loop", "--json").json["agreement"]


def test_the_id_that_history_shows_labels_the_attempt_and_the_latest_view_counts(cli):
    attempt = evaluate(**tried("plain")).attempt
    shown = cli("history").out.splitlines()[1].split()[7]
    assert cli("label", shown, "disagree").out.startswith("You disagree with ACCEPT (passed) for attempt 1")
    assert agreement(cli) == {"count": 0, "of": 1, "rate": 0}
    label = cli("label", attempt.id, "agree", "--json", note="I misread it").json["label"]
    assert (label["attempt"], label["rule"], label["note"]) == (attempt.id, FULL_RULE, "I misread it")
    assert agreement(cli) == {"count": 1, "of": 1, "rate": 1}


def test_a_whole_id_outranks_a_prefix_and_a_shared_one_needs_its_target(cli):
    for target, id_ in (("a", "job-1"), ("a", "job-10"), ("b", "job-10")):
        evaluate(**tried("quoted", target=target, attempt_id=id_))
    assert cli("label", "job-1", "agree").code == 0
    assert cli("label", "job-10", "agree", "--json").json["error"]["code"] == "attempt_ambiguous"
    assert cli("label", "job-10", "disagree", target="b", rule=RULE).code == 0
    assert agreement(cli) == {"count": 1, "of": 2, "rate": 0.5}


@pytest.mark.parametrize("id_", ["", "%", "_", "JOB", "' OR 1=1 --", "\udce9"])
def test_an_id_is_only_text(cli, id_):
    evaluate(**tried("plain", attempt_id="job"))
    assert cli("label", id_, "agree", "--json").json["error"]["code"] == "attempt_not_found"


def test_a_label_outlasts_the_linking_of_its_rules_name(cli):
    early = evaluate("CCE-90001-1", health="failed")
    cli("label", early.attempt.id, "agree")
    evaluate(**tried("plain"))
    assert agreement(cli)["of"] == 1


def test_a_miss_names_the_rule_and_target_that_were_searched(cli):
    evaluate(**tried("plain", attempt_id="job"))
    ran = cli("label", "job", "agree", rule="other", target="web01")
    assert "no attempt of other on web01 has the id 'job'" in ran.err


def test_a_miss_creates_no_history(cli):
    assert cli("label", "abc", "agree").code == 2
    assert not Path(".harness").exists()
