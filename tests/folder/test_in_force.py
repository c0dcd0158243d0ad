"""What a run and `evaluate --scan` make of a pass that is not real, and of a scanner that is blind."""

import json
import sys
from pathlib import Path

import pytest

from tests import nights
from tests.command import spawn

pytestmark = pytest.mark.parametrize("root", ["trixie"], indirect=True)

SITE = "/etc/ssh/sshd_config.d/10-site.conf"
APPEND = "echo 'PermitRootLogin no' >>/etc/ssh/sshd_config\n"
RULE = {"name": "root", "file": "/etc/ssh/sshd_config", "pattern": r"^PermitRootLogin (\w+)$", "value": "no"}
KEEP = "policy.on_ineffective = 'warn'"
DECLINES = """
import json, pathlib, sys
pathlib.Path("brief.json").write_text(sys.stdin.read())
print(json.dumps({"hypothesis": "The site's file is not mine to change."}))
"""


def site_allows_root(root):
    Path(f"{root}{SITE}").write_text("PermitRootLogin yes\n")


def reported():
    (report,) = spawn("report", "run", "--json").json["targets"]
    (rule,) = report["rules"]
    return rule


def with_a_worker_that_declines():
    Path("worker.py").write_text(DECLINES)
    config = Path("harness.toml")
    worker = f"[[worker]]\nkind = 'command'\ncommand = {json.dumps([sys.executable, 'worker.py'])}\n"
    config.write_text(config.read_text() + worker)


def test_an_ineffective_pass_is_reverted_as_no_harm_and_the_next_worker_is_told(root):
    site_allows_root(root)
    nights.content({**RULE, "fix": APPEND})
    nights.configure(nights.folder_target(root))
    with_a_worker_that_declines()
    assert nights.outcomes(nights.run()) == {"root": "unfixed"}
    assert APPEND not in (root / "etc/ssh/sshd_config").read_text()

    (attempt,) = nights.attempts()
    assert [check["name"] for check in attempt["health"]["checks"] if not check["ok"]] == ["effective"]
    (told,) = json.loads(Path("brief.json").read_text())["attempts"]
    assert [(each["cause"], each["path"]) for each in told["explanation"]["findings"]] == [
        ("not_in_force", SITE)
    ]
    assert reported()["suggestion"] is None
    assert spawn("replay", "--json").code == 0


def test_so_a_rule_ends_with_one_fix(root):
    site_allows_root(root)
    nights.content({**RULE, "fix": APPEND})
    nights.configure(nights.folder_target(root), workers=("reuse", "vendor", "derive"))
    assert nights.outcomes(nights.run()) == {"root": "fixed"}
    assert [attempt["worker"] for attempt in nights.attempts() if attempt["verdict"] == "ACCEPT"] == [
        "derive"
    ]
    assert (reported()["standing"], reported()["effective"]["status"]) == ("fixed", "met")


def test_a_policy_can_keep_it_and_the_rule_fails_all_the_same(root):
    site_allows_root(root)
    nights.content({**RULE, "fix": APPEND})
    nights.configure(nights.folder_target(root), KEEP)
    with_a_worker_that_declines()
    assert nights.outcomes(nights.run()) == {"root": "unfixed"}

    (attempt,) = nights.attempts()
    assert [warning["code"] for warning in attempt["warnings"]] == ["ineffective_pass"]
    assert SITE in attempt["warnings"][0]["message"]
    brief = json.loads(Path("brief.json").read_text())
    assert [(each["cause"], each["path"]) for each in brief["explanation"]["findings"]] == [
        ("not_in_force", SITE)
    ]
    assert "Debian" in brief["host"]["system"]
    assert "+PermitRootLogin no" in brief["attempts"][0]["changes"]

    assert (reported()["standing"], reported()["after"], reported()["not_in_force"]) == ("open", "fail", True)
    assert "not mine to change" in spawn("report", "run").out
    assert "not in force" in spawn("export", "script", out="-").err
    assert "<STATUS>Open" in spawn("export", "checklist", out="-").out


def test_after_one_that_was_kept_only_a_fix_that_takes_effect_is(root):
    site_allows_root(root)
    nights.content({**RULE, "fix": APPEND})
    nights.configure(nights.folder_target(root), KEEP)
    nights.scripts("root", "echo '# tried' >>/etc/issue\n" + APPEND, "touch /etc/useless", f"rm {SITE}")
    assert nights.outcomes(nights.run()) == {"root": "fixed"}
    assert nights.modes("root") == ["passed", "health_failure", "passed"]
    assert (reported()["standing"], reported()["effective"]["status"]) == ("fixed", "met")
    assert not (root / "etc/useless").exists()
    exported = spawn("export", "script", out="-").out
    assert ("# tried" in exported, f"rm {SITE}" in exported) == (True, True)


def test_a_false_pass_that_another_rules_fix_mends_needs_none_of_its_own(root):
    site_allows_root(root)
    with (root / "etc/ssh/sshd_config").open("a") as config:
        config.write("PermitRootLogin no\n")
    nights.content(
        nights.switch("first", fix=f"rm {SITE}\n{nights.enable('first')}"), {**RULE, "fix": APPEND}
    )
    nights.configure(nights.folder_target(root))
    assert nights.outcomes(nights.run()) == {"first": "fixed", "root": "cured"}


def test_a_rule_that_another_fix_only_seems_to_cure_gets_its_turn(root):
    site_allows_root(root)
    nights.content(nights.switch("first", fix=APPEND + nights.enable("first")), {**RULE, "fix": f"rm {SITE}"})
    nights.configure(nights.folder_target(root))
    assert nights.outcomes(nights.run()) == {"first": "fixed", "root": "fixed"}


@pytest.mark.parametrize(("value", "kind"), [("no", "scanner_blind"), ("yes", "fix_wrong")])
def test_three_right_fixes_make_another_gap_than_three_wrong_ones(root, value, kind):
    Path(f"{root}/etc/ssh/sshd_config.d/99-site.conf").write_text("PermitRootLogin yes\n")
    nights.content(RULE)
    nights.configure(nights.folder_target(root))
    with_a_worker_that_declines()
    nights.scripts(
        "root", *(f"echo 'PermitRootLogin {value}' >/etc/ssh/sshd_config.d/{n}.conf" for n in range(3))
    )
    nights.run()
    assert [attempt["gap_kind"] for attempt in nights.attempts()] == [kind] * 3
    (gap,) = spawn("report", "gaps", "--json").json["gaps"]
    payload = nights.attempts()[-1]["reengagement"]
    for told in (gap, payload):
        assert (told["gap_kind"], told["effective"]["output"]) == (kind, f"permitrootlogin {value}")

    is_blind = kind == "scanner_blind"
    note = spawn("export", "gap", rule="root").out
    assert ("Evidence of a false positive" in note, f"$ sshd -T\npermitrootlogin {value}" in note) == (
        is_blind,
        True,
    )
    assert ("Keep the meaning" in Path("brief.json").read_text()) is is_blind


def test_a_line_that_sshd_would_refuse_is_reverted_at_once(root):
    nights.content({**RULE, "fix": APPEND + "echo 'Ciphers rot13' >>/etc/ssh/sshd_config"})
    nights.configure(nights.folder_target(root))
    nights.run()
    (attempt,) = nights.attempts()
    assert (attempt["mode"], "Bad SSH2 cipher spec" in attempt["reason"]) == ("health_failure", True)


def test_evaluate_asks_the_programs_too(root):
    nights.content(RULE)
    nights.configure(nights.folder_target(root))
    (root / "etc/rsyslog.d/old.conf").write_text("$Nonsense on\n")
    Path("fix.sh").write_text(APPEND)
    config = root / "etc/ssh/sshd_config"

    config.write_text("Nonsense 1\nPermitRootLogin no\n")
    attempt = spawn("evaluate", "--scan", "--json", rule="root", fix="fix.sh").json
    assert [check["name"] for check in attempt["health"]["checks"] if not check["ok"]] == ["sshd loads"]

    config.write_text("Match User backup\nPermitRootLogin no\n")
    ran = spawn("evaluate", "--scan", rule="root", fix="fix.sh")
    assert (ran.code, "not in force" in ran.out) == (1, True)


def test_evaluate_asks_a_program_whose_file_only_got_another_mode(root):
    with (root / "etc/ssh/sshd_config").open("a") as config:
        config.write("PermitRootLogin no\n")
    nights.content(RULE)
    nights.configure(nights.folder_target(root))
    Path("fix.sh").write_text("chmod 666 /etc/sudoers\n")
    (root / "etc/sudoers").chmod(0o666)
    ran = spawn("evaluate", "--scan", rule="root", fix="fix.sh")
    assert (ran.code, "sudo loads" in ran.out) == (1, True)


@pytest.mark.parametrize(
    ("is_read", "workers", "tried"),
    [
        (False, ("vendor", "derive"), [("derive", "ACCEPT")]),
        (True, ("vendor", "derive"), [("vendor", "REVERT"), ("derive", "ACCEPT")]),
        (False, ("vendor",), [("vendor", "REVERT")]),
    ],
)
def test_a_script_that_writes_a_file_which_is_not_read_goes_after_a_derived_fix(
    root, is_read, workers, tried
):
    if is_read:
        (root / "etc/sysctl.d/99-sysctl.conf").symlink_to("../sysctl.conf")
    rule = {"name": "swap", "file": "/etc/sysctl.d/9.conf", "pattern": r"^vm\.swappiness = 7$"}
    nights.content({**rule, "fix": "echo 'vm.swappiness = 7' >>/etc/sysctl.conf"})
    nights.configure(nights.folder_target(root), workers=workers)
    nights.run()
    assert [(each["worker"], each["verdict"]) for each in nights.attempts()] == tried
