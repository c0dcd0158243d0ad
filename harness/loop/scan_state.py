"""What is known of each rule on the host as it is, and which rules a fix may have disturbed."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial

from harness.core import events
from harness.core.delta import Changed, Delta
from harness.core.effective import Effective, InForce, is_false_pass
from harness.core.events import Phase
from harness.core.evidence import AfterBoot, Result
from harness.core.fix import Action
from harness.core.login import HostFacts
from harness.core.masking import masked
from harness.core.names import short_name
from harness.core.scans import without_kernel_message
from harness.core.text import counted
from harness.errors import HarnessError, ScanCutShort, ScanFailed, TargetFailed
from harness.fixes import shell
from harness.loop.choice import RuleChoice
from harness.loop.failure import Failure, FailureKind
from harness.loop.log import EventLog
from harness.oval.applicability import rules_without_kernel
from harness.oval.footprint import FILE_ACTIONS, Footprint, footprint_of
from harness.retry import ONCE_MORE, Patience
from harness.scap.results import Results
from harness.target.target import Target

_ON_FILES = {*FILE_ACTIONS, Action.CREATE}


class ScanState:
    def __init__(self, target: Target, log: EventLog, patience: Patience, *, rescan_sweeps: bool) -> None:
        self.results: dict[str, Result] = {}
        """The rules of the profile, in its order. A pass that is not in force is `fail`."""
        self.false_passes: dict[str, Effective] = {}
        self.aliases: dict[str, tuple[str, ...]] = {}
        self.severities: dict[str, str] = {}
        self.after_boot: dict[str, AfterBoot] = {}
        self._scans: dict[str, Results] = {}
        """The latest that has each rule."""
        self._footprints: dict[str, Footprint] = {}
        """Of the rules that pass or fail."""
        self._guarded: set[str] = set()
        """Those that pass, or in a root folder are right on disk."""
        self._outdated: set[str] = set()
        self._certain: set[str] = set()
        """Scanned since the last fix was kept. For the others, we only know of no change that they read."""
        self._effective: dict[str, Effective] = {}
        """As of the latest scan of the whole profile."""
        self._host = target.host
        self._is_container = target.is_container
        self._scanner = target.scanner
        self._log = log
        self._patience = patience
        self._rescan_sweeps = rescan_sweeps

    def scan_profile(self) -> Results:
        self._log.working(Phase.SCAN, "the whole profile")
        results = self._scan_patiently(None)
        self.results.clear()
        self.after_boot.clear()
        self._footprints.clear()
        self._guarded.clear()
        self.false_passes.clear()
        self._log.working(Phase.PROBE)
        effective = self.in_force(results, list(results.rules))
        self.learn(results, effective)
        self._effective = {
            rule: each
            for rule, each in effective.items()
            if each.status is not InForce.UNKNOWN or each.no_answer
        }

        # oscap exits 0 for content of another system, with every rule notapplicable.
        any_applies = any(result.passing or result.is_open for result in self.results.values())
        if not (any_applies or self.after_boot):
            raise HarnessError(
                "content_mismatch",
                f"none of the profile's {counted(len(self.results), 'rule')} applies to {self._log.target}: "
                "the content is for another system, or the profile selects nothing; check [scan]",
            )
        return results

    def require_kernel(self, results: Results) -> None:
        """Without one, most rules do not apply, and a run would leave the image unhardened in silence."""
        if not self._is_container and (missed := rules_without_kernel(results)):
            raise HarnessError("kernel_missing", without_kernel_message(self._log.target, len(missed)))

    def require_selected(self, rules: RuleChoice) -> None:
        outside = [
            short_name(name) for name, ids in rules.named.items() if self.results.keys().isdisjoint(ids)
        ]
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
        self.learn(results, {})
        return results

    def latest_scan(self, rule: str) -> Results:
        return self._scans[rule]

    def bring_up_to_date(self, rules: Sequence[str]) -> None:
        """Scan those that read something which has changed since their latest scan."""
        outdated = [rule for rule in rules if rule in self._outdated]
        if outdated:
            self._log.working(Phase.SCAN, counted(len(outdated), "rule"))
            self.refresh(outdated)

    def outdate(self, script: str, delta: Delta | None, *, rebooted: bool) -> None:
        """Call for a fix that is kept, before learning from its scan."""
        self._certain.clear()
        self._outdated.update(self.false_passes)  # The file that wins is one that the check does not read.
        # A footprint does not have the packages without which a rule no longer applies.
        lost_a_package = delta is not None and any(new is None for _, new in delta.packages.values())
        for rule, result in self.results.items():
            if (lost_a_package and result.is_open) or self.is_disturbed(
                rule, script, delta, rebooted=rebooted
            ):
                self._outdated.add(rule)

    def doubt(self, rule: str) -> bool:
        """Have the rule scanned before its next fix. False if no fix was kept since its latest scan."""
        if rule in self._certain:
            return False
        self._outdated.add(rule)
        return True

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

    def learn(self, results: Results, effective: Mapping[str, Effective]) -> None:
        """Take in a scan. The programs are asked about each new pass for which `effective` has no answer."""
        unasked = [rule for rule in self._new_passes(results) if rule not in effective]
        effective = {**self.in_force(results, unasked), **effective}
        for rule, result in results.by_rule.items():
            if result is Result.NOT_SELECTED:
                continue
            rule_result = results.rules[rule]
            self.results[rule] = rule_result.result
            self.false_passes.pop(rule, None)
            if is_false_pass(result, None, effective.get(rule)):
                self.results[rule] = Result.FAIL
                self.false_passes[rule] = effective[rule]
            self.aliases[rule] = rule_result.aliases
            self.severities[rule] = rule_result.severity
            self.after_boot.pop(rule, None)
            if rule_result.after_boot:
                self.after_boot[rule] = rule_result.after_boot
            self._scans[rule] = results
            self._outdated.discard(rule)
            self._certain.add(rule)
            self._footprints.pop(rule, None)
            self._guarded.discard(rule)
            if result.passing:
                self._guarded.add(rule)
            if result.passing or result.failing:
                self._footprints[rule] = footprint_of(results, rule_result)

    def _new_passes(self, results: Results) -> list[str]:
        """Return the rules that satisfy the scanner in these results, and were not known to be in force."""
        passing = [rule for rule, result in results.by_rule.items() if result.passing]
        return [rule for rule in passing if rule not in self._guarded or rule in self.false_passes]

    def warn_of_fallback(self) -> None:
        """Call after a scan of some rules."""
        if self._scanner.fallback:
            message = f"scanned with the whole content: {self._scanner.fallback}"
            self._log.show(events.Warned("slice_failed", message))

    def as_event(self, results: Results, *, final: bool = False) -> events.Scanned:
        """Call right after `scan_profile`."""
        scanner_results = {rule: results.rules[rule].result for rule in self.results}
        titles = {rule: results.rules[rule].title for rule in self.results if rule in results.rules}
        after_boot = None if results.units_on_disk is None else dict(self.after_boot)
        return events.Scanned(scanner_results, titles, final, after_boot, self._effective)

    def store(self, results: Results, scanned: events.Scanned, *earlier: events.Event) -> None:
        """Keep a scan of the whole profile, and commit its event with it."""
        self._log.add_with_scan(results, scanned, earlier, container=self._is_container)

    def in_force(self, results: Results, rules: Sequence[str]) -> dict[str, Effective]:
        """Ask the programs about those of the rules that pass or fail."""
        by_rule = results.by_rule
        decided = [results.rules[rule] for rule in rules if by_rule[rule].passing or by_rule[rule].failing]
        found = self._host.effective(results, decided)
        return {rule: masked(each) for rule, each in found.items()}

    @cached_property
    def host_facts(self) -> HostFacts | None:
        return self._host.facts()

    def disturbed_by(self, script: str, delta: Delta | None, *, rebooted: bool) -> dict[str, Result]:
        """The passing rules that have to be scanned again after this fix."""
        disturbed = {}
        for rule, footprint in self._passing():
            # A walk of the whole disk reads whatever changed, and takes minutes. The closing check does it.
            is_put_off = footprint.sweeps and not self._rescan_sweeps
            if not is_put_off and self.is_disturbed(rule, script, delta, rebooted=rebooted):
                disturbed[rule] = Result.PASS
        return disturbed

    def is_disturbed(self, rule: str, script: str, delta: Delta | None, *, rebooted: bool = False) -> bool:
        """Whether it reads something that changed, or running state that the script may have changed.

        `delta` is None if the host could not be listed.
        """
        footprint = self._footprints.get(rule)
        if footprint is None or delta is None or (rebooted and footprint.running):
            return True
        if footprint.unlisted and not _only_touches_files(script):
            return True
        return footprint.is_disturbed_by(delta)

    def may_read_anything(self, rule: str) -> bool:
        footprint = self._footprints.get(rule)
        return footprint is None or footprint.may_read_anything

    def passing_readers_of(self, changed: Changed) -> list[str]:
        """But for those that may read anything."""
        readers = []
        for rule, footprint in self._passing():
            if not self.may_read_anything(rule) and footprint.meets(changed):
                readers.append(rule)
        return readers

    def _passing(self) -> list[tuple[str, Footprint]]:
        return [(rule, footprint) for rule, footprint in self._footprints.items() if rule in self._guarded]

    def _scan_patiently(self, rules: Sequence[str] | None) -> Results:
        def show_progress(done: int, rule: str | None) -> None:
            self._log.show(events.Scanning(done, len(rules or self.results) or None, rule))

        def scan() -> Results:
            # oscap may crash by chance, but a second failure is its answer, and waiting will not change that.
            return ONCE_MORE.despite(ScanFailed, partial(self._scanner.scan, rules, show_progress))

        return self._patience.despite((ScanCutShort, TargetFailed), scan)


@lru_cache(maxsize=32)
def _only_touches_files(script: str) -> bool:
    actions = {change.action for change in shell.changes_of(script)}
    # A script that we cannot read shows no action, and may do anything.
    return bool(actions) and actions <= _ON_FILES
