"""Which rules a run works on, in which order, and for how long."""

import time
from collections.abc import Iterator, Sequence

from harness.clock import now
from harness.core import events, names
from harness.core.annotations import waiver_of
from harness.core.events import Outcome, RuleEnded
from harness.core.evidence import Result
from harness.core.text import counted
from harness.errors import HarnessError
from harness.loop import episode
from harness.loop.night import Night

_FINAL = (Outcome.ESCALATED, Outcome.WITHDRAWN)
"""What a resumed run does not take up again."""
_SCAN_FAULTS = ("scan_failed", "scan_cut_short", "results_unreadable", "results_empty")


class Agenda:
    def __init__(self, night: Night, rules: Sequence[str], deadline: float | None) -> None:
        """`rules` are full ids, or none for the whole profile. `deadline` is in seconds since the epoch."""
        self._night = night
        self._rules = rules
        self._deadline = deadline
        self._done = {rule for rule, outcome in night.log.state.outcomes.items() if outcome in _FINAL}
        self._paused: set[str] = set()
        self._turned_twice: set[str] = set()
        self._applicability_checked_at = len(night.log.state.accepted)

    def pending(self) -> list[str]:
        """The failing rules still to work on, in the profile's order but for those that must come last."""
        failing = (rule for rule, result in self._night.survey.results.items() if result.failing)
        return sorted((rule for rule in failing if self._is_open(rule)), key=self._lateness)

    def barred(self, rule: str) -> RuleEnded | None:
        """Why a rule is to be left alone, if it is."""
        if any(self._fits(pattern, rule) for pattern in self._night.config.run.hold):
            return RuleEnded(rule, Outcome.HELD, "it is on the hold-back list, run.hold")
        log, keys = self._night.log, names.keys_of(rule, self._night.survey.aliases[rule])
        with log.database.read() as history:
            waiver = waiver_of(history.waivers.all(), log.target, keys, now())
        return RuleEnded(rule, Outcome.WAIVED, waiver.reason) if waiver else None

    def work(self) -> None:
        log = self._night.log
        for rule in self._in_turn():
            if self._take_up(rule) is Outcome.PAUSED and rule not in self._turned_twice:
                self._paused.add(rule)
        for rule in self._rules:
            if rule not in log.state.ended:
                result = self._night.survey.results[rule]
                log.add(
                    events.Warned("nothing_to_do", f"{names.short_name(rule)} is {result}, so needs no fix")
                )

    def _in_turn(self) -> Iterator[str]:
        while True:
            pending = self.pending()
            if not pending or self._lateness(pending[0]):
                self._queue_newly_applicable()
                self._queue_paused()
                pending = self.pending()
            if not pending:
                return
            yield pending[0]

    def _take_up(self, rule: str) -> Outcome:
        self._done.add(rule)
        log, over = self._night.log, self._is_over()
        ended = self.barred(rule) or (RuleEnded(rule, Outcome.NOT_REACHED, over) if over else None)
        if ended is None:
            log.add(events.RuleBegun(rule, len(self._done), len(self._done) + len(self.pending())))
            try:
                ended = episode.work_on(self._night, rule, self._is_over)
            except HarnessError as error:
                # One rule that the scanner chokes on need not end the night.
                if error.code not in _SCAN_FAULTS or log.state.diverged:
                    raise
                ended = RuleEnded(rule, Outcome.PAUSED, error.message)
        log.add(ended)
        return ended.outcome

    def _queue_paused(self) -> None:
        """Each gets a second turn, since its worker may be back by now."""
        if not self._is_over():
            self._done -= self._paused
            self._turned_twice |= self._paused
            self._paused.clear()

    def _queue_newly_applicable(self) -> None:
        """A fix may have installed what other rules check."""
        survey, accepted = self._night.survey, len(self._night.log.state.accepted)
        dormant = [rule for rule, result in survey.results.items() if result is Result.NOT_APPLICABLE]
        dormant = [rule for rule in dormant if self._is_open(rule)]
        if dormant and accepted > self._applicability_checked_at and not self._is_over():
            self._applicability_checked_at = accepted
            try:
                survey.refresh(dormant)
            except HarnessError as error:
                self._night.log.add(
                    events.Warned("scan_failed", f"no look for newly applicable rules: {error}")
                )

    def _is_over(self) -> str | None:
        most = self._night.config.run.attempts
        if most is not None and self._night.log.state.attempts >= most:
            return f"the run has had its {counted(most, 'attempt')}"
        return (
            "the run's time is up" if self._deadline is not None and time.time() >= self._deadline else None
        )

    def _is_open(self, rule: str) -> bool:
        return rule not in self._done and (not self._rules or rule in self._rules)

    def _lateness(self, rule: str) -> int:
        last = self._night.config.run.last
        return next((place for place, pattern in enumerate(last, start=1) if self._fits(pattern, rule)), 0)

    def _fits(self, pattern: str, rule: str) -> bool:
        return names.matches(pattern, rule, self._night.survey.aliases[rule])
