"""`harness apply` on a live host, through each fault that the guard is to survive."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests import live, nights
from tests.command import spawn
from tests.live import apply, applying, ended, outcomes, package, rehearse, step
from tests.nights import enable, switch

pytestmark = pytest.mark.vm
slow = pytest.mark.slow

BREAK = "touch /etc/broken"
POWER_CUT = "echo b >/proc/sysrq-trigger"
DENY_LOGINS = "echo 'DenyUsers lab' >/etc/ssh/sshd_config.d/deny.conf"
LEASE = "/run/remediation-harness/lease"
# A health check that waits for the test, once the fix has run.
GATE = "{name = 'gate', timeout = 300, command = 'while [ -e /etc/a.conf -a ! -e /run/go ]; do touch /tmp/waiting; sleep 1; done'}"  # noqa: E501


@pytest.fixture
def host(lab):
    host = live.LiveHost(lab)
    yield host
    print(host.run("cd /.remediation-harness; ls -l . changes/*; tail changes/*/{log,left}").stdout)


def with_gate(host):
    host.target = host.target.replace("health.check = [", f"health.check = [{GATE}, ")


def modes(name):
    return [each["mode"] for each in nights.attempts(name) if each["target"] == "live"]


def test_1_a_fix_that_denies_logins_goes_back_and_no_further_host_is_touched(host, root):
    rehearse(step("a"), step("b", DENY_LOGINS), step("c"))
    host.configure(nights.folder_target(root, "next", "[[target]]"))
    before = host.describe()
    assert outcomes(apply()) == (1, {"a": "kept", "b": "rolled_back"})
    after = host.describe()  # On a new login, so sshd was reloaded.
    assert after.pop("/etc/a.conf") and after == before
    assert not (root / "etc/a.conf").exists()
    assert (modes("a"), modes("b")) == (["passed"], ["health_failure"])

    undone = spawn("undo", rule="a", timeout=600)
    assert undone.code == 0, undone.err
    assert host.describe() == before


@slow
def test_2_with_sudo_broken_the_host_rolls_back_alone_and_locks_no_account(host, monkeypatch):
    # The fix also ends every root shell of ours, so that nobody can ask for the rollback.
    cut_off = "pkill -KILL -f 'while IFS= read -r lin[e]; do eval'"
    rehearse(step("a", f"sed -i 's/pam_unix.so/pam_deny.so/' /etc/pam.d/common-auth; {cut_off}"))
    host.sh(r"""
        echo lab:Secret-123 | chpasswd -c SHA512; mkdir /var/lib/tally
        printf '%s\n' 'dir = /var/lib/tally' 'deny = 3' >/etc/security/faillock.conf
        printf 'auth %s\n' 'required pam_faillock.so preauth' '[success=1 default=bad] pam_unix.so' \
            '[default=die] pam_faillock.so authfail' 'required pam_permit.so' >/etc/pam.d/common-auth
        echo 'lab ALL=(ALL) ALL, NOPASSWD: /usr/bin/bash' >/etc/sudoers.d/lab
    """)
    monkeypatch.setenv("SUDO_SECRET", "Secret-123")
    host.configure("sudo_password_env = 'SUDO_SECRET'\n")
    before = host.describe()
    assert outcomes(apply()) == (1, {"a": "rolled_back"})
    assert host.describe() == before
    _user, _heading, *failures = host.sh("faillock --dir /var/lib/tally --user lab").splitlines()
    assert failures == []


def test_3_a_killed_harness_leaves_the_host_as_it_was_and_the_next_goes_on(host):
    count = "echo run >>/var/log/{}.runs"
    rehearse(step("z", count.format("z")), step("a", count.format("a")))
    with_gate(host)
    host.configure(confirm_timeout=20)
    Path("harness.toml").write_text("run.group = 1\n" + Path("harness.toml").read_text())
    with applying() as process:
        host.wait_for("test -e /tmp/waiting")
        process.kill()
    host.wait_for_verdict()
    assert host.sh("ls /etc/?.conf; touch /run/go") == "/etc/z.conf\n"
    assert outcomes(apply()) == (0, {"z": "skipped", "a": "kept"})
    assert host.sh("cat /var/log/z.runs") == "run\n"
    assert (modes("z"), modes("a")) == (["passed"], ["interrupted", "passed"])
    assert spawn("gate").code == 0


@slow
@pytest.mark.parametrize("end", ["sleep 600", "true"], ids=["hangs", "leaves a child"])
def test_4_the_processes_of_a_fix_are_ended(host, end):
    writer = "env -i setsid sh -c 'while sleep .2; do echo more >>/etc/issue; done' &"
    rehearse(step("a", f"{writer}\n{end}"))
    host.configure()
    Path("harness.toml").write_text(Path("harness.toml").read_text().replace("= 120", "= 10"))
    before = host.describe()
    assert outcomes(apply()) == (1, {"a": "rolled_back"})
    assert host.describe() == before
    assert host.run("pgrep -f 'while slee[p]|slee[p] 600'").stdout == ""


@slow
def test_5_a_confirmation_that_comes_too_late_or_whose_reply_is_lost(host):
    rehearse(step("a"))
    with_gate(host)
    host.configure(confirm_timeout=20)
    with applying() as process:
        host.wait_for("test -e /tmp/waiting")
        host.sh("touch /run/go")
        host.wait_for('grep -qs \'"mode": "passed"\' /.remediation-harness/current/note')
        # The deadline falls just as the confirmation is on its way.
        host.run(f"read holder _ <{LEASE}; echo $holder 0 >{LEASE}")
        _, steps = ended(process)
    is_there = host.run("test -e /etc/a.conf").returncode == 0
    assert (steps["a"]["outcome"], modes("a")) == (
        ("kept", ["passed"]) if is_there else ("rolled_back", ["interrupted"])
    )

    host.sh("rm -f /etc/a.conf /run/go /tmp/waiting")
    with applying() as process:
        host.wait_for("test -e /tmp/waiting")
        process.send_signal(signal.SIGSTOP)
        host.wait_for_verdict()
        process.send_signal(signal.SIGCONT)
        assert outcomes(ended(process)) == (1, {"a": "rolled_back"})

    # The host has kept the step, and the harness dies before it can record that.
    host.sh("test ! -e /etc/a.conf; touch /run/go")
    dies = "import os, harness.loop.notes as notes, harness.cli.main as cli\n"
    dies += "notes._record = lambda *_: os.kill(os.getpid(), 9); cli.main()"
    recorded = modes("a")
    assert subprocess.run([sys.executable, "-c", dies, "apply", "plan.toml"]).returncode == -9
    assert (host.sh("cat /etc/a.conf"), modes("a")) == ("enabled yes\n", recorded)
    assert outcomes(apply()) == (0, {"a": "skipped"})
    assert modes("a") == [*recorded, "passed"]


@pytest.mark.parametrize("when", ["in the fix", pytest.param("in the rollback", marks=slow)])
def test_6_after_a_power_cut_the_boot_finishes_the_rollback_before_sshd(host, when):
    once = f"mkdir /var/log/once && sync && {POWER_CUT}; true"
    cut = f"sync; {POWER_CUT}" if when == "in the fix" else package("mine", prerm=once) + BREAK
    rehearse(step("a", f"{DENY_LOGINS}; echo x >>/etc/issue; chmod 600 /usr/bin/yes; {cut}"))
    host.sh("""
        mkdir /etc/systemd/system/ssh.service.d
        printf '[Service]\\nExecStartPre=sh -c "ls /etc >/var/log/sshd-saw"\\n' \
            >/etc/systemd/system/ssh.service.d/saw.conf
    """)
    host.configure()
    before, boot = host.describe(), host.boot_id()
    assert outcomes(apply()) == (1, {"a": "rolled_back"})
    assert host.describe() == before and host.boot_id() != boot
    assert "a.conf" not in host.sh("cat /var/log/sshd-saw; test -x /usr/bin/yes").split()


FAILS_TO_MOUNT = r"""
cd /etc/systemd/system; mkdir local-fs.target.requires; ln -s ../mnt.mount local-fs.target.requires
printf '[Mount]\nWhat=none\nWhere=/mnt\nType=ext4\n' >mnt.mount
"""
CLOSES_AT_BOOT = """
echo 'f /run/closed 644 - - - Closed' >/etc/tmpfiles.d/closed.conf
sed -i '1i account requisite pam_nologin.so file=/run/closed' /etc/pam.d/sshd
"""


@slow
@pytest.mark.parametrize("harm", [FAILS_TO_MOUNT, CLOSES_AT_BOOT], ids=["emergency mode", "no login"])
def test_7_a_bad_boot_takes_back_the_steps_since_the_last_good_one(host, harm):
    rehearse(step("z", "echo z >>/etc/issue"), step("a", f"echo a >>/etc/issue; {harm}"))
    host.configure("boot_timeout = 200\n")
    before = host.describe()
    assert outcomes(apply("--except", "a")) == (0, {"z": "kept"})
    assert outcomes(apply("--reboot")) == (1, {"z": "rolled_back", "a": "rolled_back"})
    assert host.describe() == before
    assert len(host.sh("journalctl --quiet --list-boots").splitlines()) == 3
    assert spawn("gate").code == 1


@slow
def test_8_the_guard_fires_on_time_whatever_the_fix_does_to_systemd_and_the_clock(host):
    rehearse(step("a", """
        mount -t tmpfs -o noexec tmpfs /tmp; date --set='-1 year'; touch /var/log/begun
        kill -KILL $(cat /run/remediation-harness/watcher)
        while :; do systemctl daemon-reload; done
    """))  # fmt: skip
    host.configure(confirm_timeout=30)
    before = host.describe()
    with applying() as process:
        host.wait_for("test -e /var/log/begun")
        process.kill()
    late = host.sh(f"""
        sleep 5; read _ deadline <{LEASE}
        cd /.remediation-harness; until [ -L current/verdict ] || [ ! -L current ]; do sleep .5; done
        read now _ </proc/uptime; echo $((${{now%.*}} - deadline))
    """)
    assert 0 <= int(late) < 30  # By the guest's own clock.
    host.wait_for_verdict()
    assert host.describe() == before


@slow
def test_9_a_full_disk_stops_the_step_or_the_restore_is_whole(host):
    fill = (
        "fallocate -l $(($(stat -f -c '%f * %S' /) - 40000000)) /var/tmp/most; cat /dev/zero >/var/tmp/rest"
    )
    rehearse(step("a", f"{BREAK}; echo x >/etc/services; rm /etc/protocols; {fill}"))
    host.configure()
    before = host.describe()
    host.run(fill)
    assert outcomes(apply()) == (2, {"error": "disk_full"})
    host.sh("rm /var/tmp/most /var/tmp/rest")
    assert host.describe() == before
    assert outcomes(apply()) == (1, {"a": "rolled_back"})
    host.sh("rm /var/tmp/most /var/tmp/rest")
    assert host.describe() == before


@slow
def test_10_passwords_users_data_and_logs_survive_a_rollback(host):
    wait = "touch /run/running; until [ -e /run/done ]; do sleep 1; done"
    rehearse(step("a", f"chage -M 90 ann; chage -M 90 bob; {wait}; {BREAK}"))
    with_gate(host)
    host.sh(
        "useradd ann; useradd bob; echo ann:one | chpasswd -c SHA512; mkdir /srv/data; touch /srv/data/rows"
    )
    live_life = "echo {0}:new | chpasswd -c SHA512; useradd -m -G users {1}; echo {1} | tee -a /srv/data/rows /var/log/app.log"  # noqa: E501
    host.configure()
    with applying() as process:
        host.wait_for("test -e /run/running")
        host.sh(live_life.format("ann", "during") + "; touch /run/done")
        host.wait_for("test -e /tmp/waiting")
        hashes = host.sh(
            live_life.format("bob", "after") + " >/dev/null; cut -d: -f1,2 /etc/shadow; touch /run/go"
        )
        assert ended(process)[1]["a"]["outcome"].startswith("rolled_back")
    assert hashes.endswith(host.sh("cut -d: -f1,2 /etc/shadow"))
    assert host.sh("grep -E '^(ann|bob):' /etc/shadow | cut -d: -f5") == "99999\n99999\n"
    assert host.sh("pwck -rq; grpck -r; id -nG during; id -nG after") == "during users\nafter users\n"
    assert host.sh("cat /srv/data/rows /var/log/app.log; test ! -e /etc/a.conf") == "during\nafter\n" * 2


@slow
def test_11_an_admins_edit_stays_and_is_named_and_a_second_apply_is_refused(host, monkeypatch):
    rehearse(step("a", f"echo fix >>/etc/issue; {BREAK}"))
    with_gate(host)
    host.configure()
    with applying() as process:
        host.wait_for("test -e /tmp/waiting")
        edited = host.sh("echo admin >>/etc/issue; cat /etc/issue")
        monkeypatch.setenv("XDG_STATE_HOME", str(Path("elsewhere").absolute()))  # As on another machine.
        assert outcomes(apply("--db", "other.db")) == (2, {"error": "target_busy"})
        host.sh("touch /run/go")
        code, steps = ended(process)
    assert (code, steps["a"]["outcome"]) == (1, "rolled_back_with_leftovers")
    assert steps["a"]["left"] == ["/etc/issue was changed by somebody else since, and stays so"]
    assert host.sh("test ! -e /etc/broken; cat /etc/issue") == edited


@slow
def test_12_and_13_a_removal_or_ageing_that_takes_more_than_on_the_twin_is_refused(host):
    removal = switch("removal", fix=enable("removal") + "apt-get remove -y library")
    age = "for user in $(grep -E '^[^:]+:[$]' /etc/shadow | cut -d: -f1); do chage -M 90 $user; done"
    live.allow("removal")
    rehearse(removal, switch("ageing", fix=enable("ageing") + age), prepare=package("library"))
    host.sh(package("library") + package("application", depends="library"))
    host.sh("useradd -m deploy; echo deploy:old | chpasswd -c SHA512; chage -d 2020-01-01 deploy")
    host.configure()
    before = host.describe()
    for flags in (["--check"], []):
        code, steps = apply(*flags)
        assert outcomes((code, steps)) == (1, {"removal": "refused", "ageing": "refused"})
        assert "the package application" in steps["removal"]["reason"]
        assert "expire the password of deploy" in steps["ageing"]["reason"]
        assert host.describe() == before
    assert host.run("ls -d /.remediation-harness /run/remediation-harness").stdout == ""


@slow
def test_14_labels_acls_and_capabilities_come_back_under_selinux(selinux_lab):
    host = live.LiveHost(selinux_lab)
    moved = "new=$(mktemp); echo x >$new; chmod 644 $new; mv $new /etc/moved.conf"
    harm = f"""
        cd /etc; for file in odd*; do cp "$file" /tmp/copy; mv /tmp/copy "$file"; done
        rm -r site; ln -sf /etc/shadow link; sed -i '$a # x' ssh/sshd_config; {BREAK}
    """
    rehearse(step("z", moved), step("a", harm))
    host.sh(r"""
        cd /etc; mkdir site; echo 1 | tee odd-acl odd-caps $'odd\nname' site/conf link; chmod 640 odd*
        setfacl -m u:bin:r odd-acl; setcap cap_net_raw=ep odd-caps; chcon -R -t httpd_config_t site odd?name
    """)
    host.configure(confirm_timeout=90)
    mislabelled = "restorecon -nvR /etc | cat"
    before = host.describe(), host.sh(mislabelled)
    assert "security.selinux" in before[0]["/etc/odd\nname"][4] and host.sh("getenforce") == "Enforcing\n"
    assert outcomes(apply()) == (1, {"z": "kept", "a": "rolled_back"})
    assert host.sh(f"test -e /etc/moved.conf; {mislabelled}") == before[1]
    undone = spawn("undo", rule="z", timeout=900)
    assert undone.code == 0, undone.err
    assert (host.describe(), host.sh(mislabelled)) == before


@slow
def test_15_an_allowed_one_way_fix_that_fails_names_its_leftover(host, root):
    rehearse(step("a", f"sysctl -w kernel.kexec_load_disabled=1; {BREAK}"))
    host.configure(nights.folder_target(root, "next", "[[target]]"))
    before = host.describe()
    assert outcomes(apply("--target", "live")) == (0, {"a": "held"})
    live.allow("a")
    code, steps = apply()
    assert (code, steps["a"]["outcome"]) == (1, "rolled_back_with_leftovers")
    assert steps["a"]["left"] == ["kernel.kexec_load_disabled stays 1 until the next boot"]
    assert host.describe() | {"sysctls": None} == before | {"sysctls": None}
    assert not (root / "etc/a.conf").exists()


@slow
def test_running_state_and_packages_go_back(host):
    harm = """
        sysctl -w fs.suid_dumpable=2; mount -o remount,noexec /dev/shm; systemctl disable --now cron
        auditctl -w /etc/issue -p wa; dpkg --remove old
    """
    rehearse(step("a", harm + package("new") + BREAK))
    host.sh(package("old"))
    host.configure()
    before = host.describe(), host.sh("auditctl -l")
    assert outcomes(apply()) == (1, {"a": "rolled_back"})
    assert (host.describe(), host.sh("auditctl -l")) == before
