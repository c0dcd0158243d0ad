import time
from datetime import date, datetime, timedelta

import pytest

from harness import config
from harness.cli.options import read_history
from harness.clock import now
from harness.core.annotations import active_waiver
from harness.core.events import Outcome, RuleEnded
from harness.core.names import keys_of
from tests.command import configure
from tests.reports.nights import CRONTAB, HOSTILE, Night, usual_night, waive_until_yesterday
from tests.samples import FULL_RULE, OPENSCAP, RULE


def skipped(target="web", rule=FULL_RULE, at=None):
    """Ask as the loop does."""
    with read_history(config.load()) as history:
        return active_waiver(history.waivers.all(), target, keys_of(rule), at or now()) is not None


def listed(cli, **options):
    waivers = cli("waive", "--list", "--json", **options).json["waivers"]
    return [(waiver["target"], waiver["status"]) for waiver in waivers]


@pytest.fixture(params=["WEST+11", "EAST-13"])
def far_from_utc(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def test_a_waiver_holds_through_its_last_local_day(cli, far_from_utc):
    today = date.today()
    assert f"until {today}" in cli("waive", rule=RULE, reason="bastion", until=today).out
    midnight = datetime.combine(today + timedelta(days=1), datetime.min.time()).astimezone()
    assert skipped(at=(midnight - timedelta(seconds=1)).isoformat())
    assert not skipped(at=midnight.isoformat())


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"reason": " \n"}, "reason_missing"),
        ({}, "reason_missing"),
        ({"reason": "x", "until": "2001-01-01"}, "until_invalid"),
        ({"reason": "x", "until": "soon"}, "until_invalid"),
        ({"reason": "x", "until": ""}, "until_invalid"),
        ({"reason": "x", "target": ""}, "usage"),
        ({"reason": "x", "approved_by": " "}, "usage"),
    ],
)
def test_a_bad_waiver_is_refused(cli, options, code):
    ran = cli("waive", "--json", rule=RULE, **options)
    assert (ran.code, ran.json["error"]["code"], listed(cli)) == (2, code, [])


def test_only_names_that_nothing_knows_get_a_warning(cli):
    usual_night()
    for known in (RULE, "CCE-90001-1", "required_files"):
        assert cli("waive", rule=known, reason="x", target="web").err == ""
    ran = cli("waive", rule="ssh_no_rot_login", reason="x", target="wob")
    assert ran.code == 0
    assert f"closest: {RULE}" in ran.err and "target wob" in ran.err


def test_the_content_links_an_id_to_a_rule_that_had_no_attempt(cli):
    configure(f"[scan]\ncontent = '{OPENSCAP / 'content/benchmark.xml'}'")
    Night().add(RuleEnded(FULL_RULE, Outcome.WAIVED, "x"))
    assert cli("waive", rule="CCE-90001-1", reason="x").err == ""
    assert "Waived (1)" in cli("report", "run").out
    assert "names 2 rules" in cli("waive", rule="DEMO-01-000099", reason="x").err
    cli("waive", "--lift", rule=FULL_RULE)
    assert (skipped(), listed(cli)) == (False, [])


def test_a_waiver_is_for_one_target_or_all_and_can_be_lifted(cli):
    cli("waive", rule=RULE, reason="x", target="web")
    assert (skipped("web"), skipped("db")) == (True, False)
    cli("waive", rule=RULE, reason="x")
    cli("waive", "--lift", rule=RULE, target="web")
    assert (skipped("web"), skipped("db")) == (False, True)
    assert listed(cli) == [(None, "in_force"), ("web", "lifted")]
    assert listed(cli, target="web") == []
    cli("waive", "--lift", rule=RULE)
    assert (skipped("db"), listed(cli)) == (False, [])
    assert "no waiver to lift" in cli("waive", "--lift", rule=RULE).err


def test_every_report_shows_the_waiver_beside_the_real_result(cli):
    usual_night()
    cli("waive", rule="CCE-90001-1", reason="the bastion needs it", by="ops", approved_by="the ISSM")
    rule = cli("report", "run", "--json").json["targets"][0]["rules"][0]
    assert (rule["standing"], rule["after"], rule["waiver"]["status"]) == ("waived", "fail", "in_force")
    for ran in every_report(cli):
        assert "Waived with no end date: the bastion needs it" in ran.out
        assert "by ops, approved by the ISSM" in ran.out


def test_a_waiver_is_given_by_whoever_is_logged_in(cli, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "ops")
    cli("waive", rule=RULE, reason="x")
    (waiver,) = cli("waive", "--list", "--json").json["waivers"]
    assert (waiver["given_by"], waiver["approved_by"]) == ("ops", None)
    assert " ops " in cli("waive", "--list").out


def test_a_hostile_name_stays_text(cli):
    usual_night()
    cli("waive", rule=RULE, reason="x", by=HOSTILE, approved_by=HOSTILE)
    for ran in every_report(cli):
        assert "onerror" in ran.out and "\x1b" not in ran.out and "\u202e" not in ran.out
    assert "<img" not in cli("report", "html", out="-").out


def test_every_report_shows_an_expired_waiver_as_expired(cli):
    usual_night()
    waive_until_yesterday(RULE, "the bastion needed it")
    assert not skipped() and not skipped(rule=CRONTAB)
    assert listed(cli) == [(None, "expired")]
    assert cli("report", "run", "--json").json["targets"][0]["rules"][0]["standing"] == "gap"
    for ran in every_report(cli):
        assert "waiver expired after" in ran.out


def every_report(cli):
    yield from (cli("report", "gaps", format=form) for form in ("table", "csv", "markdown"))
    yield from (cli("report", "run"), cli("report", "html", out="-"))
    yield from (cli("export", "checklist"), cli("export", "gap", rule=RULE))
