"""The exported script, on a root folder with no systemd."""

import fcntl
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import evaluate
from harness.core.attempt import AttemptId, Withdrawal
from harness.core.events import Logged, Scanned
from harness.core.evidence import Notice
from harness.core.text import as_bytes
from harness.export import bash
from harness.store.database import Database
from tests import live, roots
from tests.command import configure
from tests.export.fixes import accept, files_in, hostile
from tests.installed import installed
from tests.reports.nights import CRONTAB, TRIES, Night, waive_until_yesterday
from tests.samples import RULE, results, tried

REBOOT_DUE = 75
STATE = "var/lib/remediation-harness"


@pytest.fixture
def out(root):
    """Where fixes write: /out, which the guard does not restore."""
    (root / "out").mkdir()
    return root / "out"


@pytest.fixture
def export(cli):
    def write(*arguments):
        ran = cli("export", "script", "--out", "rollout.sh", *arguments)
        assert ran.code == 0, ran.err
        return ran

    return write


@pytest.fixture
def roll(root):
    def run(variables=""):
        shutil.copy("rollout.sh", root)
        return roots.run_isolated(root, f"umask 077; echo typed | {variables} bash /rollout.sh")

    return run


def pretend_to_reboot(root):
    for done in (root / STATE).glob("*.done"):
        done.write_text("an earlier boot\n")


def exported(cli, *arguments):
    return [fix["attempt"]["id"] for fix in cli("export", "script", "--json", *arguments).json["fixes"]]


def test_fixes_run_once_each_and_in_order_across_their_reboots(export, out, roll, root):
    for name in "abc":
        accept(name, f"printf {name} >> /out/log", rebooted=name == "b")
    export()
    for code, log in ((REBOOT_DUE, "ab"), (REBOOT_DUE, "abc"), (0, "abc")):
        for _ in range(2 if log == "ab" else 1):  # Running it again is no substitute for the reboot.
            assert (roll().returncode, (out / "log").read_text()) == (code, log)
        pretend_to_reboot(root)
    applied = (root / STATE / "applied").read_text().splitlines()
    assert [line.split(maxsplit=2)[2] for line in applied] == [f"exit 0 {n} (attempt id-{n})" for n in "abc"]


def test_a_later_export_applies_only_what_is_new(export, out, roll):
    for name in "ab":
        accept(name, f"printf {name} >> /out/log")
        export()
        roll()
    assert (out / "log").read_text() == "ab"


def test_a_fix_runs_as_it_did_in_the_loop(export, out, roll):
    accept("leaky", "set -e; cd /tmp; umask 777; export LEAK=1; fix() { :; }; exit 0")
    accept("plain", 'echo "$PWD $(umask) $DEBIAN_FRONTEND [$(cat)$LEAK] ${BASH##*/}" > /out/plain')
    accept("awk", '#!/usr/bin/awk -f\nBEGIN { print "awk" > "/out/awk" }')
    export()
    assert roll().returncode == REBOOT_DUE
    assert files_in(out) == {"plain": b"/ 0022 noninteractive [] bash\n", "awk": b"awk\n"}


def test_only_an_unexpected_exit_code_stops_it(export, out, roll):
    accept("as_before", "exit 3", exit_code=3)
    accept("better", "exit 0", exit_code=3)
    accept("worse", "echo no such package; exit 4", exit_code=3)
    accept("next", "touch /out/next")
    export()
    stopped = roll()
    assert (stopped.returncode, files_in(out)) == (1, {})
    assert "no such package\nworse (attempt id-worse) exited 4" in stopped.stderr
    assert (roll("HARNESS_KEEP_GOING=1").returncode, files_in(out)) == (REBOOT_DUE, {"next": b""})


def test_a_fix_that_hangs_is_killed(export, roll):
    configure("run.fix_timeout = 1")
    accept("hung_then_too", "sleep 600", exit_code=124)
    accept("hangs", "sleep 600")
    export()
    stopped = roll()
    assert (stopped.returncode, "hangs (attempt id-hangs) timed out" in stopped.stderr) == (1, True)


def test_a_fix_that_fails_a_check_goes_back_and_stops_it(export, out, roll, root):
    configure(
        """health.check = [
            {name = 'app', command = 'test ! -e /etc/broken'},
            {name = 'slow', command = 'test -e /out/tried || ! touch /out/tried', retries = 1},
            {name = 'hint', command = ['false'], required = false},
            {name = 'outside', command = ['false'], on = 'local'},
        ]"""
    )
    accept("breaks", "touch /etc/broken", rebooted=True)
    accept("next", "touch /out/next")
    assert "leaves out outside" in export().err
    stopped = roll()
    assert (stopped.returncode, "The check app failed" in stopped.stderr) == (1, True)
    assert (set(files_in(out)), (root / "etc/broken").exists()) == ({"tried"}, False)


@pytest.mark.parametrize("root", ["trixie"], indirect=True)
def test_harm_to_a_program_an_account_or_a_package_is_taken_back_or_refused(export, roll, root):
    prepare = (
        "printf 'Match User bin\\n  X11Forwarding no\\n' >>/etc/ssh/sshd_config; useradd ann; chage -d 9 ann"
    )
    packages = live.package("library") + live.package("application", depends="library")
    roots.run_isolated(root, prepare + packages, check=True)
    files = [root / "etc/ssh/sshd_config", root / "etc/shadow", root / "var/lib/dpkg/status"]
    before = [file.read_text() for file in files]
    accept("in_match", "echo 'LoginGraceTime 60' >>/etc/ssh/sshd_config")
    accept("ageing", "chage -M 90 ann")
    accept("removal", "apt-get remove -y library")
    export()
    said = roll("HARNESS_KEEP_GOING=1").stderr
    assert "not allowed within a Match block" in said and "the password of ann has expired" in said
    assert "also remove the package application" in said
    assert [file.read_text() for file in files] == before


def test_a_reviewed_plan_is_exported_without_its_held_steps_unless_it_was_edited(cli):
    accept("a", "touch /etc/made-by-a")
    accept("b", "update-grub")
    cli("plan", out="plan.toml")
    document = cli("export", "script", "--json", plan="plan.toml", db="empty.db").json
    assert [fix["rule"] for fix in document["fixes"]] == ["a"] and "Left out: b: its class" in document[
        "text"
    ]
    live.allow("b")
    assert len(cli("export", "ansible", "--json", plan="plan.toml").json["fixes"]) == 2
    Path("plan.toml").write_text(Path("plan.toml").read_text().replace("made-by-a", "other"))
    assert "the step for a was edited" in cli("export", "script", plan="plan.toml").err


def test_two_rollouts_do_not_run_at_once(export, out, roll, root):
    accept("a", "touch /out/a")
    export()
    (root / STATE).mkdir()
    with (root / STATE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "Another rollout" in roll().stderr
    assert files_in(out) == {}


def test_text_stays_text(export, out, roll):
    scripts = hostile(Path("/out"))
    export()
    assert (roll().returncode, files_in(out)) == (REBOOT_DUE, scripts)
    assert Path("rollout.sh").read_text().replace("\n", "").replace("\t", "").isprintable()


PIECES = st.sampled_from(
    ["END_OF_FIX", "_", "\n", "\\", "'", "$x", "\t", " ", "é", "\0", "\\c", "%", "\udce9"]
)


@settings(max_examples=50)
@given(st.lists(PIECES | st.text(max_size=2)).map("".join))
def test_any_script_is_handed_over_byte_for_byte(script):
    command = ["bash", "-c", f"head -c -1 {bash._as_stdin(script)}"]
    assert subprocess.run(command, capture_output=True).stdout == as_bytes(script)


def test_shellcheck_finds_nothing(export):
    configure("health.check = [{unit = 'nginx'}, {url = 'http://localhost/', required = false}]")
    accept("a", "echo $unquoted", rebooted=True)
    export()
    shellcheck = installed("shellcheck", "apt-get install shellcheck")
    assert subprocess.run([shellcheck, "rollout.sh"], capture_output=True, text=True).stdout == ""


def test_only_fixes_that_stand_and_have_proved_themselves_are_exported(cli):
    evaluate(**tried("quoted", target="web01"))
    accept("good", "true")
    accept("hollow", "true", warnings=(Notice("hollow_pass", "the file is gone"),))
    accept("waived", "true", warnings=(Notice("overridden", "this pass is a waiver"),))
    accept("by_hand", None)
    wrong = accept("wrong", "true")
    with Database(".harness/history.db") as database, database.write() as history:
        history.withdraw(wrong, Withdrawal(wrong.time, "it broke the boot"))
    assert exported(cli) == ["id-good"]
    assert exported(cli, "--include-doubted") == ["id-good", "id-hollow", "id-waived"]
    ran = cli("export", "script")
    assert (ran.out.startswith("#!/bin/bash\n"), RULE in ran.out) == (True, False)
    assert [line.removeprefix("warning (left_out): ") for line in ran.err.splitlines()] == [
        "hollow (attempt id-hollow): the file is gone (--include-doubted exports it)",
        "waived (attempt id-waived): this pass is a waiver (--include-doubted exports it)",
        "by_hand (attempt id-by_hand): it was recorded without its script",
    ]


def test_the_fixes_of_two_targets_are_never_mixed(cli):
    accept("a", "true")
    accept("b", "true", target="db01")
    assert "--target: db01, web01" in cli("export", "script").err
    assert exported(cli, "--target", "db01") == ["id-b"]
    configure("target.name = 'web01'")
    assert exported(cli) == ["id-a"]


def test_a_repeated_rule_and_a_run_without_its_closing_check_are_pointed_out(cli):
    def warnings(*arguments):
        return [notice["code"] for notice in cli("export", "script", "--json", *arguments).json["warnings"]]

    first = accept("a", "true", run="monday")
    accept("a", "true", run="tuesday", attempt=AttemptId("again", 2))
    with Database(".harness/history.db") as database, database.write() as history:
        history.runs.append(Logged("web01", "monday", first.time, Scanned({}, {}, final=True)))
    assert warnings() == ["fixed_twice", "run_unconfirmed"]
    assert (warnings("--run", "monday"), exported(cli, "--run", "monday")) == ([], ["id-a"])


def test_with_nothing_to_export_the_old_file_stays(cli):
    Path("rollout.sh").write_text("old")
    assert "no accepted fix" in cli("export", "script", out="rollout.sh").err
    accept("by_hand", None)
    ran = cli("export", "script", out="rollout.sh")
    assert (ran.code, "without its script" in ran.err, Path("rollout.sh").read_text()) == (2, True, "old")


def test_a_run_is_named_as_it_is_to_a_report(cli):
    def rules(run):
        return [fix["rule"] for fix in cli("export", "script", "--json", run=run).json["fixes"]]

    first = Night().attempt("max-tries", TRIES)
    Night().attempt("crontab", CRONTAB)
    assert (rules(first.id[:8]), rules("last")) == ([TRIES], [CRONTAB])
    assert "no run zzz in the history; latest first" in cli("export", "script", run="zzz").err
    Night("another team's").attempt("plain")
    configure("target.name = 'web'")
    assert rules("last") == [CRONTAB]


@pytest.mark.parametrize("form", ["script", "ansible"])
def test_a_fix_for_a_waived_rule_is_left_out(cli, form):
    for name in "abc":
        accept(name, f"touch /made-by-{name}")
    cli("waive", rule="a", reason="The bastion needs it")
    cli("waive", rule="c", reason="Not this host's", target="db01")
    waive_until_yesterday("b", "It was needed")
    document = cli("export", form, "--json", "--include-doubted").json
    (warning,) = document["warnings"]
    assert ([fix["rule"] for fix in document["fixes"]], warning["code"]) == (["b", "c"], "left_out")
    assert "a (attempt id-a)" in warning["message"] and "The bastion needs it" in warning["message"]
    assert f"# Left out: {warning['message']}" in document["text"] and "made-by-a" not in document["text"]


@pytest.mark.parametrize("form", ["script", "ansible"])
def test_a_fix_with_no_health_evidence_is_left_out(cli, form):
    unchecked = tried("plain", health=None, before=results("before"))
    assert evaluate(**unchecked).accepted
    ran = cli("export", form, "--include-doubted")
    assert (ran.code, "no health evidence" in ran.err) == (2, True)
    checked = evaluate(**tried("plain"))
    document = cli("export", form, "--json").json
    assert [fix["attempt"]["id"] for fix in document["fixes"]] == [checked.attempt.id]
    assert f"# Left out: {RULE}" in document["text"]


def test_a_fix_in_another_language_runs_under_its_shebang_or_is_left_out(export, out, roll):
    accept("a", "#!/usr/bin/env perl\nopen(my $file, '>', '/out/perl'); print $file 'ran';\n")
    accept("b", "with open('/out/python', 'w') as file:\n    file.write('ran')\n")
    accept("c", "- hosts: all\n  tasks:\n    - ansible.builtin.ping:\n")
    said = export().err
    assert "(attempt id-b): it is Python code" in said and "(attempt id-c): it is Ansible code" in said
    assert Path("rollout.sh").read_text().count("# Left out: ") == 2
    assert (roll().returncode, files_in(out)) == (REBOOT_DUE, {"perl": b"ran"})


@pytest.mark.parametrize("code", [124, 137])
def test_a_fix_that_was_killed_is_doubted_and_its_code_is_never_success(cli, export, code, roll):
    accept("a", "true")
    accept("b", f"exit {code}", exit_code=code)
    assert exported(cli) == ["id-a"]
    export("--include-doubted")
    assert roll().returncode == 1


def test_a_secret_stays_in_the_script_with_a_warning(export):
    accept("a", "APP_TOKEN=Hunter22 true")
    assert "holds_secret" in export().err
    assert "Hunter22" in Path("rollout.sh").read_text()
