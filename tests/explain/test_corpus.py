import json
import re
import shlex
import subprocess

import pytest

from harness.core.explanation import Cause, Subject
from harness.explain import hollow_pass_warning, unverified_pass_warning
from harness.explain.render import explanation_of
from harness.fixes.derive import derive
from harness.oval.footprint import footprint_of
from harness.scap.results import read_results
from harness.shell import changes_of
from tests.command import spawn
from tests.corpus import CORPUS, needs_corpus
from tests.explain.content import assert_fits, is_only_not_loaded
from tests.installed import installed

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
        assert not is_only_not_loaded(explanation)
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
    assert [rule.rule for rule in rules if hollow_pass_warning(results, rule)] == []


def test_passes_by_absence():
    results, (rule,) = scanned("odd/pass-by-removing-sshd")
    assert "openssh-server is not installed" in hollow_pass_warning(results, rule)
    results, (rule,) = scanned("odd/pass-by-deleting-file")
    assert "/etc/shadow" in hollow_pass_warning(results, rule, changes_of("rm /etc/shadow"))
    assert "/etc/shadow" in unverified_pass_warning(results, rule)


@pytest.mark.parametrize("path", sorted(CORPUS.glob("public/*")), ids=lambda path: path.name)
def test_other_peoples_results_are_explained_without_a_fault(path):
    results = read_results(path)
    for rule in results.rules.values():
        if not rule.result.passing:
            assert_fits(explanation_of(results, rule, ()).text)


@pytest.mark.parametrize("folder", sorted(CORPUS.glob("current/*")), ids=lambda folder: folder.name)
def test_a_reported_fault_gets_its_answer(folder):
    case = json.loads((folder / "case.json").read_text())
    (results,) = set(folder.glob("*.xz")) - {folder / "before.xml.xz"}
    given = {"fix": folder / "fix.sh", "before": folder / "before.xml.xz"}
    options = {name: path for name, path in given.items() if path.exists()}
    ran = spawn("evaluate", rule=case["rule"], results=results, health="ok", **options)
    text = ran.out + ran.err
    assert [word for word in case["must_mention"] if word not in text] == []
    assert [word for word in case["must_not_blame"] if word in text] == []


@pytest.mark.parametrize("path", sorted(CORPUS.glob("whole/*")), ids=lambda path: path.name)
def test_todays_profiles_get_no_harmful_example_and_a_script_or_a_question_for_each_rule(path):
    examples = []
    for rule in spawn("explain", "--json", results=path).json["rules"]:
        findings = rule["explanation"]["findings"]
        examples += [
            each["example"] for each in findings if each["example"] and not each["example_has_placeholder"]
        ]
    harmful = (
        r"vmlinuz|^linux|^options|pam_unix|sufficient|nameserver|remotelogserver|logcollector|change_me|VALUE"
    )
    assert len(examples) > 30
    assert [line for line in examples if re.search(harmful, line) or line.count('"') % 2] == []

    fixes = spawn("fix", "--json", results=path).json["fixes"]
    assert all(bool(fix["script"]) != bool(fix["needs_person"]) for fix in fixes)
    assert [fix for fix in fixes if "could not be read" in (fix["needs_person"] or "")] == []
    shellcheck = [installed("shellcheck", "install shellcheck"), "--severity=warning", "-"]
    subprocess.run(shellcheck, input=spawn("fix", results=path).out, text=True, check=True)


def test_a_password_with_no_age_gets_the_profiles_longest_and_not_its_shortest():
    results = read_results(CORPUS / "vm" / "before.xml.xz")
    script = derive(results, results.find("accounts_password_set_max_life_existing"))[0].script
    assert set(re.findall(r"--maxdays (\d+)", script)) == {"365"}


def test_no_socket_is_enabled_in_place_of_a_service():
    results = read_results(CORPUS / "vm" / "before.xml.xz")
    (fix,) = derive(results, results.find("service_iptables_enabled"))
    assert "enable iptables.service" in fix.script
