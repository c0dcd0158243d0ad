"""What a night saves itself: checks and checkpoints by groups, scans, and steps of the closing check."""

import re

import pytest

from harness.core.delta import Changed, Delta
from harness.core.effective import Effective, InForce
from harness.core.events import RunStage
from harness.core.survey import Ability, Findings
from harness.process import Completed
from tests.loop.model import Vm, night, stored_attempts
from tests.loop.test_corners import stop_at


def plain(rules="abcdef", **others):
    return Vm(vendor=True, **{rule: others.get(rule, [rule]) for rule in rules})


def kinds(vm, kind, more=""):
    seen = []
    night(vm, lambda event: event.kind == kind and seen.append(event), more)
    return seen


def test_trusted_fixes_share_a_scan_and_a_checkpoint_and_keep_their_own_changes():
    vm = plain()
    assert [saved.fixes for saved in kinds(vm, "saved", "run.group = 4")] == [0, 4, 6]
    assert vm.scanned == [None, list("abcd"), list("ef"), None]
    assert [(attempt.rule, attempt.accepted) for attempt in stored_attempts()] == [
        (r, True) for r in "abcdef"
    ]


def test_the_users_own_scripts_go_alone_with_no_scan_before_them():
    vm = Vm(a=["a"], b=["b"])
    assert [saved.fixes for saved in kinds(vm, "saved")] == [0, 1, 2]
    assert vm.scanned == [None, ["a"], ["b"], None]


def test_a_rule_that_an_earlier_fix_cures_gets_no_fix():
    state = night(plain("abc", a=["a b"]))
    assert state.outcomes == {"a": "fixed", "b": "cured", "c": "fixed"}
    assert [attempt.rule for attempt in stored_attempts()] == ["a", "c"]


def test_a_useless_fix_gets_no_credit_for_a_later_one():
    night(plain("ab", a=["nothing"], b=["b a"]))
    assert [attempt.accepted for attempt in stored_attempts()] == [False, True]


@pytest.mark.parametrize(("script", "mode"), [("d ill", "health_failure"), ("x", "scanner_rejected")])
def test_a_group_with_a_bad_fix_is_split_and_only_that_one_is_blamed(script, mode):
    vm = plain(d=[script])
    assert "group_split" in [warned.code for warned in kinds(vm, "warned")]
    assert [(attempt.rule, attempt.mode) for attempt in stored_attempts() if not attempt.accepted] == [
        ("d", mode)
    ]
    assert vm.disk.files == set("abcef")


def test_the_fix_that_a_complaint_quotes_goes_alone_with_no_halving():
    vm = plain(e=["e refused-line"])
    splits = [warned.message for warned in kinds(vm, "warned") if warned.code == "group_split"]
    assert (splits, vm.disk.files) == (["a group of fixes was reverted, and e will go alone"], set("abcdf"))


def test_the_reports_text_leaves_the_splits_to_its_json(cli):
    night(plain(e=["e refused-line"]))
    assert ["group_split" in cli("report", "run", *flag).out for flag in ([], ["--json"])] == [False, True]


def test_the_fix_that_a_lost_ability_quotes_goes_alone_too():
    class Surveyed(Vm):
        def survey(self, _changed):
            works = "etc/pam.d/broken-stack" not in self.disk.files
            return {"sudo": Findings((Ability("sudo works", "break sudo", works, "see Broken-Stack"),))}

    fixes = {rule: [f"{rule} etc/pam.d/{'broken-stack' if rule == 'e' else rule}"] for rule in "abcdef"}
    splits = [warned.message for warned in kinds(Surveyed(vendor=True, **fixes), "warned")]
    assert splits == ["a group of fixes was reverted, and e will go alone"]


@pytest.mark.parametrize("flaw", ["fails", "is not in force"])
def test_a_group_is_surveyed_only_if_its_scan_would_let_it_be_kept(flaw):
    vm, surveyed = plain("abc", c=["c undo-c" if flaw == "fails" else "c"]), []
    vm.survey = lambda _changed: surveyed.append(sorted(vm.disk.files & set("abc"))) or {}
    if flaw == "fails":
        vm.disk.booted_with = {"undo-c"}
    else:
        unmet = {"c": Effective(InForce.UNMET)}
        vm.effective = lambda _, rules: {r.rule: unmet.get(r.rule, Effective(InForce.UNKNOWN)) for r in rules}
    assert night(vm).outcomes == {"a": "fixed", "b": "fixed", "c": "unfixed"}
    assert surveyed[:3] == [[], list("ab"), list("abc")]


def test_a_fix_that_no_other_could_join_is_not_applied_again_to_be_rejected():
    vm = plain("abc", a=["x"])
    assert night(vm).outcomes == {"a": "unfixed", "b": "fixed", "c": "fixed"}
    assert (vm.applied.count("touch /x"), stored_attempts()[0].mode) == (1, "scanner_rejected")
    assert vm.disk.files == set("bc")


def test_a_lone_members_failed_health_check_counts_as_no_try():
    vm = plain("abc", a=["a b ill"])
    night(vm)
    assert (vm.applied.count("touch /a\ntouch /b\ntouch /ill"), vm.disk.files) == (3, set("bc"))


def test_a_group_passes_over_a_rule_that_has_no_fix():
    vm = plain("abc", b=[])
    begun = [(each.rule, each.position) for each in kinds(vm, "rule_begun")]
    assert (begun, vm.scanned[1]) == ([("a", 1), ("c", 2), ("b", 3)], ["a", "c"])


def test_a_fix_that_touches_an_earlier_members_rule_begins_the_next_group():
    vm = plain("abcd", c=["c a"])
    vm.changed = lambda: Delta(Changed(re.findall(r"/\w", vm.applied[-1])))
    assert [saved.fixes for saved in kinds(vm, "saved")] == [0, 2, 4]


def test_a_group_keeps_to_the_runs_attempts_and_to_held_rules():
    state = night(plain(), more="run.attempts = 4\nrun.hold = ['c']")
    assert list(state.outcomes.values()) == ["fixed", "fixed", "held", "fixed", "fixed", "not_reached"]


@pytest.mark.parametrize(("moment", "kept"), [({"phase": "journal"}, set()), ({"phase": "save"}, set("abc"))])
def test_an_interrupt_leaves_the_whole_group_or_none_of_it(moment, kept):
    vm, stop = plain("abc"), stop_at("working", **moment)
    with pytest.raises(KeyboardInterrupt):
        night(vm, lambda event: vm.disk.files and stop(event))
    assert vm.disk.files == kept == {attempt.rule for attempt in stored_attempts()}
    assert set(night(vm).outcomes.values()) == {"fixed"}


def test_a_fix_that_does_not_outlast_a_reboot_is_named_with_no_bisection_and_one_full_scan():
    vm = plain(b=["b undo-b"])
    state = night(vm)
    assert [rule for rule, outcome in state.outcomes.items() if outcome != "fixed"] == ["b"]
    (withdrawn,) = [attempt for attempt in stored_attempts() if attempt.withdrawn]
    assert "does not outlast a reboot" in withdrawn.withdrawn.reason
    assert (vm.scanned.count(None), vm.reboots, vm.applied.count("touch /f")) == (2, 4, 1)
    assert state.after.results["b"] == "fail"


def test_the_fixes_after_a_withdrawn_one_are_put_back_together():
    vm = plain(b=["b no-boot"])
    assert [saved.fixes for saved in kinds(vm, "saved")][-2:] == [1, 5]
    assert vm.disk.files == set("acdef")


def test_each_stage_stores_the_time_of_its_phases():
    phases = {stage: set() for stage in RunStage}
    for timed in kinds(plain(), "timed"):
        phases[timed.stage] |= set(timed.seconds)
    assert phases["start"] >= {"scan", "save", "prove"}
    assert phases["rules"] >= {"apply", "changes", "check", "scan", "probe", "journal", "save"}
    assert phases["closing"] >= {"reboot", "scan"}


def test_a_rule_that_any_boot_breaks_does_not_keep_the_closing_check_going():
    vm = plain("ap")
    vm.disk.files.add("p")
    reboot = vm.reboot
    vm.reboot = lambda: vm.disk.files.discard("p") or (vm.reboots < 30 and reboot())
    with pytest.raises(KeyboardInterrupt):
        night(vm, stop_at("working", phase="reboot"))
    vm.reboot()
    assert night(vm, restore=True).outcomes == {"a": "fixed", "p": "withdrawn"}


@pytest.mark.parametrize("others", [{"b": ["b undo-a undo-b"]}, {"b": ["b undo-a"], "c": ["c undo-b"]}])
def test_a_fix_that_another_undoes_at_boot_is_not_taken_for_fleeting(others):
    state = night(plain("abc", **others))
    assert (state.outcomes["a"], state.outcomes["b"]) == ("fixed", "withdrawn")


def test_a_fix_that_locks_us_out_when_it_is_tried_alone_is_left_to_the_bisection():
    vm = plain("abc", b=["b undo-b"])
    apply = vm.apply

    def apply_and_lock_out(script, timeout):
        completed = apply(script, timeout)
        vm.disk.sick = "b" in vm.disk.files and "a" not in vm.disk.files
        return Completed(None, cut_off=True) if vm.disk.sick else completed

    vm.apply = apply_and_lock_out
    assert night(vm).outcomes == {"a": "fixed", "b": "withdrawn", "c": "fixed"}


def test_exports_and_the_overview_of_changes_name_the_fleeting_fix_that_they_leave_out(cli):
    night(plain("ab", b=["b undo-b"]))
    (warning,) = cli("export", "script", "--json").json["warnings"]
    assert warning["code"] == "left_out" and warning["message"].startswith("b (attempt")
    assert "does not outlast a reboot" in warning["message"]
    assert "may still be on the host: b." in cli("report", "changes").out


def test_a_later_run_does_not_apply_a_fleeting_fix_again():
    vm = plain("ab", b=["b undo-b"])
    night(vm)
    night(vm, anew=True)
    assert "it did not last on this host" in stored_attempts()[-1].reason


@pytest.mark.parametrize("most", [1, 12])
@pytest.mark.parametrize(("a", "b", "unseen"), [("a b", "nothing", "/b"), ("nothing", "b a", "/a")])
def test_a_useless_fix_is_not_accepted_where_a_change_was_made_behind_a_link(most, a, b, unseen):
    vm = plain("ab", a=[a], b=[b])
    changed = vm.changed
    vm.changed = lambda: Delta(Changed([path for path in changed().touched.paths if path != unseen]))
    seen = []
    assert night(vm, seen.append, f"run.group = {most}").outcomes[unseen[1:]] == "cured"
    assert "recovering" not in [event.code for event in seen if event.kind == "warning"]
    assert unseen[1:] not in [attempt.rule for attempt in stored_attempts() if attempt.accepted]


def test_a_rule_that_no_longer_applies_spends_no_attempt():
    vm = plain("ab", b=["b", "b x"])
    result = vm._result
    vm._result = lambda rule: "notapplicable" if rule == "b" and "a" in vm.disk.files else result(rule)
    state = night(vm)
    assert (state.outcomes, state.attempts) == ({"a": "fixed", "b": "cured"}, 1)
