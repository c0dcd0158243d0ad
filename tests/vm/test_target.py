"""`Host` and `Scanner` against the lab VM, in what a root folder does not share."""

import json
import subprocess
import time
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from harness.cli.main import run
from harness.config.target import CheckSettings, HealthSettings
from harness.core.brief import CheckHealth, ReadJournal
from harness.core.evidence import Health, Result
from harness.errors import HarnessError
from harness.lab import qemu
from harness.readers.journal import read_entries
from harness.target import listing, scripts
from harness.target.connections.ssh import LoginThrottle, Ssh
from harness.target.host import Baseline
from harness.target.target import open_target
from harness.workers.tools import Tools

pytestmark = pytest.mark.vm

ROOT_LOGIN, CRONTAB = (
    f"xccdf_org.ssgproject.content_rule_{name}"
    for name in ("sshd_disable_root_login", "file_permissions_crontab")
)
NGINX = HealthSettings(
    check=(CheckSettings(unit="nginx"), CheckSettings(name="page", url="http://127.0.0.1/"))
)
HARDEN = r"""
set -e
echo 'Authorised use only <?xml' >/etc/issue.net
printf 'Banner /etc/issue.net\nMaxSessions 1\nClientAliveInterval 1\nClientAliveCountMax 3\n' \
    >/etc/ssh/sshd_config.d/hard.conf
systemctl restart ssh
sed -i '1i umask 027; TMOUT=1; printf hello; echo noise >&2; trap "echo bye" EXIT' /home/lab/.bashrc
printf 'Defaults use_pty, logfile=/var/log/sudo.log, log_output, umask=077\n' >/etc/sudoers.d/hard
for folder in /tmp /var/tmp; do mount -t tmpfs -o noexec,nosuid,nodev tmpfs $folder; done
"""


def sh(host, script):
    finished = host.apply(script, 60)
    assert finished.ok, finished.error_summary
    return finished.text


def failures(host, baseline=None):
    return {check.name: check.detail for check in Health.of(host.check_health(baseline)).failures}


def verdicts(results):
    rules = results.rules.values()
    return {found.rule: found.result for found in rules if found.result is not Result.NOT_SELECTED}


def messages(journal):
    return [entry.message for entry in read_entries(journal)]


def test_up_again_finds_the_same_vm_whose_network_is_closed(lab, host, capsys):
    pid = qemu.running_pid(lab.vm)
    assert run(["lab", "up", "--dir", str(lab.folder), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["config"] == str(lab.config)
    assert qemu.running_pid(lab.vm) == pid
    assert sh(host, "ip -4 route show default") == ""


def test_a_changed_host_key_is_refused(lab):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "other"], check=True)
    Path("known_hosts").write_text("lab " + Path("other.pub").read_text())
    config = Path("ssh_config").absolute()
    config.write_text(f"UserKnownHostsFile {config.with_name('known_hosts')}\n{lab.ssh_config.read_text()}")
    with Ssh(replace(lab.target, ssh_config=config)) as ssh:
        assert "Host key verification failed" in ssh.run(["true"], timeout=30).error_summary


@pytest.mark.parametrize("cut", ["kill -9 $(ps -o pid= -u lab)", "pkill -u lab sshd"])
def test_a_fix_that_loses_its_connection_runs_once_and_is_seen_to_its_end(host, cut):
    finished = host.apply(f"echo >>/etc/runs; {cut}; sleep 4; echo done; exit 3", 60)
    assert (finished.code, finished.text) == (3, "done\n")
    assert sh(host, "wc -l </etc/runs") == "1\n"
    assert not host.connection.run(["test", "-e", scripts.FOLDER], timeout=30).ok


def test_a_fix_that_ends_its_runner_is_waited_for_and_has_no_exit_code(host):
    finished = host.apply("kill -9 $(ps -o ppid= -p $PPID); sleep 4; touch /etc/finished", 60)
    assert (finished.code, finished.cut_off) == (None, False)
    assert host.apply("test -e /etc/finished", 60).ok


def test_half_a_script_is_not_run(host, monkeypatch):
    run_whole = host.connection.run
    with monkeypatch.context() as patch:
        patch.setattr(
            host.connection, "run", lambda argv, stdin=b"", **more: run_whole(argv, stdin=stdin[:16], **more)
        )
        assert host.apply("touch /etc/half\ntouch /etc/whole", 60).cut_off
    assert not host.apply("test -e /etc/half", 60).ok


def test_everything_works_on_a_hardened_and_noisy_host(host, scanner):
    baseline = host.baseline()
    sh(host, HARDEN)
    host.disconnect()
    everything = bytes(range(256)) * 100
    echoed = host.connection.run(["cat"], timeout=30, stdin=everything, root=True)
    assert (echoed.stdout, echoed.stderr) == (everything, b"")
    mark = host.journal_mark()
    host.mark()
    assert sh(host, "sleep 2; logger ours; touch /etc/new; stat -c %a /etc/new") == "644\n"
    assert "/etc/new" in host.changed().touched.paths
    assert "ours" in messages(host.journal_since(mark))
    assert failures(host, baseline) == {}
    assert verdicts(scanner.scan([ROOT_LOGIN])) == {ROOT_LOGIN: Result.FAIL}


def test_a_listing_that_is_brought_up_to_date_equals_a_full_one(host):
    host.take_inventory()
    for change in (
        "mkdir -p a/b/c x/b/c; touch a/b/c/1 x/b/c/2 'a/new\nline'; ln a/b/c/1 hard; touch /run/unlisted",
        "chmod 600 hard; rm -r x/b; ln -s a x/b; chown bin /var/log/wtmp; rm 'a/new\nline'",
        "rm x/b; mkdir -p x/b/c; touch x/b/c/2; rm -r a/b/c; touch a/b/c",
        "mv a was; mv x a; mv was x",
        "mount -t tmpfs tmpfs a",
        "date --set='-1 hour'; touch x/in-the-past",
    ):
        sh(host, f"cd /srv; {change}; sleep 2")  # So that the next listing but one finds it old.
        assert host.take_inventory().files == listing.list_all(host.connection).files, change


def test_health_notices_the_application_new_failures_and_a_changed_scanner(lab):
    with open_target(lab.target, NGINX, lab.scan) as opened:
        host = opened.host
        host.apply("systemd-run --wait --unit=old false", 60)
        baseline = msgspec.json.decode(msgspec.json.encode(host.baseline()), type=Baseline)
        assert failures(host, baseline) == {}
        library = next(path for path in baseline.scanner if "libopenscap" in path)
        sh(host, f"systemctl stop nginx; systemd-run --wait --unit=new false; echo >>{library}")
        found = failures(host, baseline)
    assert set(found) == {"unit nginx", "page", "failed_units", "scanner"}
    assert (found["failed_units"], found["scanner"]) == ("newly failed: new.service", f"changed: {library}")


@pytest.mark.parametrize(
    ("fix", "broken", "clue"),
    [
        ("echo DenyUsers lab >/etc/ssh/sshd_config.d/x.conf; systemctl restart ssh", "login", "DenyUsers"),
        ("rm /etc/sudoers.d/lab", "sudo", "Filesystem"),
    ],
)
def test_a_lock_out_fails_health_at_once_and_still_gives_diagnostics(lab, fix, broken, clue):
    with open_target(lab.target, NGINX, lab.scan) as opened:
        host = opened.host
        sh(host, fix)
        last = host.check_health(None)[-1]
        assert (last.name, last.ok) == (broken, False)
        assert clue in host.diagnostics()


def test_a_health_check_and_all_commands_up_to_the_next_cost_two_calls_of_sudo(host):
    baseline, mark = host.baseline(), host.journal_mark()
    assert failures(host, baseline) == {}
    sh(host, "true")
    assert sum("session opened for user root" in text for text in messages(host.journal_since(mark))) == 2


def test_a_broken_pam_stack_is_not_waited_out_like_a_limit_on_logins(host, monkeypatch):
    silences = []
    monkeypatch.setattr(LoginThrottle, "wait_out_limit", lambda _: silences.append(True))
    sh(host, "sed -i '1i account requisite pam_missing.so' /etc/pam.d/common-account")
    assert (list(failures(host)), silences) == (["login"], [])


def test_a_slice_that_oscap_rejects_falls_back_to_the_whole_stream(host, scanner):
    sh(
        host,
        """cat >/usr/local/bin/oscap <<'END'
#!/bin/sh
case "$*" in *--skip-valid*) echo 'no slices here' >&2; exit 1;; esac
exec /usr/bin/oscap "$@"
END
chmod 755 /usr/local/bin/oscap""",
    )
    assert verdicts(scanner.scan([CRONTAB])) == {CRONTAB: Result.FAIL}
    assert "no slices here" in scanner.fallback


def test_a_scan_without_results_is_an_error_and_leaves_nothing(lab, host):
    with open_target(lab.target, HealthSettings(), replace(lab.scan, timeout=2)) as hasty:
        with pytest.raises(HarnessError, match="timed out"):
            hasty.scanner.scan()
        with pytest.raises(HarnessError, match="no rule typo"):
            hasty.scanner.scan(["typo"])
    with (
        open_target(lab.target, HealthSettings(), replace(lab.scan, oscap="missing")) as lacking,
        pytest.raises(HarnessError, match="missing: not found"),
    ):
        lacking.scanner.scan()
    assert "harness" not in sh(host, "ls /var/tmp")


def test_a_reboot_brings_the_new_kernel_command_line_and_the_journal_runs_across_it_from_its_mark(host):
    grub = """sed -i 's/^GRUB_CMDLINE_LINUX="/&audit=1 /' /etc/default/grub && update-grub"""
    assert host.apply(f"{grub} && logger before", 300).ok
    mark = host.journal_mark()
    sh(host, "logger -p err after")
    assert {"before", "after"} & set(messages(host.journal_since(mark))) == {"after"}
    assert host.reboot()
    assert "audit=1" in host.read_file("/proc/cmdline").text.split()
    assert sh(host, "logger rebooted; systemctl is-system-running") == "running\n"
    ours = {"before", "after", "rebooted"}
    assert [text for text in messages(host.journal_since(mark)) if text in ours] == ["after", "rebooted"]
    assert ours & set(messages(host.journal_since(None))) == {"rebooted"}


def test_a_journal_that_cannot_be_read_is_not_a_clean_one(host):
    mark = host.journal_mark()
    sh(host, "ln -s /bin/true /usr/local/bin/journalctl")
    assert host.journal_since(mark) is None
    assert host.journal_since(host.journal_mark()) is None


def test_a_host_that_does_not_answer_is_reported(lab, host):
    sh(host, "systemctl stop ssh")
    with open_target(replace(lab.target, boot_timeout=1), HealthSettings(), lab.scan) as other:
        assert not other.host.reconnect()
        assert not other.host.reboot()


def test_reconnecting_catches_the_clock_up(host):
    sh(host, "date --set='-1 hour'")
    assert host.reconnect()
    assert abs(int(sh(host, "date +%s")) - time.time()) < 600


def test_reading_as_root_leaves_the_kernels_queues_and_the_host_keys_alone(host):
    assert host.read_file("/proc/sys/kernel/ostype").text == "Linux\n"
    assert " / " in host.read_file("/etc/mtab").text
    assert host.read_file("/etc/shadow").text.startswith("root:")
    for path in ("/proc/kmsg", "/proc/1/environ", "/dev/zero", "/etc/ssh/ssh_host_ed25519_key"):
        with pytest.raises(HarnessError, match=r"kernel's|secret"):
            host.read_file(path)


def test_a_workers_tools_read_the_journal_and_check_health(host):
    tools = Tools(host)
    assert "nginx.service - " in str(tools.use(ReadJournal(priority=6, contains="nginx"), None))
    assert "sudo" in str(tools.use(CheckHealth(), None))
