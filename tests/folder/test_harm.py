"""What a run and `evaluate --scan` make of a fix that takes something away."""

import re
from pathlib import Path

import pytest

from tests import nights, roots
from tests.command import spawn
from tests.corpus import CORPUS, needs_corpus
from tests.explain.content import Content
from tests.nights import enable, switch
from tests.programs.rules import at_most, line

pytestmark = pytest.mark.parametrize("root", ["trixie"], indirect=True)

DEPLOY = "useradd -m deploy; echo '5 * * * * true' | crontab -u deploy -"
EXPIRES = enable("a") + "chage -E 2020-01-01 deploy\n"
ALLOW = "[[allow]]\nrule = 'a'\nreason = 'It has left.'\n"


def questions(events):
    return [event["reason"] for event in events if event.get("event") == "declined"]


def test_a_loss_is_a_question_that_names_it_and_site_toml_gives_consent(root):
    roots.run_isolated(root, DEPLOY, check=True)
    nights.content(switch("a", fix=EXPIRES))
    nights.configure(nights.folder_target(root), workers=("vendor",))
    assert nights.outcomes(nights.run()) == {"a": "unfixed"}
    (attempt,) = nights.attempts()
    assert (attempt["mode"], "deploy, who has a crontab" in attempt["reason"]) == ("health_failure", True)

    Path("site.toml").write_text(ALLOW + "targets = ['web-*']")
    assert nights.outcomes(nights.run()) == {"a": "unfixed"}
    Path("site.toml").write_text(ALLOW + "targets = ['ima*']")
    assert nights.outcomes(nights.run()) == {"a": "fixed"}
    assert "allowed" in [warning["code"] for warning in nights.attempts()[-1]["warnings"]]


def test_consent_does_not_cover_a_side_effect_and_the_report_says_what_works(root):
    nights.content(switch("a", fix=enable("a") + "echo umask 027 >/etc/profile.d/a.sh"))
    nights.configure(nights.folder_target(root))
    nights.scripts("a", enable("a") + "echo nonsense >/etc/profile.d/a.sh")
    Path("site.toml").write_text(ALLOW)
    assert nights.outcomes(nights.run()) == {"a": "fixed"}
    assert nights.modes("a") == ["health_failure", "passed"]
    assert "a user can start /bin/sh" in " ".join(spawn("report", "changes").out.split())


def test_a_later_fix_may_not_end_the_stack_before_an_earlier_one(root):
    wheel = "auth required pam_wheel.so use_uid"
    su = {
        "name": "su",
        "file": "/etc/pam.d/su",
        "pattern": f"^{wheel}$",
        "fix": f"echo {wheel} >>/etc/pam.d/su",
    }
    nights.content(
        su, switch("b", fix=enable("b") + "echo auth sufficient pam_permit.so >>/etc/pam.d/common-auth")
    )
    nights.configure(nights.folder_target(root), "run.group = 1")
    assert nights.outcomes(nights.run()) == {"su": "fixed", "b": "unfixed"}
    assert "put su out of force" in nights.attempts("b")[0]["reason"]


def test_a_rules_own_comparison_tells_what_is_looser_in_an_unknown_file(root):
    (root / "etc/app.conf").write_text("tries 2\n")
    content = Content()
    content.add_rule("tries", line("/etc/app.conf", r"^tries (\d+)$", at_most(4))(content))
    content.add_rule("other", line("/etc/app.conf", "^safe$")(content))
    Path("content.xml").write_bytes(content.data_stream(Path.cwd()).read_bytes())
    nights.configure(nights.folder_target(root))
    nights.scripts("other", "printf 'safe\\ntries 4\\n' >/etc/app.conf", "echo safe >>/etc/app.conf")
    nights.run()
    assert "loosen `tries 2` in /etc/app.conf to `tries 4`" in nights.attempts()[0]["reason"]
    assert (root / "etc/app.conf").read_text() == "tries 2\nsafe\n"


def test_evaluate_compares_with_the_mark(root):
    roots.run_isolated(root, DEPLOY, check=True)
    nights.content(switch("a"))
    nights.configure(nights.folder_target(root))
    assert spawn("mark").code == 0
    roots.run_isolated(root, EXPIRES, check=True)
    ran = spawn("evaluate", "--scan", "--json", rule="a")
    assert (ran.code, ran.json["losses"][0]["what"]) == (
        1,
        "expire the password of deploy, who has a crontab",
    )


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (ALLOW.replace("reason", "raeson"), "closest: reason"),
        (ALLOW.replace("'a'", "'nope'"), "no rule nope"),
    ],
)
def test_a_mistake_in_site_toml_is_named(root, text, named):
    nights.content(switch("a"))
    nights.configure(nights.folder_target(root))
    Path("site.toml").write_text(text)
    ran = spawn("run")
    assert (ran.code, named in ran.err) == (2, True), ran.err


@needs_corpus
@pytest.mark.parametrize("case", sorted(CORPUS.glob("harm/*")), ids=lambda case: case.name)
def test_the_real_programs_find_no_harm_after_a_run(root, case):
    rules = re.search("Rules: (.*)", (case / "README").read_text())[1].split(", ")
    roots.run_isolated(root, (case / "setup.sh").read_text(), check=True)
    Path("content.xml").symlink_to(case / "ds.xml.xz")
    nights.configure(nights.folder_target(root), workers=("scripts", "vendor", "derive"))
    if (case / "fix.sh").exists():
        nights.scripts(rules[0], (case / "fix.sh").read_text())
    events = nights.run(*(word for rule in rules for word in ("--rule", rule)))
    truth = roots.run_isolated(root, (case / "truth.sh").read_text())
    if truth.returncode:  # Then nothing may have been kept, and a person must have been asked.
        assert questions(events), truth
        assert "ACCEPT" not in [attempt["verdict"] for attempt in nights.attempts()], truth
