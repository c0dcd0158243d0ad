"""What the history knows to be wrong stands until it is looked at again."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from harness.core import events
from harness.loop.log import EventLog
from harness.store.history import UNDO_LOG
from tests.command import configure
from tests.reports.nights import CRONTAB, Night
from tests.samples import FULL_RULE, RULE, from_host, results, tried
from tests.scans.scanning import ANY_AGE, PREFIX, Site, dated, deselect

OTHER_PROFILE = f"""<Profile id="{PREFIX}_profile_other" extends="{PREFIX}_profile_server">
<title>Other</title>{deselect(RULE)}</Profile>"""


@pytest.fixture(autouse=True)
def any_age():
    configure(ANY_AGE)


@pytest.fixture
def site():
    site = Site()
    site.edit_content("</Profile>", f"</Profile>{OTHER_PROFILE}")
    return site


def gate(cli, **options):
    """Only the rule on root's login is of this severity."""
    return cli("gate", severity="high", **options)


def saved(name, data, hours_ago=0):
    time = datetime.now(UTC) - timedelta(hours=hours_ago)
    Path(name).write_bytes(dated(data, time.isoformat(timespec="seconds")))
    return name


@pytest.mark.parametrize("suffix", [".xml", ".xccdf"])
@pytest.mark.parametrize(
    "later", ["one rule", "one rule, tailored", "another profile", "a tailoring", "unchecked", "unscored"]
)
def test_a_failure_stands_until_its_rule_is_scanned_again(cli, site, later, suffix):
    site.sshd_config.write_text("PermitRootLogin yes\n")
    cli("import", site.scan(1).with_suffix(suffix))
    for day in (2, 3):
        if later == "one rule":
            scan = site.scan(day, "--rule", CRONTAB)
        elif later == "one rule, tailored":
            scan = site.scan(day, "--rule", CRONTAB, tailoring="")
        elif later == "a tailoring":
            scan = site.scan(day, tailoring=deselect(RULE))
        elif later in ("unchecked", "unscored"):
            scan = site.scan(day, tailoring=f'<refine-rule idref="{FULL_RULE}" role="{later}"/>')
        else:
            site.profile = "other"
            scan = site.scan(day)
        assert cli("import", scan.with_suffix(suffix)).code == 0
    ran = gate(cli)
    assert (ran.code, f"FAILED {RULE}" in ran.out) == (1, True)
    assert ("later scans have left it out" in ran.out) is not later.startswith("one rule")
    (report,) = cli("report", "run", "--json").json["targets"]
    assert [rule["after"] for rule in report["rules"] if rule["rule"] == FULL_RULE] == ["fail"]
    assert sum(report["after"].values()) == len(report["rules"])
    assert f"Result of {RULE}: fail" in cli("export", "checklist").out

    site.sshd_config.write_text("PermitRootLogin no\n")
    site.profile = "server"
    cli("import", site.scan(4, "--rule", FULL_RULE).with_suffix(suffix))
    assert gate(cli).code == 0


@pytest.mark.parametrize("imported_first", [True, False])
def test_a_pass_from_before_a_failure_does_not_clear_it(cli, imported_first):
    failure = saved("new.xml", results("before").read_bytes(), hours_ago=50)
    old_pass = saved("old.xml", results("plain").read_bytes(), hours_ago=60)
    if imported_first:
        cli("import", failure)
    assert cli("evaluate", **tried("plain", results=old_pass, target="web01")).code == 2 * imported_first
    cli("import", failure)
    assert gate(cli).code == 1


def test_a_rescan_of_one_rule_takes_no_pass_from_the_checklist(cli, site):
    cli("import", site.scan(1, tailoring=deselect("door_locked")))
    passes = cli("export", "checklist").out.count("<STATUS>NotAFinding")
    cli("import", site.scan(2, "--rule", FULL_RULE).with_suffix(".xccdf"))
    assert cli("export", "checklist").out.count("<STATUS>NotAFinding") == passes > 1


@pytest.mark.parametrize(
    ("platform", "code"),
    [("cpe:/a:machine", 2), ("#system_with_kernel", 2), ("#package_mail_and_system_with_kernel", 1)],
)
def test_xccdf_results_show_a_missing_kernel_too(cli, platform, code):
    scan = re.sub(r'<platform idref="[^"]*"', f'<platform idref="{platform}"', results("xccdf").read_text())
    Path("scan.xml").write_text(scan)
    ran = cli("gate", results="scan.xml")
    assert (ran.code, "container = true" in ran.err) == (code, code == 2)


def test_a_failure_of_a_run_outlasts_a_scan_of_another_rule(cli, site):
    Night("web01").finish("before")
    cli("import", saved("one.xml", site.scan(1, "--rule", CRONTAB).read_bytes(), hours_ago=-1))
    assert cli("gate", rule=RULE).code == 1


@pytest.mark.parametrize("suffix", [".xml", ".xccdf"])
@pytest.mark.parametrize("tailoring", [None, deselect("crontab_private")])
def test_a_scan_of_one_rule_is_nothing_to_judge_but_for_that_rule(cli, site, tailoring, suffix):
    scan = site.scan(1, "--rule", FULL_RULE, tailoring=tailoring).with_suffix(suffix)
    cli("import", scan)
    for source in ({}, {"results": scan}):
        ran = cli("gate", **source)
        assert (ran.code, "whole profile" in ran.err) == (2, True)
        assert (cli("gate", rule=RULE, **source).code, cli("gate", rule="ssh_*", **source).code) == (0, 2)


@pytest.mark.parametrize("host", ["localhost.localdomain", "unknown", "Unknown"])
def test_two_hosts_with_no_name_of_their_own_are_not_merged(cli, host):
    failing, passing = (
        saved("a.xml", from_host("before", host), 2),
        saved("b.xml", from_host("plain", host), 1),
    )
    ran = cli("import", "--json", failing, passing)
    assert (ran.code, [each["code"] for each in ran.json["failed"]]) == (2, ["host_ambiguous"])
    assert gate(cli).code == 1
    assert cli("import", passing, target="second").code == 0
    assert (gate(cli).code, gate(cli, target="second").code) == (1, 0)


def test_both_files_of_one_scan_are_of_one_host(cli):
    scan = Site("localhost").scan(1)
    assert cli("import", scan, scan.with_suffix(".xccdf")).code == 0


@pytest.mark.parametrize(("address", "hours_apart", "code"), [("02", 1, 2), ("01", 1, 0), ("02", 24, 0)])
def test_two_machines_of_one_name_are_told_by_their_addresses(cli, address, hours_apart, code):
    def with_address(name, address):
        facts = [
            f'<fact name="urn:xccdf:fact:ethernet:MAC" type="string">{each}</fact>'
            for each in ("00:00:00:00:00:00", f"52:54:00:00:00:{address}")
        ]
        return (
            results(name)
            .read_bytes()
            .replace(b"</target-facts>", f"{''.join(facts)}</target-facts>".encode())
        )

    cli("import", saved("a.xml", with_address("before", "01"), hours_apart))
    assert cli("import", saved("b.xml", with_address("plain", address))).code == code


def test_a_scan_that_is_too_old_is_not_judged(cli):
    configure("")
    old = saved("old.xml", results("plain").read_bytes(), hours_ago=31 * 24)
    cli("import", old)
    for source in ({}, {"results": old}):
        ran = gate(cli, **source)
        assert (ran.code, "older than 30d" in ran.err) == (2, True)
        assert gate(cli, max_age="5w", **source).code == 0

    cli("evaluate", **tried("plain", target="web01"))
    cli("import", saved("one.xml", Site().scan(1, "--rule", FULL_RULE).read_bytes()))
    assert gate(cli).code == 2
    cli("import", saved("new.xml", results("plain").read_bytes(), hours_ago=29 * 24))
    assert gate(cli).code == 0
    configure("[gate]\nmax_age = '12h'")
    assert gate(cli).code == 2


@pytest.mark.parametrize("age", ["30", "0d", "soon", "-1d", ""])
def test_a_bad_age_is_named(cli, age):
    assert f"{age!r} is not an age" in cli("gate", max_age=age).err
    configure(f"gate.max_age = '{age}'")
    assert f"{age!r} is not an age" in cli("gate").err


@pytest.mark.parametrize(
    "other", ["[[target]]\nname = 'web01'\n[[target]]\nname = 'db'", "[target]\nhost = 'db'"]
)
def test_a_configured_target_that_was_never_scanned_is_not_passed(cli, other):
    configure(f"{ANY_AGE}\n{other}")
    cli("import", results("plain"))
    ran = gate(cli)
    assert (ran.code, "never been scanned" in ran.err) == (2, True)
    assert gate(cli, target="web01").code == 0


@pytest.mark.parametrize(
    "ending",
    [(), (events.Stopped("interrupted", ""),), (events.Finished("It fails a reboot.", {}, {}, {}),)],
    ids=["killed", "stopped", "no closing scan"],
)
def test_a_run_that_broke_off_is_not_passed(cli, ending):
    Night(first="plain").add(*ending)
    ran = cli("gate", rule=RULE)
    assert (ran.code, "its last run" in ran.err) == (2, True)
    cli("import", saved("later.xml", results("plain").read_bytes(), hours_ago=-1), target="web")
    assert cli("gate", rule=RULE).code == 0


def test_no_scan_vouches_for_a_host_that_has_a_fix_on_trial(cli):
    Night(first="plain").add(events.Diverging("trying a fix"))
    cli("import", saved("later.xml", results("plain").read_bytes(), hours_ago=-1), target="web")
    assert cli("gate", rule=RULE).code == 2


def test_nor_for_one_that_has_half_an_undo(cli):
    night = Night(first="plain").finish("plain")
    assert cli("gate", rule=RULE).code == 0
    EventLog(night.log.database, "web", lambda _: None, f"{UNDO_LOG}1").add(
        events.Saving("first"), events.Diverging("undoing")
    )
    assert cli("gate", rule=RULE).code == 2


def test_a_rule_that_a_kept_fix_broke_fails(cli):
    configure(f"{ANY_AGE}\npolicy.on_regression = 'warn'")
    cli("import", saved("before.xml", results("plain").read_bytes(), hours_ago=1))
    assert gate(cli).code == 0
    after = saved("after.xml", results("crontab").read_bytes())
    ran = cli("evaluate", rule=CRONTAB, results=after, before="before.xml", target="web01")
    assert (ran.code, gate(cli).code) == (0, 1)


def test_a_fleets_failures_are_told_once_for_each_rule(cli):
    def import_hosts(numbers):
        cli("import", *(saved(f"{n}.xml", from_host("before", f"host{n:02}")) for n in numbers))
        return cli("gate").out

    few, many = import_hosts(range(6)), import_hosts(range(6, 20))
    assert many.count(f"FAILED {RULE}") == many.count("wanted:  a line like `PermitRootLogin no`") == 1
    assert many.count("\n") - few.count("\n") == 14
    assert re.search(r"On host00, .* and 15 more:", many)
