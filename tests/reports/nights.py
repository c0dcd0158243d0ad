"""Runs recorded as the loop records them, from real scanner output and with no host."""

import uuid
from datetime import UTC, datetime, timedelta

from harness import config
from harness.core import events, run
from harness.core.annotations import Waiver
from harness.core.attempt import Fix
from harness.core.events import Outcome
from harness.core.evidence import Check, Result
from harness.evaluator.evaluate import judge_attempt
from harness.evaluator.evidence import Evidence
from harness.loop.log import EventLog
from harness.scap.results import read_results
from harness.store.database import Database
from tests.samples import FULL_RULE, REJECTED, fix, results

TRIES = "xccdf_org.example_rule_ssh_password_tries"
CRONTAB = "xccdf_org.example_rule_crontab_private"
HOSTILE = (
    "</pre></script><script>document.title='owned'</script>"
    "<img src=x onerror=alert(1)>\"'\x1b[2J\u202e{{7*7}}"
)


class Night:
    def __init__(self, target="web", first="before"):
        self.config = config.load()
        self.log = EventLog(Database(self.config.db), target, lambda _: None)
        scan = read_results(results(first))
        self.add(events.Started(scan.benchmark, scan.benchmark_version, scan.profile, (), {}))
        self.scan(first)

    @property
    def id(self):
        return self.log.id

    def add(self, *happened):
        self.log.add(*happened)
        return self

    def scan(self, name, *, final=False, changed=()):
        rules = read_results(results(name)).rules.values()
        rules = [rule for rule in rules if rule.result is not Result.NOT_SELECTED]
        outcomes = {rule.rule: rule.result for rule in rules} | dict(changed)
        return self.add(events.Scanned(outcomes, {rule.rule: rule.title for rule in rules}, final))

    def attempt(self, name, rule=FULL_RULE, *, script=None, healthy=True, warnings=(), **more):
        scan, policy = read_results(results(name)), self.config.decision_policy
        evidence = Evidence(
            checks=[Check("login", ok=healthy)], results=scan, rule_result=scan.find(rule), warnings=warnings
        )
        attempt = judge_attempt(
            evidence,
            policy,
            target=self.log.target,
            rule=rule,
            fix=Fix(script or fix(name).read_text(), exit_code=0),
            run=self.id,
            **{"worker": "scripts", "duration": 12.0, **more},
        )
        self.add(events.RuleBegun(rule, 1, 1))
        self.log.add_attempt(attempt, str(uuid.uuid4()), evidence.aliases)
        return self

    def gap(self):
        for name in REJECTED:
            self.attempt(name)
        return self.add(events.RuleEnded(FULL_RULE, Outcome.ESCALATED, "it is in a scanner gap"))

    def finish(self, last, changed=()):
        state = self.scan(last, final=True, changed=changed).log.state
        counts = run.tally(state.before), run.tally(state.after)
        return self.add(events.Finished("The host came back healthy.", *counts, state.outcomes, state.lost))


def usual_night(target="web"):
    """A gap, a fix that is kept, and a fix that breaks the host."""
    night = Night(target).gap().attempt("max-tries", TRIES).attempt("crontab", CRONTAB, healthy=False)
    return night.add(events.RuleEnded(CRONTAB, Outcome.UNFIXED, "no worker has another fix")).finish(
        "max-tries"
    )


def hostile_night():
    night = Night(HOSTILE.replace("\x1b", "").replace("\u202e", ""))
    for name in REJECTED:
        night.attempt(name, script=f"{fix(name).read_text()}# {HOSTILE}", worker=HOSTILE)
    night.add(
        events.Scanned({HOSTILE: Result.FAIL}, {HOSTILE: HOSTILE + "\uffff"}),
        events.RuleEnded(HOSTILE, Outcome.ESCALATED, HOSTILE, HOSTILE),
        events.Warned(HOSTILE, HOSTILE),
    )
    return night.add(events.Stopped("interrupted", HOSTILE))


def waive_until_yesterday(rule, reason):
    """The command refuses a past date."""
    now = datetime.now(UTC)
    given, until = ((now - timedelta(days=days)).isoformat() for days in (30, 1))
    with Database(config.load().db) as database, database.write() as history:
        history.waivers.append(Waiver(time=given, target=None, rule=rule, reason=reason, until=until))
