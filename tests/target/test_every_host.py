"""The same tests against each kind of host: the lab over SSH, and root folders under each scanner."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from harness.config.target import CheckSettings, HealthSettings, ScanSettings, TargetSettings
from harness.core.evidence import Health, Result
from harness.errors import HarnessError
from harness.lab import content
from harness.scap.slicing import for_any_platform
from harness.target.target import open_target
from tests import roots
from tests.installed import unavailable

LOGIN_DEFS, PASSWD = (
    f"xccdf_org.ssgproject.content_rule_{name}"
    for name in ("accounts_umask_etc_login_defs", "file_permissions_etc_passwd")
)


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    if not content.STAND_IN.exists():
        unavailable("install ssg-debderived")
    file = tmp_path_factory.mktemp("content") / "content.xml"
    file.write_bytes(for_any_platform(content.STAND_IN))
    return ScanSettings(content=file, profile=content.DEFAULT_PROFILE)


@pytest.fixture(params=[pytest.param("vm", marks=pytest.mark.vm), "bookworm", "trixie"])
def settings(request, tmp_path):
    if request.param == "vm":
        yield request.getfixturevalue("lab").target
        return
    with roots.overlay(request.param, tmp_path / "image") as root:
        yield TargetSettings(root=root)


@pytest.fixture
def opened_target(settings, scan):
    health = HealthSettings(check=(CheckSettings(name="app", command="test ! -e /etc/broken"),))
    with open_target(settings, health, scan, in_run=True) as target:
        yield target


def sh(host, script):
    finished = host.apply(script, 60)
    assert finished.ok, finished.error_summary
    return finished.text


def verdicts(results):
    return {rule: result for rule, result in results.by_rule.items() if result is not Result.NOT_SELECTED}


def test_a_command_gets_and_gives_every_byte_and_is_bounded(host):
    everything = bytes(range(256)) * 1000
    echoed = host.connection.run(["cat"], timeout=30, stdin=everything, root=True)
    assert (echoed.code, echoed.stdout, echoed.stderr) == (0, everything, b"")
    capped = host.connection.run(["cat"], timeout=30, stdin=everything, cap=10)
    assert (capped.stdout, capped.truncated) == (everything[:10], True)
    assert host.connection.run(["printf", "%s", "$HOME 'a b'"], timeout=30).text == "$HOME 'a b'"
    assert host.connection.run(["no-such-program"], timeout=30).code == 127
    assert host.connection.run(["sleep", "600"], timeout=1).timed_out


def test_checks_and_tools_see_what_a_fix_did(host):
    baseline = host.baseline()
    assert Health.of(host.check_health(baseline)).status == "ok"
    sh(host, "echo very >/etc/broken")
    assert [check.name for check in Health.of(host.check_health(baseline)).failures] == ["app"]
    assert host.read_file("/etc/broken").text == "very\n"
    with pytest.raises(HarnessError, match="does not exist"):
        host.read_file("/etc/whole")


def test_a_fix_runs_as_root_and_ends_as_it_says(host):
    finished = host.apply("cat\nread -r line\n[[ $UID = 0 ]] && echo root\necho oops >&2\nexit 255", 60)
    assert (finished.code, finished.stdout, finished.stderr) == (255, b"root\n", b"oops\n")
    assert sh(host, "#!/usr/bin/env perl\nprint 'é' x 2") == "éé"
    assert host.apply("#!/no/such/shell\ntrue", 60).code == 127
    assert sh(host, "sleep 600 &\necho left a daemon") == "left a daemon\n"


def test_a_fix_that_hangs_is_ended_on_the_host(host):
    finished = host.apply("trap '' TERM; echo so far; sleep 601 & sleep 601", 3)
    assert (finished.timed_out, finished.status_text, finished.text) == (
        True,
        "timed out after 3 s",
        "so far\n",
    )
    assert "sleep 601" not in sh(host, "ps -eo args")


def test_changed_files_are_those_of_the_fix_and_none_of_ours(host, scanner):
    host.mark()
    host.write_token("t")
    scanner.scan([PASSWD])
    sh(
        host,
        "touch '/etc/a b'; rm /etc/issue; chmod 700 /etc/skel; chown bin /etc/shells\n"
        "cp -p /etc/host.conf /dev/shm/h; echo x >/etc/host.conf; touch -r /dev/shm/h /etc/host.conf",
    )
    changed = [path for path in host.changed().touched.paths if not path.startswith("/var/log/")]
    assert changed == ["/etc/a b", "/etc/host.conf", "/etc/issue", "/etc/shells", "/etc/skel"]


def test_changed_packages_and_units_are_named(host):
    host.mark()
    sh(
        host,
        """cd /var/tmp; mkdir -p gate/DEBIAN /etc/systemd/system/{a.service.d,multi-user.target.wants}
        printf '%s: %s\\n' Package gate Version 1 Architecture all >gate/DEBIAN/control
        dpkg-deb --build gate && dpkg --install gate.deb
        cd /etc/systemd/system; touch a.service.d/1.conf; ln -s ../b.service multi-user.target.wants/""",
    )
    if host.boots:
        sh(host, "systemctl stop rsyslog.service syslog.socket; systemctl mask --runtime --no-reload c.timer")
    changed = host.changed().touched
    assert changed.packages == {"gate"}
    assert {"a.service", "b.service"} <= changed.units
    assert not {"multi-user.target", "cron.service"} & changed.units
    assert ({"rsyslog.service", "syslog.service", "c.timer"} <= changed.units) is host.boots


def test_a_tailored_profile_is_scanned_whole_or_sliced(settings, scan):
    Path("tailoring.xml").write_text(f"""
        <Tailoring xmlns="http://checklists.nist.gov/xccdf/1.2" id="xccdf_test_tailoring_t">
          <version time="2024-01-01T00:00:00">1</version>
          <Profile id="xccdf_test_profile_ours"><title>Ours</title>
            <select idref="{PASSWD}" selected="true"/></Profile></Tailoring>""")
    scan = replace(scan, tailoring=Path("tailoring.xml"), profile="xccdf_test_profile_ours")
    with open_target(settings, HealthSettings(), scan) as opened:
        scanner = opened.scanner
        assert verdicts(scanner.scan()) == verdicts(scanner.scan([PASSWD])) == {PASSWD: Result.PASS}
        assert scanner.fallback is None


def test_the_fix_from_a_sliced_scan_cures_its_rule(host, scanner):
    sh(host, "chmod 666 /etc/passwd")
    before = scanner.scan([LOGIN_DEFS, PASSWD])
    assert verdicts(before) == {LOGIN_DEFS: Result.FAIL, PASSWD: Result.FAIL}
    sh(host, before.fix_script(LOGIN_DEFS))
    assert verdicts(scanner.scan([LOGIN_DEFS, PASSWD])) == {LOGIN_DEFS: Result.PASS, PASSWD: Result.FAIL}
    assert scanner.fallback is None
    assert LOGIN_DEFS in scanner.rule_ids
