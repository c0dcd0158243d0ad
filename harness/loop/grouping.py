"""Which fixes go together, and how a group is split after trouble.

The rules keep their order: a group is always the next few, and ends before the first that has to go alone.
"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from harness.config import RunSettings
from harness.core import events
from harness.core.brief import Situation
from harness.core.events import Phase, RuleBegun, RuleEnded
from harness.core.explanation import Subject
from harness.core.names import short_name
from harness.core.text import listed
from harness.errors import HarnessError, ScanError
from harness.loop.conflicts import conflict_of
from harness.loop.derivations import Derivations
from harness.loop.group import GroupRunner, Member, Trouble
from harness.loop.log import EventLog
from harness.loop.recovery import NoHeadway, Recovery
from harness.loop.refusals import Refusals
from harness.loop.rule import situation_of
from harness.loop.scan_state import ScanState
from harness.loop.tries import FixRunner
from harness.workers.ladder import Ladder, Offer

LimitReached = Callable[[], str | None]


class Grouping:
    def __init__(
        self,
        ladder: Ladder,
        fixes: FixRunner,
        groups: GroupRunner,
        recovery: Recovery,
        refusals: Refusals,
        scan_state: ScanState,
        log: EventLog,
        settings: RunSettings,
    ) -> None:
        self._ladder = ladder
        self._fixes = fixes
        self._groups = groups
        self._recovery = recovery
        self._refusals = refusals
        self._scan_state = scan_state
        self._log = log
        self._settings = settings
        self._alone: set[str] = set()
        self._last_in_group: set[str] = set()

    def run(self, turns: Sequence[RuleBegun], limit_reached: LimitReached) -> list[RuleEnded]:
        """Fix the first few of these rules together. Empty if the very first has to go alone."""
        fixed = self._fix_together({turn.rule: turn for turn in turns}, limit_reached)
        return [self._log.state.ended[rule] for rule in fixed]

    @property
    def _room(self) -> int | None:
        """How many attempts the run has left."""
        if self._settings.attempts is None:
            return None
        return self._settings.attempts - self._log.state.attempts

    def _fix_together(self, turns: dict[str, RuleBegun], limit_reached: LimitReached) -> list[str]:
        had = set(self._log.state.accepted)

        def fixed() -> list[str]:
            """From the log, since the step that was to save them may have been cut off."""
            return [accepted.rule for accepted in self._log.state.accepted if accepted not in had]

        def try_groups() -> None:
            while not (fixed() or limit_reached()):
                members = self._members(turns)
                if len(members) < 2:
                    return
                rules = [member.rule for member in members]
                self._alone.update(rules)  # They stay so if the group is cut off, as one of them may do that.
                trouble = self._groups.run(members, limit_reached)
                self._alone.difference_update(rules)
                if trouble:
                    self._split(trouble)

        try:
            self._recovery.see_through(try_groups)
        except (ScanError, NoHeadway):
            self._alone.update(turns)
        return fixed()

    def _split(self, trouble: Trouble) -> None:
        if trouble.suspects or len(trouble.tried) == 1:
            suspects = trouble.suspects or trouble.tried
            self._alone.update(suspects)
            outcome = f"{listed([short_name(rule) for rule in suspects])} will go alone"
        else:
            self._last_in_group.add(trouble.tried[len(trouble.tried) // 2 - 1])
            self._last_in_group.add(trouble.tried[-1])
            outcome = "it is split in two"
        self._log.add(events.Warned("group_split", f"a group of fixes was reverted, and {outcome}"))

    def _members(self, turns: dict[str, RuleBegun]) -> list[Member]:
        rules = []
        for rule in list(turns)[: self._settings.group][: self._room]:
            if rule in self._alone or self._scan_state.may_read_anything(rule):
                break
            rules.append(rule)
            if rule in self._last_in_group:
                break
        if len(rules) < 2:
            return []
        self._scan_state.bring_up_to_date(rules)
        self._log.working(Phase.PROPOSE)
        members = []
        for rule in rules:
            offer = self._offer(rule)
            if offer is None:
                break
            members.append(Member(rule, offer, turns[rule]))
        return members

    def _offer(self, rule: str) -> Offer | None:
        """The rule's next fix, if that is trusted and nothing speaks of trouble."""
        scan_state = self._scan_state
        results = scan_state.latest_scan(rule)
        if not scan_state.results[rule].failing or rule in scan_state.false_passes:
            return None
        if conflict_of(rule, results, scan_state):
            return None

        situation = situation_of(rule, results, self._log, self._settings)
        situation = replace(situation, derived_fixes=Derivations(results, rule).fixes)
        if situation.earlier or _is_about_a_package(situation):
            return None
        try:
            offer = self._ladder.offer_before_any_model(situation)
        except HarnessError:
            return None  # The rule meets that again in its own turn, and reports it.
        if offer is None or not _is_trusted(offer, situation):
            return None
        script = offer.proposal.script
        if self._refusals.reason(rule, script) or self._fixes.may_lock_us_out(script):
            return None
        return offer


def _is_about_a_package(situation: Situation) -> bool:
    """Such a fix is slow to apply once more, and the likeliest to break other rules."""
    findings = situation.explanation.findings if situation.explanation else ()
    return any(finding.subject is Subject.PACKAGE and finding.option == 0 for finding in findings)


def _is_trusted(offer: Offer, situation: Situation) -> bool:
    """By the script and not by the worker, since `reuse` may bring back what a model wrote."""
    script = offer.proposal.script
    if offer.proposal.authorship.kind not in ("vendor", "derive", "reuse"):
        return False
    assert situation.derived_fixes
    return script == situation.vendor_fix or script in situation.derived_fixes()
