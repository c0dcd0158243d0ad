"""What is known of each rule on the host as it is, and which rules a fix may have disturbed."""

from collections.abc import Sequence
from functools import partial

from harness.core import events
from harness.core.events import Phase
from harness.core.evidence import Result
from harness.core.fix import Action
from harness.core.names import short_name
from harness.core.text import counted
from harness.errors import HarnessError, ScanCutShort, ScanFailed, TargetFailed
from harness.fixes import shell
from harness.loop.failure import Failure, FailureKind
from harness.loop.log import EventLog
from harness.oval.footprint import FILE_ACTIONS, Footprint, footprint_of
from harness.retry import ONCE_MORE, Patience
from harness.scap.results import Results
from harness.target.scanner import Scanner

_ON_FILES = {*FILE_ACTIONS, Action.CREATE}


class ScanState:
    def __init__(self, scanner: Scanner, log: EventLog, patience: Patience, *, rescan_sweeps: bool) -> None:
        self.results: dict[str, Result] = {}
        """The rules of the profile, in its order."""
        self.aliases: dict[str, tuple[str, ...]] = {}
        self._footprints: dict[str, Footprint] = {}
        self._scanner = scanner
        self._log = log
        self._patience = patience
        self._rescan_sweeps = rescan_sweeps

    def scan_profile(self) -> Results:
        self._log.working(Phase.SCAN, "the whole profile")
        results = self._scan_patiently(None)
        self.results.clear()
        self.learn(results)
        # oscap exits 0 for content of another system, with every rule notapplicable.
        if not any(result.passing or result.failing for result in self.results.values()):
            raise HarnessError(
                "content_mismatch",
                f"none of the profile's {counted(len(self.results), 'rule')} applies to {self._log.target}: "
                "the content is for another system, or the profile selects nothing; check [scan]",
            )
        return results

    def require_selected(self, rules: Sequence[str]) -> None:
        outside = [short_name(rule) for rule in rules if rule not in self.results]
        if outside:
            message = f"the profile does not select {', '.join(outside)}; add a tailoring file"
            raise HarnessError("rule_not_selected", message)

    def scan(self, rules: Sequence[str]) -> Results:
        """Scan some rules. What it shows is not learnt, since the host may be about to be reverted."""
        results = self._scan_patiently(rules)
        self.warn_of_fallback()
        return results

    def refresh(self, rules: Sequence[str]) -> Results:
        results = self.scan(rules)
        self.learn(results)
        return results

    def failure_among(self, rules: Sequence[str], *, strict: bool = False) -> Failure | None:
        """Scan rules that should pass. Unless `strict`, only a result that fails counts against them."""
        # With no rule to scan, any one shows whether the scanner still works.
        any_rule = list(self.results)[:1]
        try:
            results = self.scan(rules or any_rule).by_rule
        except HarnessError as error:
            return Failure(FailureKind.NO_SCAN, error.message)
        lost = set()
        for rule in rules:
            result = results.get(rule, Result.NOT_SELECTED)
            if result.failing or (strict and not result.passing):
                lost.add(rule)
        if lost:
            return Failure(FailureKind.RULES_LOST, rules=frozenset(lost))
        return None

    def learn(self, results: Results) -> None:
        for rule, rule_result in results.rules.items():
            if rule_result.result is not Result.NOT_SELECTED:
                self.results[rule] = rule_result.result
                self.aliases[rule] = rule_result.aliases
            if rule_result.result.passing:
                self._footprints[rule] = footprint_of(results, rule_result)

    def warn_of_fallback(self) -> None:
        """Call after a scan of some rules."""
        if self._scanner.fallback:
            message = f"scanned with the whole content: {self._scanner.fallback}"
            self._log.show(events.Warned("slice_failed", message))

    def as_event(self, results: Results, *, final: bool = False) -> events.Scanned:
        titles = {rule: results.rules[rule].title for rule in self.results if rule in results.rules}
        return events.Scanned(dict(self.results), titles, final)

    def disturbed_by(self, script: str, changed: list[str] | None, *, rebooted: bool) -> dict[str, Result]:
        """The passing rules that read a file that changed, or running state that the script may have.

        `changed` is None if the files could not be listed.
        """
        running_state_changed = rebooted or not _only_touches_files(script)
        disturbed = {}
        for rule, result in self.results.items():
            if result.passing and self._is_disturbed(self._footprints[rule], changed, running_state_changed):
                disturbed[rule] = result
        return disturbed

    def _scan_patiently(self, rules: Sequence[str] | None) -> Results:
        def scan() -> Results:
            # oscap may crash by chance, but a second failure is its answer, and waiting will not change that.
            return ONCE_MORE.despite(ScanFailed, partial(self._scanner.scan, rules))

        return self._patience.despite((ScanCutShort, TargetFailed), scan)

    def _is_disturbed(
        self, footprint: Footprint, changed: list[str] | None, running_state_changed: bool
    ) -> bool:
        # A walk of the whole disk reads whatever changed, and can take minutes. The closing check does it.
        if footprint.sweeps and not self._rescan_sweeps:
            return False
        if changed is None:
            return True
        if running_state_changed and footprint.running:
            return True
        return any(footprint.reads(path) for path in changed)


def _only_touches_files(script: str) -> bool:
    actions = {change.action for change in shell.changes_of(script)}
    # A script that we cannot read shows no action, and may do anything.
    return bool(actions) and actions <= _ON_FILES
