"""What the steps of a run share."""

import time
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from harness.clock import now
from harness.config import Config
from harness.core import names
from harness.core.annotations import Waiver, active_waiver
from harness.core.attempt import Attempt
from harness.core.events import AttemptBegun
from harness.core.evidence import Entry
from harness.core.login import Login
from harness.core.run import Checkpoint, RunState
from harness.core.survey import Findings, Survey
from harness.core.text import pluralize
from harness.errors import TargetFailed
from harness.loop.blame import Try
from harness.loop.checkpoints import ResumeChoice
from harness.loop.guard import Guard
from harness.loop.log import EventLog
from harness.loop.scans import Scans
from harness.reports.site import SiteDecisions
from harness.retry import Retry
from harness.target.checkpoints import CheckpointBackend
from harness.target.target import Target
from harness.workers.ladder import Ladder


class RunOptions(Struct, frozen=True):
    """The flags of `harness run`."""

    rules: Sequence[str] = ()
    deadline: float | None = None
    """When to start no further attempt, in seconds since the epoch."""
    dry_run: bool = False
    retry_harmful: bool = False
    """Whether to apply scripts that harmed the target in an earlier run."""
    severity: str | None = None
    """The lowest severity to work on. With one, the worst rules go first."""
    resume: ResumeChoice | None = None


class Run:
    """One target's run. What must survive a crash is in the log, and the rest is found again on resuming."""

    def __init__(
        self,
        config: Config,
        options: RunOptions,
        target: Target,
        backend: CheckpointBackend,
        ladder: Ladder,
        log: EventLog,
        allowed: Collection[str] = (),
    ) -> None:
        self.config = config
        self.settings = config.run
        self.policy = config.decision_policy
        self.options = options
        self.named_rules: Mapping[str, Sequence[str]] = {
            name: names.select(name, target.scanner.rule_ids, "the content") for name in options.rules
        }
        """The content's full ids for each `--rule`. The profile may lack some of them."""

        self.allowed = allowed
        """The rules whose fixes the site allows to take things away."""
        site = SiteDecisions(config, lambda: target.scanner.rule_ids)
        self.site_waivers = site.waivers(log.target)
        site.attestations(log.target, now())  # A mistyped one would otherwise show only in the reports.
        self.target = target
        self.host = target.host
        self.answers = target.host.answers
        self.ladder = ladder
        self.retry = Retry(self.settings.retry_timeout, log.show_retry)
        self.log = log
        self.log.retry = self.retry
        self.guard = Guard(self.host, backend, log, self.retry, Retry(self.settings.outage_timeout))
        self.scans = Scans(target, log, self.retry, rescan_sweeps=self.settings.rescan_sweeps)

        # What was wrong with the host before the next fix, which is not to be blamed for it.
        self.old_noise: list[Entry] = []
        self.old_load_errors: dict[str, Sequence[str]] = {}
        self.survey: dict[str, Findings] = {}
        """What works on the host with the kept fixes, and how strict its settings are."""
        self.first_survey: Survey = {}

        self.harmful_scripts: Mapping[str, Attempt] | None = None
        """By digest, the scripts that harmed the target in earlier runs. `proposals` reads them once."""
        self._rejected_tries: dict[tuple[Checkpoint | None, str, str], Try] = {}

    @property
    def state(self) -> RunState:
        return self.log.state

    @cached_property
    def login(self) -> Login:
        """How we log in to the host, which no fix may prevent."""
        return self.retry.call(TargetFailed, self.host.login)

    @cached_property
    def ignored_files(self) -> Mapping[str, str]:
        """The files that their programs do not read. Asked once, since it only puts the workers in order."""
        return self.retry.call(TargetFailed, self.host.ignored_files)

    @property
    def attempts_left(self) -> int | None:
        """How many more attempts the run may make, or None if there is no limit."""
        if self.settings.attempts is None:
            return None
        return self.settings.attempts - self.state.attempts

    def limit_reached(self) -> str | None:
        """Return why the run may start no further attempt, or None if it may."""
        most = self.settings.attempts
        if most is not None and self.state.attempts >= most:
            return f"the run has had its {pluralize(most, 'attempt')}"
        if self.options.deadline is not None and time.time() >= self.options.deadline:
            return "the run's time is up"
        return None

    def note_rejected_try(self, begun: AttemptBegun, tried: Try) -> None:
        """Keep what a script did alone in a group, so that its own turn need not apply it again."""
        self._rejected_tries = {(self.state.good, begun.rule, begun.script): tried}

    def take_rejected_try(self, begun: AttemptBegun) -> Try | None:
        return self._rejected_tries.pop((self.state.good, begun.rule, begun.script), None)

    def waiver_of(self, rule: str) -> Waiver | None:
        # Read for each rule, so that a waiver given during the run counts.
        waivers = self.log.read(lambda history: history.waivers.all())
        keys = names.keys_of(
            rule, (*self.scans.aliases.get(rule, ()), *self.target.scanner.rule_ids.get(rule, ()))
        )
        return active_waiver([*waivers, *self.site_waivers], self.log.target, keys, now())

    def may_break(self, rule: str, other: str) -> bool:
        """Return whether the site has settled a conflict: it allows this rule's fix, and waives the other."""
        return rule in self.allowed and self.waiver_of(other) is not None

    def is_wanted(self, rule: str) -> bool:
        """Return whether `--rule` and `--severity` select a rule of the profile."""
        lowest = self.options.severity
        if lowest and names.severity_rank(self.scans.severities[rule]) < names.severity_rank(lowest):
            return False
        return not self.named_rules or any(rule in ids for ids in self.named_rules.values())
