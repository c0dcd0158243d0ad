"""One night with every kind of trouble that a root folder can have, under each scanner."""

import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from lxml import etree

from tests import nights, roots
from tests.command import program, spawn
from tests.nights import enable, switch
from tests.samples import REJECTED, fix

ARCHITECT = """
import json, sys
payload = json.load(sys.stdin)
print(json.dumps(payload), file=open("received", "a"))
print("VERDICT: ESCALATE" if payload["scanner_gap_detected"] else "VERDICT: CONTINUE")
"""
RULES = (
    switch("immutable"),
    {"name": "guarded", "file": "/etc/guarded.conf", "pattern": r"^UMASK\s+022$"},
    switch("dormant", needs="generous"),
    switch("harmful"),
    switch("generous"),
    switch("cured", fix=None),
    {"name": "root_login", "file": "/etc/ssh/sshd_config", "pattern": "^PermitRootLogin no$"},
    switch("undoing", fix=None),
    switch("hanging", fix=None),
    switch("held"),
    switch("waived"),
    {
        "name": "swappiness",
        "file": "/etc/sysctl.d/90-swap.conf",
        "pattern": r"^vm\.swappiness = (\d+)$",
        "sysctl": "vm.swappiness",
        "value": "7",
        "fix": "mkdir -p /etc/sysctl.d; echo 'vm.swappiness = 7' > /etc/sysctl.d/90-swap.conf",
    },
)


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def night(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    with (
        pytest.MonkeyPatch.context() as patch,
        roots.overlay(request.param, folder / "an image, 100%: x") as root,
    ):
        patch.chdir(folder)
        patch.setenv("XDG_STATE_HOME", str(folder / "state"))
        (root / "etc/ssh/sshd_config.d").mkdir(parents=True, exist_ok=True)
        (root / "etc/ssh/sshd_config").touch()
        (root / "etc/guarded.conf").write_text("UMASK 022\n")
        before = roots.describe(root)
        nights.content(*RULES)
        nights.configure(
            nights.folder_target(root),
            "run = {fix_timeout = 5, hold = ['he*'], last = ['immutable']}\n"
            f"architect.command = {program('architect.py', ARCHITECT)}",
        )
        nights.scripts("harmful", enable("harmful") + "touch /etc/broken; rm -r /var/lib/dpkg")
        nights.scripts("generous", enable("generous") + enable("cured"))
        never_tried = "echo 'PermitRootLogin no' >> /etc/ssh/sshd_config"
        nights.scripts("root_login", *(fix(name).read_text() for name in REJECTED), never_tried)
        undoing = enable("undoing") + "sed -i 's/^UMASK.*/UMASK 000/' /etc/guarded.conf"
        nights.scripts("undoing", undoing, f"# Once more.\n{undoing}", "if then")
        nights.scripts("hanging", "touch /etc/half-done; sleep 3600")
        assert spawn("waive", rule="waived", reason="by agreement").code == 0
        events = nights.run()
        yield SimpleNamespace(folder=folder, events=events, root=root, before=before)


@pytest.fixture(autouse=True)
def in_its_folder(night, scratch_folder):
    os.chdir(night.folder)


def test_each_rule_ends_as_it_should(night):
    assert nights.outcomes(night.events) == {
        "harmful": "fixed",
        "generous": "fixed",
        "cured": "cured",
        "dormant": "fixed",
        "root_login": "escalated",
        "undoing": "unfixed",
        "hanging": "unfixed",
        "held": "held",
        "waived": "waived",
        "swappiness": "after_boot",
        "immutable": "fixed",
    }
    assert (night.events[-1]["event"], nights.attempts()[-1]["rule"]) == ("dropped", nights.full("immutable"))


def test_the_folders_own_oscap_scans_it_or_else_this_machines(night):
    own = (night.root / "usr/bin/oscap").exists()
    machine = subprocess.run(["oscap", "--version"], capture_output=True, text=True).stdout.split()[5]
    (scanner,) = {attempt["scan"]["scanner"] for attempt in nights.attempts()} - {None}
    assert scanner.removeprefix("cpe:/a:redhat:openscap:").startswith("1.4." if own else machine)


def test_a_harmful_fix_is_reverted_and_the_next_worker_takes_over():
    harmful, second = nights.attempts("harmful")
    assert (harmful["mode"], harmful["worker"], "app" in harmful["reason"]) == (
        "health_failure",
        "scripts",
        True,
    )
    assert (second["verdict"], second["worker"], second["warnings"]) == ("ACCEPT", "vendor", [])


def test_three_scripts_become_a_gap_that_reaches_the_architect_who_is_obeyed(night):
    assert len(nights.attempts("root_login")) == 3
    payloads = [json.loads(line) for line in Path("received").read_text().splitlines()]
    (gap,) = [payload for payload in payloads if payload["scanner_gap_detected"]]
    assert (gap["rule"], gap["trigger"]) == (nights.full("root_login"), "scanner_gap")
    assert "/etc/ssh/sshd_config" in gap["explanation"]["text"]


def test_a_fix_that_undoes_another_rule_is_reverted_and_its_repeat_and_bad_syntax_are_refused():
    first, *_ = attempts = nights.attempts("undoing")
    assert [attempt["mode"] for attempt in attempts] == ["health_failure", "refused", "refused"]
    assert (first["scan"]["result"], first["regressions"]["broken"]) == ("pass", [nights.full("guarded")])


def test_a_fix_that_hangs_is_ended_and_reverted():
    (attempt,) = nights.attempts("hanging")
    assert (attempt["mode"], "timed out" in attempt["fix"]["output"]) == ("fix_failed", True)


def test_the_folder_is_left_with_the_kept_fixes_and_nothing_else(night):
    after = roots.describe(night.root)
    changed = {name for name in {*after, *night.before} if after.get(name) != night.before.get(name)}
    kept = {f"etc/{name}.conf" for name in ("cured", "dormant", "immutable", "harmful", "generous")}
    assert changed == {*kept, "etc", "etc/sysctl.d", "etc/sysctl.d/90-swap.conf"}
    assert list((night.folder / "state").glob("*/workspaces/*")) == []


def test_evaluate_can_gather_its_own_evidence_and_changes_nothing(night):
    before = roots.describe(night.root)
    passed = spawn("evaluate", "--scan", "--json", "--dry-run", rule="generous").json
    assert (passed["verdict"], passed["target"], passed["health"]["status"]) == ("ACCEPT", "image", "ok")
    assert (passed["journal"]["status"], passed["warnings"]) == ("unchecked", [])
    assert spawn("evaluate", "--scan", "--json", "--dry-run", rule="held").json["explanation"]["findings"]
    assert roots.describe(night.root) == before


def test_the_doctor_finds_it_ready(night):
    found = {finding["check"]: finding for finding in spawn("doctor", "--json").json["findings"]}
    assert {finding["status"] for finding in found.values()} <= {"ok"}
    assert {"root", "shell", "health", "oscap", "scan"} <= set(found)
    assert ("from this machine" in found["oscap"]["detail"]) != (night.root / "usr/bin/oscap").exists()


def test_reports_and_exports_tell_what_is_left_for_the_boot():
    assert "To check after boot (1)\n  swappiness" in spawn("report", "run").out
    assert spawn("report", "html", out="page.html").code == 0
    assert "To check after boot" in Path("page.html").read_text()
    exported = spawn("export", "script")
    assert ("90-swap.conf" in exported.out, "no boot has tried" in exported.err) == (True, True)
    checklist = etree.fromstring(spawn("export", "checklist").out.encode())
    statuses = checklist.xpath("//VULN[.//ATTRIBUTE_DATA='swappiness']/STATUS/text()")
    assert statuses == ["Not_Reviewed"]


def test_a_vendors_script_that_breaks_a_rule_in_passing_is_followed_by_the_script_of_that(root):
    first = switch("first", fix=enable("first") + "chmod 600 /etc/first.conf")
    in_passing = enable("second") + ": >/etc/first.conf; chmod 644 /etc/first.conf; exit"
    rival = enable("rival") + "rm /etc/third.conf"
    third = switch("third", fix=enable("third") + "rm -f /etc/rival.conf")
    nights.content(first, switch("second", fix=in_passing), third, switch("rival", fix=rival))
    nights.configure(nights.folder_target(root))
    fixed = dict.fromkeys(("first", "second", "third"), "fixed")
    assert nights.outcomes(nights.run()) == {**fixed, "rival": "unfixed"}
    assert nights.modes("second") == ["health_failure", "passed"]
    assert nights.modes("rival") == ["health_failure", "scanner_rejected"]
