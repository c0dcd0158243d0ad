"""Fixes on a host that enforces SELinux: their labels, their denials, and SELinux's own settings."""

import pytest

from harness import programs
from harness.config.target import HealthSettings, ScanSettings
from harness.core import survey
from harness.core.delta import Changed
from harness.programs.selinux import CONFIG, Selinux
from harness.target.target import open_target
from tests import nights
from tests.command import spawn
from tests.explain.content import Content, bits, field
from tests.labs import made_pristine
from tests.nights import enable, switch
from tests.programs.system import OWN, System

pytestmark = [pytest.mark.vm, pytest.mark.slow]

NOTHING = Changed([], frozenset(), frozenset())
BOOLEAN = "httpd_can_network_connect"
MISLABELLED = "restorecon -nvR /etc /var/www /root /home | cat"
SET_UP = """
echo old >/etc/chosen.conf; chcon -t net_conf_t /etc/chosen.conf
mkdir -p /etc/site; chcon -t httpd_config_t /etc/site
"""


def moved(name, path):
    fix = f"new=$(mktemp); echo 'enabled yes' >$new; chmod 644 $new; mv $new {path}"
    return switch(name, file=path, fix=fix)


RULES = (
    switch("denial"),
    moved("moved", "/etc/moved.conf"),
    moved("chosen", "/etc/chosen.conf"),
    moved("in_chosen_folder", "/etc/site/new.conf"),
    switch(
        "folder",
        file="/etc/nginx/more/deep/a.conf",
        fix="mkdir -p /tmp/more/deep; echo 'enabled yes' >/tmp/more/deep/a.conf; mv /tmp/more /etc/nginx",
    ),
    switch("created", file="/etc/cron.allow", pattern="^root$", fix="echo root >/etc/cron.allow"),
    switch(
        "copied",
        file="/etc/hosts",
        pattern="^127.0.0.9 nine$",
        fix="{ cat /etc/hosts; echo 127.0.0.9 nine; } >/tmp/hosts; cp -a /tmp/hosts /etc/hosts",
    ),
    switch("sed", file="/etc/nginx/nginx.conf", fix="sed -i '1i # hardened' /etc/nginx/nginx.conf")
    | {"pattern": "^# hardened$"},
    {
        "name": "sysctl",
        "file": "/etc/sysctl.d/90-a.conf",
        "pattern": r"^vm\.swappiness = (\d+)$",
        "value": "7",
    },
    switch("worker", fix=None),
)
PYTHON_FIX = """#!/usr/bin/python3
import os
with open("/root/new", "w") as new:
    new.write("enabled yes\\n")
os.rename("/root/new", "/etc/worker.conf")
"""
# nginx goes on serving its page, so only the denial shows that it cannot reach the folder.
DENIED_FIX = """
sed -i '0,/try_files $uri/ s,try_files $uri,try_files /private/x $uri,' /etc/nginx/sites-available/default
mkdir /srv/private; echo secret >/srv/private/x; ln -s /srv/private /var/www/html/private
systemctl reload nginx
"""


def output(host, script):
    done = host.apply(f"set -e\n{script}", 300)
    assert done.ok, done.output
    return done.text


def set_up(host):
    """As an admin would. A fix's new files would get the policy's labels."""
    assert host.connection.shell(f"set -e; umask 022\n{SET_UP}").ok


def types(host, *paths):
    return [label.split(":")[2] for label in output(host, f"stat -c %C {' '.join(paths)}").split()]


def assert_labels_are_right(host):
    mislabelled = [line.split()[2] for line in output(host, MISLABELLED).splitlines()]
    assert sorted(mislabelled) == ["/etc/chosen.conf", "/etc/site", "/etc/site/new.conf"]
    assert types(host, "/etc/chosen.conf", "/etc/site/new.conf") == ["net_conf_t", "httpd_config_t"]


@pytest.fixture
def system(selinux_lab, tmp_path):
    content = Content()
    mode = content.line_test(CONFIG, "^SELINUX=(.*)$", field("subexpression", "enforcing"), first_only=True)
    content.add_rule("mode", mode)
    boolean = content.object("selinuxboolean", field("name", BOOLEAN))
    content.add_rule("boolean", content.test("selinuxboolean", boolean, *bits(current_status=True)))
    label = content.object("selinuxsecuritycontext", field("filepath", "/var/lib/tally.db"))
    content.add_rule("label", content.test("selinuxsecuritycontext", label, field("type", "faillog_t")))
    scan = ScanSettings(content=content.data_stream(tmp_path))
    with open_target(selinux_lab.target, HealthSettings(), scan) as target:
        yield System(target, OWN)


def test_a_run_and_its_export_leave_the_right_labels_and_a_denial_is_reverted(selinux_lab):
    nights.content(*RULES)
    nights.configure(nights.target(selinux_lab), workers=("scripts", "vendor", "derive"))
    nights.scripts("worker", PYTHON_FIX)
    nights.scripts("denial", enable("denial") + DENIED_FIX)
    with open_target(selinux_lab.target, HealthSettings(), selinux_lab.scan) as target:
        set_up(target.host)
        events = nights.run()
        assert_labels_are_right(target.host)
    assert nights.outcomes(events) == {rule["name"]: "fixed" for rule in RULES}
    reverted = {each["rule"]: each["reason"] for each in nights.attempts() if each["verdict"] != "ACCEPT"}
    assert "new SELinux denial for nginx.service (httpd_t is denied" in reverted.pop(nights.full("denial"))
    assert not reverted

    with open_target(made_pristine(selinux_lab).target, HealthSettings(), selinux_lab.scan) as target:
        set_up(target.host)
        # Not as a fix, which would get its labels from the harness.
        export = spawn("export", "script").out.encode()
        done = target.host.connection.shell("cat >/run/x; bash /run/x", stdin=export, timeout=600)
        assert "A reboot is due" in done.text, done.output
        assert_labels_are_right(target.host)


def test_the_trials_work_and_cause_no_loss(system):
    before = system.host.survey(None)
    assert not [findings.error for findings in before.values() if findings.error]
    assert not [each for findings in before.values() for each in findings.abilities if not each.works]
    # These are confined, and so denied the files that they inherit from the fix.
    assert "unconfined_u" in output(system.host, "auditctl -s; useradd new; semanage login --list")
    after = system.host.survey(None)
    assert not [*survey.lost_abilities(before, after), *programs.loosened(before, after)]


def test_odd_names_and_labels_that_a_fix_sets_itself(system):
    host = system.host
    output(host, "touch /etc/own /etc/kind /var/lib/moved-on; chcon -t net_conf_t /etc/kind")
    script = """
    cd /tmp; touch ' a  b ' $'line\\nbreak' '$(x)]*' $'\\xff'; ln -s /etc/shadow link
    mv ' a  b ' line* '$(x)]*' $'\\xff' link /etc
    rm /etc/kind; mkdir /etc/kind; rm -rf /tmp/*
    chcon -t net_conf_t /etc/own
    semanage fcontext -a -t faillog_t /var/lib/moved-on; echo >/var/lib/moved-on; restorecon /var/lib/moved-on
    exit 3
    """
    assert host.apply(script, 600).code == 3
    assert types(host, "/etc/own", "/var/lib/moved-on", "/etc/shadow") == [
        "net_conf_t",
        "faillog_t",
        "shadow_t",
    ]
    assert [line.split()[2] for line in output(host, MISLABELLED).splitlines()] == ["/etc/own"]


def test_the_mode_is_in_force_only_if_the_kernel_has_it(system):
    before = system.host.survey(NOTHING)
    output(system.host, "setenforce 0")
    (loss,) = programs.loosened(before, system.host.survey(NOTHING))
    assert loss.what == "loosen the running mode in SELinux from enforcing to permissive"
    result, effective = system.judge("mode")
    assert (result, effective.status, effective.value, effective.when) == (
        "pass",
        "unmet",
        "permissive",
        "now",
    )
    system.fix("mode")
    assert system.judge("mode")[1].status == "met"

    output(system.host, f"setenforce 0; sed -i s/^SELINUX=.*/SELINUX=permissive/ {CONFIG}")
    system.assert_one_fix_is_enough("mode")
    assert output(system.host, "getenforce") == "Enforcing\n"


@pytest.mark.parametrize(
    ("rule", "script", "when"),
    [
        ("boolean", f"setsebool {BOOLEAN} on", "after boot"),
        ("label", "chcon -t faillog_t /var/lib/tally.db", "after a relabel"),
    ],
)
def test_what_the_policy_does_not_store_is_not_in_force(system, rule, script, when):
    output(system.host, "touch /var/lib/tally.db")
    for_failure = system.derive(rule).script
    output(system.host, script)
    result, effective = system.judge(rule)
    assert (result, effective.status, effective.when) == ("pass", "unmet", when)
    assert system.derive(rule).script == for_failure.replace(" true", " on")
    output(system.host, for_failure)
    result, effective = system.judge(rule)
    assert (result, effective.status) == ("pass", "met")


def test_denials_are_read_from_the_journal_without_auditd(system):
    host = system.host
    output(
        host, "kill $(pidof auditd); while pidof auditd; do sleep 1; done; sysctl kernel.printk_ratelimit=0"
    )
    before = Selinux().abilities(host.reader())
    output(host, "chcon -t shadow_t /var/www/html/*")
    new = {denial for each in Selinux().abilities(host.reader()) for denial in each.denials}
    new -= {denial for each in before for denial in each.denials}
    assert "httpd_t is denied `getattr` on a file of type shadow_t" in new
