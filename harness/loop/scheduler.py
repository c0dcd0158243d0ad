"""Which rules a run works on, in which order, and for how long."""

import time
from collections.abc import Callable, Iterator, Sequence

from harness.clock import now
from harness.config import RunSettings
from harness.core import events, names
from harness.core.annotations import waiver_of
from harness.core.events import Outcome, Phase, RuleEnded, RunStage
from harness.core.evidence import Result
from harness.core.text import counted
from harness.errors import HarnessError
from harness.loop.choice import RuleChoice
from harness.loop.log import EventLog
from harness.loop.scan_state import ScanState

WorkOnRule = Callable[[str, Callable[[], str | None]], RuleEnded]
"""Takes a rule, and a function that says whether the run has reached a limit."""
WorkTogether = Callable[[Sequence[events.RuleBegun], Callable[[], str | None]], list[RuleEnded]]
"""Takes the coming turns, and ends any number of them from the first on."""

_FINAL = (Outcome.ESCALATED, Outcome.WITHDRAWN)
"""What a resumed run does not take up again."""
_TRIED = (Outcome.UNFIXED, Outcome.EXHAUSTED, Outcome.PAUSED)


class Scheduler:
    def __init__(
        self,
        scan_state: ScanState,
        log: EventLog,
        settings: RunSettings,
        rules: RuleChoice,
        deadline: float | None = None,
    ) -> None:
        """`deadline` is in seconds since the epoch."""
        self._scan_state = scan_state
        self._log = log
        self._settings = settings
        self._rules = rules
        self._deadline = deadline
        self._done = {rule for rule in log.state.ended if self._is_final(rule)}
        self._paused: set[str] = set()
        self._had_second_turn: set[str] = set()
        self._fixes_at_last_applicability_scan = len(log.state.accepted)

    def pending(self) -> list[str]:
        """The failing rules still to work on: the worst first if asked, and those of `run.last` last."""
        results = self._scan_state.results
        failing = [rule for rule in results if results[rule].is_open and self._is_open(rule)]
        failing.sort(key=lambda rule: -self._rules.urgency(self._scan_state.severities[rule]))
        return sorted(failing, key=self._lateness)

    def left_alone(self, rule: str) -> RuleEnded | None:
        """How a rule ends that a person has told us to leave alone."""
        if any(self._fits(pattern, rule) for pattern in self._settings.hold):
            return RuleEnded(rule, Outcome.HELD, "it is on the hold-back list, run.hold")
        keys = names.keys_of(rule, self._scan_state.aliases[rule])
        # Read for each rule, so that a waiver given during the run counts.
        waivers = self._log.read(lambda history: history.waivers.all())
        waiver = waiver_of(waivers, self._log.target, keys, now())
        if waiver:
            return RuleEnded(rule, Outcome.WAIVED, waiver.reason)
        return None

    def run(self, work_on: WorkOnRule, work_together: WorkTogether | None = None) -> None:
        for rule in self._in_turn():
            endings = []
            if work_together:
                endings = work_together(self._coming_turns(), self._limit_reached)
            for ended in endings or [self._take_turn(rule, work_on)]:
                self._done.add(ended.rule)
                self._log.add(ended)
                if ended.outcome is Outcome.PAUSED and rule not in self._had_second_turn:
                    self._paused.add(rule)
            self._log.note_times(RunStage.RULES)
        for name, rules in self._rules.named.items():
            self._warn_if_nothing_to_do(name, [rule for rule in rules if rule in self._scan_state.results])

    def _warn_if_nothing_to_do(self, name: str, rules: Sequence[str]) -> None:
        if any(rule in self._log.state.ended or rule in self._scan_state.after_boot for rule in rules):
            return
        results = [self._scan_state.results[rule] for rule in rules]
        if any(result.is_open for result in results):
            message = f"what fails of {name} is below --severity {self._rules.severity}"
        elif len(rules) == 1:
            message = f"{names.short_name(rules[0])} is {results[0]}, so needs no fix"
        else:
            message = f"no rule of {name} fails"
        self._log.add(events.Warned("nothing_to_do", message))

    def _in_turn(self) -> Iterator[str]:
        while True:
            pending = self.pending()
            # Before the rules that come last, since one of those may bar any further change.
            if not pending or self._lateness(pending[0]):
                self._queue_newly_applicable()
                self._queue_paused()
                pending = self.pending()
            if not pending:
                return
            yield pending[0]

    def _coming_turns(self) -> list[events.RuleBegun]:
        """Up to the first rule that is left alone, or that has a place of its own in the order."""
        pending = self.pending()
        turns = []
        for position, rule in enumerate(pending[: self._settings.group], start=len(self._done) + 1):
            if self._lateness(rule) or self.left_alone(rule):
                break
            turns.append(events.RuleBegun(rule, position, total=len(self._done) + len(pending)))
        return turns

    def _take_turn(self, rule: str, work_on: WorkOnRule) -> RuleEnded:
        self._done.add(rule)
        left_alone = self.left_alone(rule)
        if left_alone:
            return left_alone
        limit = self._limit_reached()
        if limit:
            # In a resumed run it may have had a turn, of which the end still holds.
            earlier = self._log.state.ending_of(rule)
            if earlier and earlier.outcome in _TRIED:
                return earlier
            return RuleEnded(rule, Outcome.NOT_REACHED, limit)
        position = len(self._done)
        self._log.add(events.RuleBegun(rule, position, total=position + len(self.pending())))
        return work_on(rule, self._limit_reached)

    def _queue_paused(self) -> None:
        """Each gets a second turn, since its worker may be back by now."""
        if self._limit_reached():
            return
        self._done -= self._paused
        self._had_second_turn |= self._paused
        self._paused.clear()

    def _queue_newly_applicable(self) -> None:
        """A fix may have installed what other rules check."""
        fixes = len(self._log.state.accepted)
        if fixes <= self._fixes_at_last_applicability_scan or self._limit_reached():
            return
        results = self._scan_state.results
        rules = [rule for rule in results if results[rule] is Result.NOT_APPLICABLE and self._is_open(rule)]
        if not rules:
            return
        self._fixes_at_last_applicability_scan = fixes
        self._log.working(Phase.SCAN, "the rules that did not apply")
        try:
            self._scan_state.refresh(rules)
        except HarnessError as error:
            self._log.add(events.Warned("scan_failed", f"no look for newly applicable rules: {error}"))

    def _limit_reached(self) -> str | None:
        most = self._settings.attempts
        if most is not None and self._log.state.attempts >= most:
            return f"the run has had its {counted(most, 'attempt')}"
        if self._deadline is not None and time.time() >= self._deadline:
            return "the run's time is up"
        return None

    def _is_open(self, rule: str) -> bool:
        is_wanted = self._rules.has(rule, self._scan_state.severities[rule])
        # A fix from before a resume may be withdrawn after it.
        return is_wanted and rule not in self._done and not self._is_final(rule)

    def _is_final(self, rule: str) -> bool:
        ended = self._log.state.ended.get(rule)
        return ended is not None and ended.outcome in _FINAL

    def _lateness(self, rule: str) -> int:
        """0 for most rules, and otherwise the rule's place in `run.last`."""
        for place, pattern in enumerate(self._settings.last, start=1):
            if self._fits(pattern, rule):
                return place
        return 0

    def _fits(self, pattern: str, rule: str) -> bool:
        return names.matches(pattern, rule, self._scan_state.aliases[rule])
