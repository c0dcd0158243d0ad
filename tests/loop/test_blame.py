"""A fix is blamed only on proof, and a proven harm is remembered."""

from itertools import chain
from pathlib import Path

import pytest

from harness.core.evidence import Check
from harness.core.survey import Ability, Findings, Setting
from harness.errors import CheckpointFailed, HarnessError, HistoryUnavailable, ScanDisconnected
from harness.process import Completed
from harness.store.database import Database
from harness.target import probes
from tests.loop.model import Vm, night


def attempts(cli, rule):
    return cli("history", "--json", rule=rule).json["attempts"]


def modes(cli, rule):
    return [attempt["mode"] for attempt in attempts(cli, rule)]


def at(kind, rule, action):
    """A listener that acts once, at an event of a rule."""
    done = []

    def listen(event):
        if event.kind == kind and event.rule == rule and not done:
            done.append(event)
            action()

    return listen


def warnings(cli):
    (report,) = cli("report", "run", "--json").json["targets"]
    return [warning["code"] for warning in report["warnings"]]


def outage(vm, seconds):
    return lambda: setattr(vm, "outage_until", vm.clock + seconds)


def crash(vm):
    return lambda: setattr(vm.disk, "crashed", True)


def test_an_outage_is_waited_out_and_spends_no_attempt(cli):
    vm = Vm(a=["a"], b=["b"], c=["c"])
    state = night(vm, at("attempt_begun", "c", outage(vm, 200)), "run.rule_attempts = 1")
    assert set(state.outcomes.values()) == {"fixed"}
    assert (modes(cli, "c"), warnings(cli)) == (["passed"], ["outage"])
    assert "tried_again" in [warning["code"] for warning in attempts(cli, "c")[0]["warnings"]]


def test_an_outage_that_goes_on_stops_the_run_with_its_fixes_and_blames_none(cli):
    vm = Vm(a=["a"], b=["b"], c=["c"])
    with pytest.raises(HarnessError, match="no fix is blamed") as caught:
        night(vm, at("attempt_begun", "c", outage(vm, 1000)))
    assert (caught.value.code, vm.disk.files, vm.clock < 400) == ("revert_failed", {"a", "b"}, True)
    vm.outage_until = 0
    assert set(night(vm, more="run.rule_attempts = 1").outcomes.values()) == {"fixed"}
    assert modes(cli, "c") == ["interrupted", "passed"]


def test_a_crash_that_a_snapshot_caught_costs_no_fix():
    vm = Vm(a=["a"], b=["b"], c=["c"])
    assert set(night(vm, at("judged", "b", crash(vm))).outcomes.values()) == {"fixed"}
    assert (vm.disk.files, vm.is_broken) == (set("abc"), False)


def test_nor_does_one_that_the_first_snapshot_caught():
    vm = Vm(a=["a"], b=["b no-boot"])

    def crash_before_the_first_save(event):
        vm.disk.crashed |= event.kind == "started"

    assert night(vm, crash_before_the_first_save).outcomes == {"a": "fixed", "b": "withdrawn"}
    assert not vm.is_broken


def test_a_fix_whose_harm_shows_later_is_found_behind_an_innocent_one():
    vm = Vm(a=["a"], b=["b late"], c=["c"], d=["d"])
    state = night(vm, at("judged", "c", lambda: vm.pause(60)))
    assert state.outcomes == {"a": "fixed", "b": "withdrawn", "c": "fixed", "d": "fixed"}
    assert vm.disk.files == set("acd")


def test_a_unit_that_fails_by_itself_at_the_same_point_of_each_try_is_excused(cli):
    class WithTimer(Vm):
        """Its timer fires as soon as any time has passed since a restore, until it has been rebooted."""

        def apply(self, script, timeout):
            self.pause(1)
            return super().apply(script, timeout)

        def pause(self, seconds):
            if seconds > 0 and not self.reboots:
                self.disk.failed_units.add("backup.service")

    assert night(WithTimer(a=["a"], b=["b"])).outcomes == {"a": "fixed", "b": "fixed"}
    assert warnings(cli) == ["unit_failed"]


def night_with_harm(reads, harm):
    """Run a fix whose script has the text `reads`, and which fails the check `harm`."""

    class Harmed(Vm):
        def check_health(self, _baseline):
            return [Check(harm, ok="a" not in self.disk.files)]

    vm = Harmed(a=["a"])
    Path("fixes/a/0.sh").write_text(f"touch /a\n{reads}")
    pauses = []
    vm.pause = pauses.append
    night(vm)
    return vm, pauses


@pytest.mark.parametrize(
    ("reads", "harm", "waits"),
    [("systemctl stop ssh", "login", False), ("systemctl stop ssh", "site", True), ("true", "login", True)],
)
def test_only_a_lock_out_that_was_foreseen_is_tried_again_without_a_wait(cli, reads, harm, waits):
    vm, pauses = night_with_harm(reads, harm)
    assert (modes(cli, "a"), len(vm.applied), any(pauses)) == (["health_failure"], 2, waits)


@pytest.mark.parametrize(
    ("reads", "harm", "tries"),
    [
        ("systemctl disable --now web.service", "site", 1),
        ("apt-get remove -y web", "site", 1),
        ("systemctl restart web", "site", 2),
        ("systemctl stop other", "site", 2),
        ("systemctl stop web", "database", 2),
    ],
)
def test_a_fix_that_itself_ends_a_checked_unit_is_blamed_at_once(cli, reads, harm, tries):
    vm, pauses = night_with_harm(reads, harm)
    assert (modes(cli, "a"), len(vm.applied), any(pauses)) == (["health_failure"], tries, tries > 1)
    assert "a" not in vm.disk.files


@pytest.mark.parametrize(("verb", "tries"), [("start", 1), ("reload", 2)])
def test_a_service_that_the_fix_starts_and_that_keeps_dying_is_blamed_at_once(verb, tries):
    vm = Vm(a=["a"])
    Path("fixes/a/0.sh").write_text(f"touch /a\nsystemctl {verb} upload")
    vm.restart_checks = lambda paths: [probes.restart_check("upload.service")]
    assert (night(vm).outcomes, len(vm.applied)) == ({"a": "unfixed"}, tries)


def test_a_file_that_its_program_refuses_is_blamed_at_once(cli):
    vm = Vm(a=["a"])
    vm.load_errors = lambda paths: {"sshd": ["bad option"] * ("a" in vm.disk.files)}
    night(vm)
    assert (modes(cli, "a"), len(vm.applied)) == (["health_failure"], 1)


def test_a_looser_setting_is_blamed_at_once(cli):
    vm = Vm(a=["a"])

    def survey(_changed):
        return {"sshd": Findings(settings=(Setting("maxauthtries", "9" if vm.disk.files else "3"),))}

    vm.survey = survey
    night(vm)
    assert (modes(cli, "a"), len(vm.applied)) == (["health_failure"], 1)


@pytest.mark.parametrize(
    ("program", "answers", "outcome", "tries"),
    [
        pytest.param("sudo", "--+", "unfixed", 1, id="twice with the fix, and not without"),
        pytest.param("sudo", "-++", "fixed", 2, id="once by chance"),
        pytest.param("sudo", "----", "fixed", 2, id="without the fix too"),
        pytest.param("services", "-+-+", "unfixed", 2, id="a running service may be down for a while"),
    ],
)
def test_a_lost_ability_is_tried_again_in_place_of_the_fix(program, answers, outcome, tries):
    vm = Vm(a=["a"])
    script = chain("+", answers)

    def survey(_changed):
        return {program: Findings((Ability("ann can work", "stop ann", next(script, answers[-1]) == "+"),))}

    vm.survey = survey
    assert (night(vm).outcomes, len(vm.applied)) == ({"a": outcome}, tries)


@pytest.mark.parametrize("vendor", [False, True], ids=["alone", "in a group"])
def test_a_passing_fix_whose_service_keeps_dying_is_reverted(cli, vendor):
    vm = Vm(vendor=vendor, a=["a"], b=["b service-dies"], c=["c"])
    assert night(vm).outcomes == {"a": "fixed", "b": "unfixed", "c": "fixed"}
    assert (modes(cli, "b"), vm.disk.files) == (["health_failure"], {"a", "c"})


def test_a_unit_that_an_accepted_fix_broke_is_not_excused_by_the_closing_check():
    class WithService(Vm):
        def check_health(self, baseline):
            if "spoil" in self.disk.files and ("b" in self.disk.files or self.disk.booted_with):
                self.spoilt = True
            if "spoil" in self.disk.files and getattr(self, "spoilt", False):
                self.disk.failed_units.add("app.service")
            return super().check_health(baseline)

    assert night(WithService(a=["a spoil"], b=["b"])).outcomes == {"a": "withdrawn", "b": "fixed"}


def test_a_service_that_dies_during_the_closing_scan_is_traced_to_its_fix():
    class DiesLate(Vm):
        def scan(self, rules=None, progress=None):
            self.disk.sick |= "frail" in self.disk.booted_with
            return super().scan(rules)

    assert night(DiesLate(a=["a frail"], b=["b"])).outcomes == {"a": "withdrawn", "b": "fixed"}


def test_a_fix_that_needs_a_reboot_is_not_blamed_for_an_earlier_one_that_broke_the_boot(cli, monkeypatch):
    vm = Vm(a=["a no-boot"], b=["b"], c=["c"])
    monkeypatch.setattr(
        "harness.loop.attempt.needs_reboot", lambda *_: "b" in vm.disk.files - vm.disk.booted_with
    )
    assert night(vm).outcomes == {"a": "withdrawn", "b": "fixed", "c": "fixed"}
    assert modes(cli, "b") == ["interrupted", "passed"]


def test_a_fix_that_never_gets_through_is_paused_and_not_refused_later(cli):
    class Unreachable(Vm):
        def apply(self, script, timeout):
            if "/a" in script:
                return Completed(None, cut_off=True, fault="could not log in")
            return super().apply(script, timeout)

    assert night(Unreachable(a=["a"], b=["b"])).outcomes == {"a": "paused", "b": "fixed"}
    assert set(modes(cli, "a")) == {"interrupted"}
    assert night(Vm(a=["a"]), anew=True).outcomes == {"a": "fixed"}


def test_a_revert_that_fails_is_tried_again_and_a_lost_snapshot_is_made_anew():
    class Busy(Vm):
        def restore(self, name):
            if self.clock < 60:
                raise CheckpointFailed("busy")
            super().restore(name)

    vm = Busy(a=["a"], b=["b ill", "b"])
    state = night(vm, at("attempt_begun", "b", lambda: vm.snapshots.pop(vm.disk.token)))
    assert (state.outcomes, vm.disk.files) == ({"a": "fixed", "b": "fixed"}, {"a", "b"})


@pytest.mark.parametrize("harm", ["ill", "no-boot"])
def test_nothing_is_written_while_the_host_is_broken(harm):
    vm = Vm(a=["a"], b=[f"b {harm}"])
    broken_at_writes = []

    class Watched(Database):
        def write(self):
            broken_at_writes.append(vm.is_broken)
            return super().write()

    night(vm, history=Watched)
    assert set(broken_at_writes) == {False}


def test_a_history_that_stays_away_stops_the_run_with_the_host_whole():
    vm = Vm(a=["a"], b=["b ill"])

    class Failing(Database):
        def write(self):
            if "touch /b\ntouch /ill" in vm.applied:
                raise HistoryUnavailable("no answer")
            return super().write()

    with pytest.raises(HistoryUnavailable):
        night(vm, history=Failing)
    assert vm.disk.files == {"a"}


@pytest.mark.parametrize("harm", ["ill", "no-boot"])
def test_a_script_that_harmed_the_host_is_not_run_by_a_later_run_unless_asked_for(cli, harm):
    vm = Vm(a=[f"a {harm}"], b=["b"])
    night(vm)
    vm.applied.clear()
    assert night(vm, anew=True).outcomes == {"a": "unfixed"}
    assert (vm.applied, modes(cli, "a")[-1]) == ([], "refused")
    for report in (("run",), ("run", "--json"), ("html", "--out", "-")):
        assert "harness waive --rule a --target vm" in cli("report", *report).out

    night(vm, anew=True, retry_harmful=True)
    assert set(vm.applied) == {f"touch /a\ntouch /{harm}"}
    cli("waive", rule="a", reason="it stops the site")
    assert "harness waive --rule" not in cli("report", "run").out


def test_a_script_that_only_made_another_rule_fail_is_tried_again_by_a_later_run():
    vm = Vm(a=["a"], b=["b -a"], c=["c"])
    night(vm)
    vm.rules.remove("a")
    assert night(vm, anew=True).outcomes == {"b": "fixed"}


def test_a_resumed_run_at_its_limit_keeps_the_outcomes_of_earlier_turns():
    vm = Vm(a=["x"], b=["b"], c=["c"])

    with pytest.raises(KeyboardInterrupt):
        night(vm, at("rule_ended", "b", interrupt))
    assert night(vm, more="run.attempts = 2").outcomes == {"a": "unfixed", "b": "fixed", "c": "not_reached"}


@pytest.mark.parametrize("failing", range(1, 7))
def test_a_reboot_that_fails_by_chance_saves_no_guilty_fix(failing):
    vm = Vm(a=["a"], b=["b no-unit"], c=["c"])
    vm.failing_reboots = {failing}
    assert night(vm).outcomes == {"a": "fixed", "b": "withdrawn", "c": "fixed"}


def test_a_unit_that_fails_under_a_new_name_at_each_boot_ends_no_run(cli):
    class Dumping(Vm):
        def reboot(self):
            is_back = super().reboot()
            self.disk.failed_units.add(f"coredump@{self.reboots}.service")
            return is_back

    assert night(Dumping(a=["a"])).outcomes == {"a": "fixed"}
    assert "unit_failed" in warnings(cli)


class Serving(Vm):
    """Its service takes up a harmful fix only when it starts again."""

    def listens(self):
        return "no-port" not in self.disk.booted_with

    def survey(self, changed):
        return {"services": Findings((Ability("web listens", "stop web", self.listens()),))}


def test_a_fix_that_costs_an_ability_only_after_a_reboot_is_withdrawn():
    outcomes = night(Serving(a=["a"], b=["b no-port"], c=["c"])).outcomes
    assert outcomes == {"a": "fixed", "b": "withdrawn", "c": "fixed"}


def test_an_ability_that_any_reboot_costs_blames_no_fix(cli):
    class StartedByHand(Serving):
        def listens(self):
            return not self.reboots

    assert night(StartedByHand(a=["a"])).outcomes == {"a": "fixed"}
    assert {"ability_lost", "unit_failed"}.intersection(warnings(cli)) == {"ability_lost"}


def test_units_that_no_longer_count_do_not_hide_a_lost_ability():
    class Dumping(Serving):
        def reboot(self):
            is_back = super().reboot()
            self.disk.failed_units.add(f"coredump@{self.reboots}.service")
            return is_back

    assert night(Dumping(a=["a"], b=["b no-port"])).outcomes == {"a": "fixed", "b": "withdrawn"}


def test_a_failure_that_no_revert_could_test_is_not_held_against_the_script(cli):
    class Stuck(Vm):
        def restore(self, name):
            if self.clock < self.outage_until:
                raise CheckpointFailed("no route to the hypervisor")
            super().restore(name)

    vm = Stuck(a=["a"], b=["b"])
    with pytest.raises(HarnessError, match="may be broken"):
        night(vm, at("attempt_begun", "b", outage(vm, 1000)))
    vm.outage_until = 0
    assert night(vm).outcomes == {"a": "fixed", "b": "fixed"}
    assert modes(cli, "b") == ["interrupted", "passed"]


def test_scans_that_are_cut_off_spend_no_attempt():
    class Dropping(Vm):
        drops = 3

        def scan(self, rules=None, progress=None):
            if self.disk.files and self.drops:
                self.drops -= 1
                raise ScanDisconnected("lost the connection")
            return super().scan(rules)

    assert night(Dropping(a=["a"]), more="run.rule_attempts = 1").outcomes == {"a": "fixed"}


def interrupt():
    raise KeyboardInterrupt


def test_a_fix_from_before_a_resume_stays_withdrawn():
    vm = Vm(a=["a late"], b=["b"], c=["c"])
    with pytest.raises(KeyboardInterrupt):
        night(vm, at("rule_ended", "a", interrupt))
    state = night(vm, at("judged", "b", lambda: vm.pause(60)), restore=True)
    assert (state.outcomes["a"], vm.disk.files) == ("withdrawn", {"b", "c"})


class WithMirror(Vm):
    """The fix for rule a needs a server, which is down for a while from the first reboot on."""

    seconds_down = 0
    mirror_back_at = 0

    def reboot(self):
        if not self.reboots:
            self.mirror_back_at = self.clock + self.seconds_down
        return super().reboot()

    def apply(self, script, timeout):
        if script == "touch /a" and self.clock < self.mirror_back_at:
            return Completed(100)
        return super().apply(script, timeout)


def test_a_fix_that_fails_for_a_while_when_applied_again_is_not_lost():
    vm = WithMirror(a=["a"], b=["b no-boot"], c=["c"])
    vm.seconds_down = 45
    assert night(vm).outcomes == {"a": "fixed", "b": "withdrawn", "c": "fixed"}
    assert vm.disk.files == {"a", "c"}


def test_one_that_keeps_failing_is_withdrawn_but_not_taken_for_harmful(cli):
    vm = WithMirror(b=["b no-boot"], a=["a"])
    vm.seconds_down = 1000
    assert night(vm).outcomes == {"b": "withdrawn", "a": "withdrawn"}
    assert cli("report", "run").out.count("harness waive") == 1
    vm.pause(1000)
    assert night(vm, anew=True).outcomes == {"b": "unfixed", "a": "fixed"}


def test_a_stop_in_a_bisection_says_that_fixes_are_missing(cli):
    def stop_in_bisection(event):
        if getattr(event, "phase", None) == "blame":
            interrupt()

    with pytest.raises(KeyboardInterrupt):
        night(Vm(a=["a"], b=["b no-boot"]), stop_in_bisection)
    assert "fixes_missing" in warnings(cli)
