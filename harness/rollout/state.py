"""What is known of one host while a plan is applied to it."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from harness.clock import now
from harness.config import DEFAULT_TARGET, Config
from harness.config.target import TargetSettings
from harness.core import events
from harness.core.evidence import Entry
from harness.core.login import Login
from harness.core.survey import Findings, Survey
from harness.evaluator.harm import allowed_rules
from harness.loop.log import EventLog
from harness.loop.scans import Scans
from harness.reports.waivers import ListedWaiver, Waivers
from harness.retry import Retry
from harness.rollout.plan import Plan
from harness.target.host import Baseline
from harness.target.target import Target


class Options(Struct, frozen=True):
    check: bool = False
    reboot: bool = False
    keep_going: bool = False


class Visit:
    """The parts that the stages of `apply` share."""

    def __init__(
        self, config: Config, settings: TargetSettings, plan: Plan, target: Target, log: EventLog
    ) -> None:
        self.config = config
        self.name = settings.name or DEFAULT_TARGET
        self.plan = plan
        self.target = target
        self.host = target.host
        self.log = log
        self.policy = config.decision_policy
        self.allowed = allowed_rules(config, settings, target.scanner.rule_ids)
        retry = Retry(config.run.retry_timeout, log.show_retry)
        self.scans = Scans(target, log, retry, rescan_sweeps=config.run.rescan_sweeps)

        self.baseline: Baseline | None = None
        self.first_scan: events.Scanned | None = None
        self.old_noise: list[Entry] = []
        self.old_load_errors: dict[str, Sequence[str]] = {}
        self.first_survey: Survey = {}
        self.survey: dict[str, Findings] = {}
        """What works on the host with the kept steps, and how strict its settings are."""

    @cached_property
    def login(self) -> Login:
        return self.host.login()

    @cached_property
    def waivers(self) -> dict[str, ListedWaiver]:
        """Those in force on this host, by rule."""
        aliases = self.target.scanner.rule_ids
        with self.log.database.read() as history:
            waivers = Waivers(history, self.config, now(), next(iter(self.scans.latest.values())))
            found = {rule: waivers.of(self.name, rule, aliases.get(rule, ())) for rule in self.scans.results}
        return {rule: waiver for rule, waiver in found.items() if waiver and waiver.in_force}

    def warn(self, code: str, message: str) -> None:
        self.log.show(events.Warned(code, message))
