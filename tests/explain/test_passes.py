"""What else is read from a rule's evidence: hollow passes, the approach, and the footprint."""

import pytest

from harness.core.delta import Changed
from harness.evaluator.evaluate import scan_approach
from harness.explain import hollow_pass_warning, unverified_pass_warning
from harness.oval.footprint import footprint_of
from harness.shell import changes_of
from tests.explain.content import Content, all_of, any_of, bits, field, matching, tag

CONF, PROGRAM = "/etc/gate.conf", "/bin/gate"


def hollow(scan, fix=""):
    assert scan.rule.result == "pass"
    return hollow_pass_warning(scan.results, scan.rule, changes_of(fix))


def gone_or_set(content):
    return any_of(content.file_test(PROGRAM, exists="none_exist"), content.line_test(CONF, "^on$"))


def no_wrong_mode(content):
    return content.file_test(
        CONF, filters=[content.filter("file", "exclude", *bits(oread=False))], exists="none_exist"
    )


def test_a_pass_by_removing_the_software_is_hollow(content):
    assert f"only because {PROGRAM} is absent" in hollow(content.scan(gone_or_set(content), {}))


@pytest.mark.parametrize("files", [{CONF: "on\n"}, {CONF: "on\n", PROGRAM: ""}])
def test_a_pass_with_the_setting_in_place_is_not(content, files):
    assert hollow(content.scan(gone_or_set(content), files)) is None


def test_absence_is_honest_where_the_rule_is_about_switching_that_off(content):
    assert hollow(content.scan(gone_or_set(content), {}, name="disable_gate")) is None


def test_absence_is_honest_where_it_is_all_that_the_rule_asks(content):
    assert hollow(content.scan(content.file_test(CONF, exists="none_exist"), {}), f"rm {CONF}") is None


def test_a_mode_that_was_never_tested_is_hollow(content):
    assert CONF in hollow(content.scan(content.file_test(CONF, *bits(oread=False), exists="any_exist"), {}))


def test_a_filter_hides_a_deletion_that_only_the_fix_gives_away(content):
    scan = content.scan(no_wrong_mode(content), {})
    assert hollow(scan) is None
    assert hollow(scan, f"chmod 600 {CONF}") is None
    assert f"the fix deleted {CONF}" in hollow(scan, f"rm -f {CONF}")
    assert CONF in unverified_pass_warning(scan.results, scan.rule)


def test_a_file_that_was_seen_leaves_no_doubt(content):
    scan = content.scan(content.file_test(CONF, *bits(oread=False)), {CONF: ("", 0o600)})
    assert unverified_pass_warning(scan.results, scan.rule) is None


def approach(files):
    content = Content()
    tests = content.line_test(CONF, r"^Guests (.*)", field("subexpression", "no")), content.file_test(CONF)
    scan = content.scan(all_of(*tests), files)
    return scan_approach(scan.results, scan.rule)


def test_the_approach_follows_what_was_seen_and_not_when():
    first, again, other = (approach({CONF: f"Guests {value}\n"}) for value in ("yes", "yes", "off"))
    assert first == again
    assert first.fingerprint != other.fingerprint
    assert (first.fingerprint[:6], first.basis) == ("scan1:", "scan")
    assert first.summary == f"the scanner saw `Guests yes` in {CONF}"


def test_with_nothing_seen_there_is_no_approach():
    assert approach({}) is None


def test_the_footprint_follows_patterns_folders_and_variables(content):
    named = tag("object_component", object_ref=content.lines(CONF, r"^log (\S+)"), item_field="subexpression")
    down = tag("behaviors", recurse_direction="down", max_depth=-1)
    tests = [
        content.line_test(r"^/etc/gate\.d/.*\.conf$", "x"),
        content.test("file", content.object("file", field("filepath", var_ref=content.computed(named)))),
        content.test(
            "file", content.object("file", down, field("path", "/usr/lib/gate"), matching("filename", "."))
        ),
    ]
    scan = content.scan(all_of(*tests), {CONF: "log /var/log/gate\n"})
    reach = footprint_of(scan.results, scan.rule)
    read = [
        CONF,
        "/var/log/gate",
        "/etc/gate.d/new.conf",
        "/lib/gate/a/b.so",
        "/etc",
        "/etc/gate.*",
        "/etc/gate.d/*",
    ]
    unread = ["/etc/other", "/etc/gate.d/new.bak", "/var/log/other", "/srv/*"]
    assert [path for path in read + unread if reach.reads(path)] == read
    assert not reach.running


def test_the_footprint_of_running_state(content):
    tests = [
        content.test("sysctl", content.object("sysctl", field("name", "kernel.ostype"))),
        content.test("partition", content.object("partition", field("mount_point", "/tmp"))),
        content.test("dpkginfo", content.object("dpkginfo", field("name", "gate"))),
    ]
    scan = content.scan(all_of(*tests), {}, "--thin-results")
    reach = footprint_of(scan.results, scan.rule)
    assert (reach.packages, reach.running) == (("gate",), True)
    assert all(map(reach.reads, ["/etc/sysctl.d/1.conf", "/etc/fstab", "/var/lib/dpkg/status"]))


def test_a_rule_about_a_service_is_disturbed_only_by_its_own_package_and_units(content):
    tests = [
        content.test("dpkginfo", content.object("dpkginfo", field("name", "gate"))),
        content.test(
            "systemdunitproperty",
            content.object(
                "systemdunitproperty",
                matching("unit", r"^gate\.(service|socket)$"),
                field("property", "LoadState"),
            ),
        ),
        content.test(
            "systemdunitdependency",
            content.object("systemdunitdependency", field("unit", "multi-user.target")),
            field("dependency", "gate.timer"),
        ),
    ]
    scan = content.scan(all_of(*tests), {}, "--thin-results")
    reach = footprint_of(scan.results, scan.rule)
    assert reach.overlaps(Changed(packages=frozenset({"gate"})))
    for unit in ("gate.socket", "gate.timer", "timers.target"):
        assert reach.overlaps(Changed(units=frozenset({unit})))
        started = Changed(units=frozenset({unit}), only_started=frozenset({unit}))
        assert reach.overlaps(started) is (unit != "timers.target")
    paths = ["/var/lib/dpkg/status", "/etc/systemd/system/other.service"]
    assert not reach.overlaps(Changed(paths, frozenset({"other"}), frozenset({"other.service"})))
    assert not reach.running


def test_without_evidence_a_rule_may_read_anything(content):
    scan = content.scan(content.file_test(CONF), {}, "--results")
    assert footprint_of(scan.results, scan.rule).reads("/srv/anything")
