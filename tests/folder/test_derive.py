"""The `derive` worker in a run: its rounds, its questions, conflicts, and what `reuse` makes of its fixes."""

from pathlib import Path

import pytest

from tests import nights, roots
from tests.command import spawn

SSHD = "/etc/ssh/sshd_config"


def setting(name, key, value, file="/etc/app.conf", separator="="):
    return {"name": name, "file": file, "pattern": rf"^{key}{separator}(\S+)$", "value": value}


def rules_in_report():
    (target,) = spawn("report", "run", "--json").json["targets"]
    return {rule["rule"].removeprefix(nights.full("")): rule for rule in target["rules"]}


def test_two_rules_that_cannot_both_pass_are_reported_once_and_the_questions_together(root):
    who = {"name": "who", "file": SSHD, "pattern": r"^AllowUsers (\S+)$"}
    nights.content(setting("forward", "Forward", "yes"), setting("quiet", "Forward", "no"), who)
    nights.configure(nights.folder_target(root), workers=["derive"])
    assert nights.outcomes(nights.run()) == {"forward": "fixed", "quiet": "unfixed", "who": "unfixed"}
    assert [attempt["mode"] for attempt in nights.attempts()] == ["passed"]

    rules = rules_in_report()
    assert rules["quiet"]["conflicts_with"] == nights.full("forward")
    assert "who may log in" in rules["who"]["needs_person"]
    report = spawn("report", "run").out
    assert report.count("quiet and forward cannot both pass") == 1
    assert "Questions for a person (2)" in report
    assert "who may log in" in spawn("report", "html", out="-").out


def time_daemon(name, rival):
    """A rule that wants a package which displaces its rival."""
    fields = f"Package {name} Version 1 Architecture all Maintainer - Description -"
    fields += f" Conflicts {rival} Replaces {rival}"
    fix = f"""cd /run; mkdir -p {name}/DEBIAN; printf '%s: %s\\n' {fields} >{name}/DEBIAN/control
        dpkg-deb --build {name} && dpkg --install {name}.deb"""
    return {"name": name, "package": name, "fix": fix}


@pytest.mark.parametrize("root", ["bookworm", "trixie"], indirect=True)
def test_packages_that_exclude_each_other_are_a_conflict_after_one_attempt(root):
    rivals = time_daemon("sundial", "hourglass"), time_daemon("hourglass", "sundial")
    nights.content(*rivals, {**rivals[1], "name": "hourglass_too"})
    nights.configure(nights.folder_target(root), workers=["vendor", "derive"])
    assert nights.outcomes(nights.run()) == {
        "sundial": "fixed",
        "hourglass": "unfixed",
        "hourglass_too": "unfixed",
    }
    assert (len(nights.attempts("hourglass")), nights.attempts("hourglass_too")) == (1, [])
    assert rules_in_report()["hourglass_too"]["conflicts_with"] == nights.full("sundial")
    rule = rules_in_report()["hourglass"]
    assert rule["conflicts_with"] == nights.full("sundial")
    assert "to install hourglass for the first removes sundial" in rule["needs_person"]


PUBLISH_RIVALS = """
mkdir -p /srv/packages; cd /srv/packages
for name in sundial hourglass; do
    mkdir -p /run/$name/DEBIAN
    printf '%s: %s\\n' Package $name Version 1 Architecture all Maintainer - Description - \\
        Provides clock Conflicts clock Replaces clock >/run/$name/DEBIAN/control
    dpkg-deb --build /run/$name $name.deb >/dev/null; dpkg-deb --field $name.deb
    printf 'Filename: ./%s\\nSize: %s\\n' $name.deb $(stat -c %s $name.deb)
    printf 'SHA256: %.64s\\n\\n' "$(sha256sum $name.deb)"
done >Packages
echo 'deb [trusted=yes] file:/srv/packages ./' >/etc/apt/sources.list
apt-get update; dpkg --install sundial.deb
"""


@pytest.mark.parametrize(("others", "outcome"), [(["sundial"], "unfixed"), ([], "fixed")])
def test_with_package_lists_that_takes_no_attempt(root, others, outcome):
    roots.run_isolated(root, PUBLISH_RIVALS, check=True)
    nights.content(*({"name": name, "package": name} for name in ("hourglass", *others)))
    nights.configure(nights.folder_target(root), workers=["derive"])
    assert nights.outcomes(nights.run()) == {"hourglass": outcome}
    if others:
        assert nights.attempts() == []
        assert "hourglass for the first removes sundial" in rules_in_report()["hourglass"]["needs_person"]


def test_the_next_round_also_mends_the_rule_that_the_first_broke(root):
    (root / "etc/app.conf").write_text("Level=1\n")
    line = {"name": "old", "file": "/etc/app.conf", "pattern": r"^Level=1$"}
    nights.content(line, setting("new", "Level", "2"))
    nights.configure(nights.folder_target(root), workers=["derive"])
    nights.run()
    first, second = nights.attempts("new")
    assert "Level=1" in first["regressions"]["explanations"][nights.full("old")]
    assert first["reason"].startswith("The fix causes a regression")
    assert ("Level=1" in first["fix"]["script"], "Set `Level=1`" in second["fix"]["script"]) == (False, True)
    assert "now failing: old" in rules_in_report()["new"]["needs_person"]


@pytest.mark.parametrize("root", ["trixie"], indirect=True)
def test_it_puts_in_force_what_another_worker_only_got_to_pass(root):
    (root / "etc/ssh/sshd_config.d/site.conf").write_text("PermitRootLogin yes\n")
    rule = setting("root", "PermitRootLogin", "no", SSHD, " ")
    nights.content({**rule, "fix": f"echo 'PermitRootLogin no' >>{SSHD}"})
    nights.configure(nights.folder_target(root), workers=["vendor", "derive"])
    nights.run()
    made = [(each["worker"], each["effective"]["status"]) for each in nights.attempts("root")]
    assert made == [("vendor", "unmet"), ("derive", "met")]
    assert rules_in_report()["root"]["standing"] == "fixed"


def test_a_rule_whose_fix_breaks_health_gets_a_question(root):
    nights.content(setting("sick", "Sick", "yes", "/etc/broken"))
    nights.configure(nights.folder_target(root), workers=["derive"])
    nights.run()
    assert "what its fix breaks (app" in rules_in_report()["sick"]["needs_person"]
    nights.run()
    assert nights.modes("sick")[-1] == "refused" and rules_in_report()["sick"]["needs_person"]
    assert spawn("advise", "--json", rule="sick").json["type"] == "ANOTHER_WORKER"


def test_a_rule_whose_fix_the_host_refuses_gets_a_question(root):
    nights.content({"name": "absent", "package": "in-no-repository"})
    nights.configure(nights.folder_target(root), workers=["derive"])
    nights.run()
    assert "apt cannot find the package in-no-repository" in rules_in_report()["absent"]["needs_person"]


@pytest.mark.parametrize("root", ["trixie"], indirect=True)
def test_a_pass_that_no_edit_puts_in_force_gets_a_question(root):
    (root / "etc/default/ssh").write_text('SSHD_OPTS="-o PermitRootLogin=yes"\n')
    nights.content(setting("root", "PermitRootLogin", "no", SSHD, " "))
    nights.configure(nights.folder_target(root), workers=["derive"])
    nights.run()
    assert "from /etc/default/ssh" in rules_in_report()["root"]["needs_person"]


def test_what_a_package_breaks_is_mended_without_installing_it_bare_once_more(root):
    (root / "etc/app.conf").write_text("Level=2\n")
    package = time_daemon("sundial", "hourglass")
    nights.content(
        {**package, "fix": package["fix"] + "\necho Level=1 >/etc/app.conf"}, setting("old", "Level", "2")
    )
    nights.configure(nights.folder_target(root), workers=["vendor", "derive"])
    nights.run()
    script = nights.attempts("sundial")[1]["fix"]["script"]
    assert "install --yes sundial" in script and "Level=2" in script


def test_a_fix_is_not_reused_once_the_profile_wants_another_value(root, tmp_path):
    def night(place, name, value, workers):
        rule = setting("tries", "Tries", value)
        nights.content({**rule, "fix": "echo Tries=SUB >/etc/app.conf"})
        content = (
            Path("content.xml").read_text().replace("SUB", '<sub idref="xccdf_org.example_value_tries"/>')
        )
        own = f'<Value id="xccdf_org.example_value_tries"><value>{value}</value></Value>\n<Rule '
        Path("content.xml").write_text(content.replace("<Rule ", own))
        nights.configure(nights.folder_target(place, name), workers=workers)
        nights.run()
        return [each["worker"] for each in nights.attempts("tries") if each["target"] == name]

    assert night(root, "first", 3, ["vendor"]) == ["vendor"]
    for name, value, workers in (("same", 3, ["reuse"]), ("stricter", 2, ["vendor"])):
        with roots.overlay("bookworm", tmp_path / name) as other:
            assert night(other, name, value, ["reuse", "vendor"]) == workers


@pytest.mark.parametrize(("harm", "outcome"), [("", "fixed"), ("usermod --shell /bin/false root", "unfixed")])
def test_a_package_goes_first_and_is_tried_in_full_once_it_comes_with_its_repair(root, harm, outcome):
    (root / "etc/old.conf").write_text("enabled yes\n")
    gate = {"name": "gate", "package": "gate", "fix": f"{nights.INSTALL_GATE}rm /etc/old.conf\n{harm}"}
    nights.content(nights.switch("early"), nights.switch("old"), gate)
    nights.configure(nights.folder_target(root), workers=["vendor"])
    events = nights.run()
    assert nights.outcomes(events) == {"gate": outcome, "early": "fixed"}
    assert next(event["rule"] for event in events if event["event"] == "rule_begun") == nights.full("gate")
    plain, repaired = nights.attempts("gate")
    assert (plain["still_works"], bool(repaired["still_works"])) == ([], True)


def test_an_error_that_the_whole_content_gives_too_is_not_blamed_on_the_slice(root):
    nights.content(nights.switch("odd", pattern="(unclosed"))
    (root / "etc/odd.conf").touch()
    nights.configure(nights.folder_target(root), workers=["vendor"])
    assert "slice_failed" not in [event.get("code") for event in nights.run()]
    assert [attempt["scan"]["result"] for attempt in nights.attempts("odd")] == ["error"]
