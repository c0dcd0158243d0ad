import json
import shlex

import pytest

from harness.core.explanation import Cause, Subject
from harness.explain import doubtful_pass, hollow_pass
from harness.explain.render import explanation_of
from harness.fixes.shell import changes_of
from harness.oval.footprint import footprint_of
from harness.scap.results import read_results
from tests.corpus import CORPUS, needs_corpus
from tests.explain.content import assert_fits

pytestmark = needs_corpus


def script_for(configured):
    """A fix that leaves these files behind."""
    commands = []
    for path, file in configured.items():
        text = file if isinstance(file, str) else file["content"]
        commands.append(f"cat > {shlex.quote(path)} <<'END'\n{text}END")
        commands += [f"chmod {file['mode']} {shlex.quote(path)}"] if isinstance(file, dict) else []
    return "\n".join(commands)


def scanned(name):
    results = read_results(CORPUS / f"{name}.xml.xz")
    return results, [rule for rule in results.rules.values() if rule.result != "notselected"]


@pytest.mark.parametrize("folder", sorted(CORPUS.glob("gaps/*")), ids=lambda folder: folder.name)
def test_a_gap_is_explained_with_and_without_its_fix(folder):
    case = json.loads((folder / "case.json").read_text())
    results = read_results(folder / "fail.xml.xz")
    for changes in ((), changes_of(script_for(case["configured"]))):
        text = explanation_of(results, results.find(case["rule"]), changes).text
        assert_fits(text)
        assert [word for word in case["must_mention"] if word not in text] == []
        assert [word for word in case["must_not_blame"] if word in text] == []


def test_a_whole_profile_on_a_booted_machine():
    results, rules = scanned("vm/before")
    explanations = [explanation_of(results, rule, ()) for rule in rules if rule.result == "fail"]
    assert len(explanations) == 90
    for explanation in explanations:
        assert_fits(explanation.text)
        assert all(finding.path or finding.name for finding in explanation.findings), explanation.text
        assert not explanation.only_not_loaded
    findings = [finding for explanation in explanations for finding in explanation.findings]
    assert all(finding.example for finding in findings if finding.cause is Cause.NO_MATCHING_LINE)
    assert {"active", "enabled"} == {finding.value for finding in findings if finding.subject is Subject.UNIT}
    assert not any(footprint_of(results, rule).unknown for rule in rules if rule.result.passing)


@pytest.mark.parametrize(
    "name", ["vm/before", "vm/remediated", "gaps/shadow-mode-640/pass", "gaps/sshd-dropin/pass"]
)
def test_honest_passes_raise_no_alarm(name):
    results, rules = scanned(name)
    assert any(rule.result.passing for rule in rules)
    assert [rule.rule for rule in rules if hollow_pass(results, rule)] == []


def test_passes_by_absence():
    results, (rule,) = scanned("odd/pass-by-removing-sshd")
    assert "openssh-server is not installed" in hollow_pass(results, rule)
    results, (rule,) = scanned("odd/pass-by-deleting-file")
    assert "/etc/shadow" in hollow_pass(results, rule, changes_of("rm /etc/shadow"))
    assert "/etc/shadow" in doubtful_pass(results, rule)


@pytest.mark.parametrize("path", sorted(CORPUS.glob("public/*")), ids=lambda path: path.name)
def test_other_peoples_results_are_explained_without_a_fault(path):
    results = read_results(path)
    for rule in results.rules.values():
        if not rule.result.passing:
            assert_fits(explanation_of(results, rule, ()).text)
