"""The plan's file, and the class of a step."""

import codecs
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from harness.config.site import Site, load_site
from harness.core.delta import ChangeKind, HostChange, ResourceState
from harness.errors import HarnessError
from harness.rollout.classes import StepClass, class_of
from harness.rollout.fleet import parse_batches
from harness.rollout.plan import Plan, ProvenWith, Step, as_text, read_plan, with_script
from tests.export.fixes import BREAKOUTS, CONTROLS, accept

FILE = Path("plan.toml")


@pytest.fixture
def planned(cli):
    def plan(*arguments):
        ran = cli("plan", *arguments, out=FILE)
        assert ran.code == 0, ran.err
        return read_plan(FILE)

    return plan


def edited(plan):
    return [step.rule for step in plan.steps if plan.is_edited(step)]


@settings(max_examples=60)
@given(st.binary() | st.text("'\"\\\n\r\t a\u202e\x7f").map(str.encode), st.text())
def test_any_script_and_text_are_read_back_as_they_were_and_nothing_hides(data, text):
    script = data.decode(errors="surrogateescape")
    step = Step(rule="r", title=text, kind=StepClass.FILES, comes_back=text, values={text: text}, script="")
    plan = Plan(format=1, proven_with=ProvenWith(text), steps=(with_script(step, script),))
    written = as_text(plan, [text])
    FILE.write_text(written)
    assert (read_plan(FILE), plan.steps[0].code) == (plan, script)
    assert written.replace("\n", "").replace("\t", "").isprintable()


def test_it_is_the_same_each_time_and_a_script_stands_as_it_is(planned):
    script = "sed -i 's/^\\s*a\"/b/' /etc/a\n"
    accept("a", script)
    accept("b", BREAKOUTS + CONTROLS)
    planned()
    first = FILE.read_text()
    assert edited(planned()) == [] and FILE.read_text() == first
    assert f"script = '''\n{script}'''" in first and "id-a" not in first


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("[[step]]", "# Approved.\n[[step]]").rstrip().encode(),
    ],
    ids=["CRLF", "BOM", "UTF-16", "comments"],
)
def test_a_plan_as_editors_save_it_is_the_same_plan(planned, save):
    accept("a", "echo é >/etc/a\necho b >/etc/b\n")
    plan = planned()
    FILE.write_bytes(save(FILE.read_text()))
    assert read_plan(FILE) == plan


def test_an_edit_shows_in_its_step_and_one_of_the_header_in_all(planned):
    accept("a", "echo 1 >/etc/a\n")
    accept("b", "update-grub\n")
    planned()
    text = FILE.read_text()
    for old, new, rules in [
        ("echo 1", "echo 2", ["a"]),
        ('class = "boot loader"', 'class = "files"', ["b"]),
        ('twin = "web01"', 'twin = "other"', ["a", "b"]),
        (text[text.index("[[step]]") : text.rindex("[[step]]")], "", []),
    ]:
        FILE.write_text(text.replace(old, new))
        assert edited(read_plan(FILE)) == rules


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("format = 1", "format = 2", "format"),
        ("script =", "scirpt =", "unknown key step[0].scirpt"),
        ("[proven_with]", "[target]", "is not a plan"),
        ("[[step]]", "<<<<<<< HEAD", "not valid TOML"),
        ("[[step]]", "[[step]]\nremoves = ['--force-all']", "removes"),
    ],
)
def test_a_bad_plan_is_refused_with_its_cause(planned, cli, old, new, said):
    accept("a", "true")
    planned()
    FILE.write_text(FILE.read_text().replace(old, new))
    ran = cli("apply", FILE, "--json")
    assert (ran.code, ran.json["error"]["code"]) == (2, "plan_invalid") and said in ran.json["error"][
        "message"
    ]


def test_rules_are_picked_and_a_secret_is_left_out(planned, cli):
    for name in ("a1", "a2", "b"):
        accept(name, f"touch /etc/{name}")
    accept("c", "APP_TOKEN=Hunter22 true")
    assert [step.rule for step in planned("--rule", "a*", "--except", "a2").steps] == ["a1"]
    assert [step.rule for step in planned().steps] == ["a1", "a2", "b"]
    assert "Hunter22" not in FILE.read_text() and "# Left out: c (attempt" in FILE.read_text()
    assert "no rule zz" in cli("plan", "--except", "zz").err


def test_it_names_the_answers_and_refuses_a_site_that_has_others(planned):
    accept("a", "true")
    Path("site.toml").write_text("values.var_x = 16\nanswers.ssh_allowed_groups = ['admins']")
    plan, site = planned(), load_site(None, None)
    assert tomllib.loads(FILE.read_text())["proven_with"]["answers"] == {"ssh_allowed_groups": ["admins"]}
    assert plan.site_from(Site()) == plan.site_from(site) == site
    with pytest.raises(HarnessError, match=r"another values\.var_x"):
        plan.site_from(replace(site, values={"var_x": 8}))


def changed(path, kind=ChangeKind.MODIFIED, diff="@@\n+x\n", **states):
    return HostChange(path=path, kind=kind, diff=diff, **states)


ONLY_MODE = {"diff": None, "before": ResourceState(mode="0644"), "after": ResourceState(mode="0600")}


@pytest.mark.parametrize(
    ("script", "changes", "kind"),
    [
        ("./unknown", [changed("/etc/issue")], "files"),
        ("./unknown", [changed("/boot/grub/grub.cfg", **ONLY_MODE)], "modes"),
        ("./unknown", [changed("/etc/default/grub")], "boot loader"),
        ("./unknown", [changed("/home/ann/.rhosts", ChangeKind.DELETED)], "deleting users' files"),
        (
            "./unknown",
            [changed("/etc/audit/rules.d/z.rules", diff="@@\n+-e 2\n")],
            "immutable or halting audit",
        ),
        ("echo 'disk_full_action = HALT' >>/etc/audit/auditd.conf", [], "immutable or halting audit"),
        ("sysctl -w kernel.modules_disabled=1", [], "one-way sysctl"),
        ("sysctl -w fs.suid_dumpable=0", [], "sysctls"),
        ("apt-get install -y ufw; ufw --force enable", [], "firewall"),
        ("systemctl enable --now nftables.service", [], "firewall"),
        ("apt-get remove -y rsync", [], "packages"),
        ("nmcli radio all off", [], "network"),
        ("update-crypto-policies --set FIPS", [], "crypto policy"),
        ("setsebool -P deny_ptrace on", [], "SELinux"),
        ("chage -M 90 ann", [], "accounts"),
    ],
)
def test_the_class_follows_from_the_script_or_from_what_it_did(script, changes, kind):
    assert class_of(script, changes) == kind


@pytest.mark.parametrize("text", ["0", "1,,2", "101%", "-1", "a"])
def test_bad_batches_are_refused(text):
    with pytest.raises(HarnessError, match="--batches"):
        parse_batches(text)
