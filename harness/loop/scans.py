"""The latest result of each rule on a host, which of them a fix has made outdated, and `harness scan`."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial

from harness import shell
from harness.clock import now
from harness.config import DEFAULT_TARGET, Config
from harness.config.target import TargetSettings
from harness.core import events
from harness.core.delta import Changed, Delta
from harness.core.effective import Effective, InForce, is_false_pass
from harness.core.events import Phase
from harness.core.evidence import AfterBoot, Result
from harness.core.fix import Action
from harness.core.login import HostFacts
from harness.core.masking import masked
from harness.core.scans import PackedFile, ScanRecord, without_kernel_message
from harness.core.text import pluralize
from harness.errors import HarnessError, ScanFailed, ScanIncomplete, TargetFailed
from harness.loop import lock
from harness.loop.health import Failure, FailureKind
from harness.loop.log import EventLog, Listener
from harness.oval.applicability import rules_without_kernel
from harness.oval.footprint import FILE_ACTIONS, Footprint, footprint_of
from harness.reports.scans import tailoring_sentence
from harness.retry import RETRY_ONCE, Retry
from harness.scans import records
from harness.scap.results import Results
from harness.store.database import Database
from harness.target.target import Target, open_target

_ON_FILES = {*FILE_ACTIONS, Action.CREATE}


class Scans:
    """Scans a target, and remembers what is known of each rule on the host as it is."""

    def __init__(self, target: Target, log: EventLog, retry: Retry, *, rescan_sweeps: bool) -> None:
        self.results: dict[str, Result] = {}
        """The rules of the profile, in its order. A pass that is not in force is `fail`."""
        self.false_passes: dict[str, Effective] = {}
        self.in_force_by: dict[str, str] = {}
        """The passing rules whose settings are in force, each with its program."""
        self.aliases: dict[str, tuple[str, ...]] = {}
        self.severities: dict[str, str] = {}
        self.after_boot: dict[str, AfterBoot] = {}
        self.latest: dict[str, Results] = {}
        """For each rule, the latest scan that has it."""
        self._footprints: dict[str, Footprint] = {}
        """What each rule reads, if it passes or fails."""
        self._passing: set[str] = set()
        """The rules that satisfy the scanner, or in a root folder are right on disk."""
        self._outdated: set[str] = set()
        self._scanned_since_last_fix: set[str] = set()
        """Of the other rules, we only know of no change that they read."""
        self._target = target
        self._log = log
        self._retry = retry
        self._rescan_sweeps = rescan_sweeps

    # Scanning.

    def scan_profile(self, *, final: bool = False) -> tuple[Results, events.Scanned]:
        """Scan the whole profile, and ask the programs what is in force. `final` marks the closing scan."""
        self._log.working(Phase.SCAN, "the whole profile")
        results = self._scan_with_retries(None)
        self.results.clear()
        self.after_boot.clear()
        self.false_passes.clear()
        self._footprints.clear()
        self._passing.clear()
        self._log.working(Phase.PROBE)
        effective = self.in_force(results, list(results.rules))
        self.update(results, effective)

        # oscap exits 0 for content of another system, with every rule notapplicable.
        any_applies = any(result.passing or result.is_open for result in self.results.values())
        if not (any_applies or self.after_boot):
            raise HarnessError(
                "content_mismatch",
                f"none of the profile's {pluralize(len(self.results), 'rule')} applies to "
                f"{self._log.target}: "
                "the content is for another system, or the profile selects nothing; check [scan]",
            )
        return results, self._scanned_event(results, effective, final=final)

    def scan(self, rules: Sequence[str]) -> Results:
        """Scan some rules without remembering the results, since the host may be about to be reverted."""
        results = self._scan_with_retries(rules)
        self.warn_of_fallback()
        return results

    def rescan(self, rules: Sequence[str]) -> None:
        self.update(self.scan(rules), {})

    def rescan_outdated(self, rules: Sequence[str]) -> None:
        """Scan those of the rules that read something which has changed since their latest scan."""
        outdated = [rule for rule in rules if rule in self._outdated]
        if outdated:
            self._log.working(Phase.SCAN, pluralize(len(outdated), "rule"))
            self.rescan(outdated)

    def check_passing(self, rules: Sequence[str], *, strict: bool = False) -> Failure | None:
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

    def in_force(self, results: Results, rules: Sequence[str]) -> dict[str, Effective]:
        """Ask the programs what they have in force, for those of the rules that pass or fail."""
        by_rule = results.by_rule
        decided = [results.rules[rule] for rule in rules if by_rule[rule].passing or by_rule[rule].failing]
        found = self._target.host.effective(results, decided)
        return {rule: masked(each) for rule, each in found.items()}

    @cached_property
    def host_facts(self) -> HostFacts | None:
        return self._target.host.facts()

    def require_kernel(self, results: Results) -> None:
        """Raise for an image with no kernel: most rules do not apply, so a run would silently skip them."""
        if not self._target.is_container and (missed := rules_without_kernel(results)):
            raise HarnessError("kernel_missing", without_kernel_message(self._log.target, len(missed)))

    def warn_of_fallback(self) -> None:
        """Warn if the last scan of some rules had to load the whole content."""
        if reason := self._target.scanner.fallback:
            self._log.show(events.Warned("slice_failed", f"scanned with the whole content: {reason}"))

    # Remembering.

    def update(self, results: Results, effective: Mapping[str, Effective]) -> None:
        """Remember a scan. The programs are asked about each new pass for which `effective` has no answer."""
        unasked = [rule for rule in self._new_passes(results) if rule not in effective]
        effective = {**self.in_force(results, unasked), **effective}
        for rule, result in results.by_rule.items():
            if result is not Result.NOT_SELECTED:
                self._update_rule(rule, results, effective.get(rule))

    def store(self, results: Results, scanned: events.Scanned, *earlier: events.Event) -> None:
        """Store a scan of the whole profile in the history, with its event after the `earlier` ones."""
        scan, file = self._record_of(results, scanned, self._log.id)
        self._log.add_scan(scan, file, *earlier, scanned)
        if scan.summary.tailoring and not scanned.final:
            self._log.show(events.Warned("tailored", tailoring_sentence(scan.summary.tailoring)))

    def store_alone(self, results: Results, scanned: events.Scanned) -> ScanRecord:
        """Store a scan of the whole profile that is no run's."""
        scan, file = self._record_of(results, scanned, None)
        with self._log.database.write() as history:
            records.store_scan(history, scan, file)
        return scan

    def _record_of(
        self, results: Results, scanned: events.Scanned, run: str | None
    ) -> tuple[ScanRecord, PackedFile]:
        file = records.pack(results.source)
        scan = records.scan_record(
            results,
            self._log.target,
            file.digest,
            time=now(),
            run=run,
            final=scanned.final,
            effective=scanned.effective,
            container=self._target.is_container,
            site=self._target.scanner.site.digest,
        )
        return scan, file

    # What a fix affects.

    def invalidate(self, script: str, delta: Delta | None, *, rebooted: bool) -> None:
        """Mark the results that a kept fix may have changed as outdated. Call before `update`."""
        self._scanned_since_last_fix.clear()
        self._outdated.update(self.false_passes)  # The file that wins is one that the check does not read.
        # A footprint does not have the packages without which a rule no longer applies.
        removed_a_package = delta is not None and any(new is None for _, new in delta.packages.values())
        for rule, result in self.results.items():
            may_no_longer_apply = removed_a_package and result.is_open
            if may_no_longer_apply or self.is_affected(rule, script, delta, rebooted=rebooted):
                self._outdated.add(rule)

    def invalidate_if_unsure(self, rule: str) -> bool:
        """Mark a rule as outdated if any fix was kept since its latest scan, and return whether one was."""
        if rule in self._scanned_since_last_fix:
            return False
        self._outdated.add(rule)
        return True

    def is_affected(self, rule: str, script: str, delta: Delta | None, *, rebooted: bool = False) -> bool:
        """Return whether a rule reads something that changed, or running state that the script may change.

        `delta` is None if the host could not be listed.
        """
        footprint = self._footprints.get(rule)
        if footprint is None or delta is None or (rebooted and footprint.running):
            return True
        if footprint.reads_untracked_state and not _only_touches_files(script):
            return True
        return footprint.is_affected_by(delta)

    def passes_affected_by(self, script: str, delta: Delta | None, *, rebooted: bool) -> dict[str, Result]:
        """Return the passing rules that have to be scanned again after a fix."""
        affected = {}
        for rule, footprint in self._passing_footprints():
            # A walk of the whole disk reads whatever changed, and takes minutes. The closing check does it.
            is_put_off = footprint.walks_disk and not self._rescan_sweeps
            if not is_put_off and self.is_affected(rule, script, delta, rebooted=rebooted):
                affected[rule] = Result.PASS
        return affected

    def passes_that_read(self, changed: Changed) -> list[str]:
        """Return the passing rules that read any of these things, except those that may read anything."""
        rules = []
        for rule, footprint in self._passing_footprints():
            if not footprint.may_read_anything and footprint.overlaps(changed):
                rules.append(rule)
        return rules

    def footprint(self, rule: str) -> Footprint:
        """Return what a rule reads. That is unknown unless it passes or fails."""
        return self._footprints.get(rule) or Footprint(unknown=True)

    def _update_rule(self, rule: str, results: Results, effective: Effective | None) -> None:
        result, rule_result = results.by_rule[rule], results.rules[rule]
        self.latest[rule] = results
        self.results[rule] = rule_result.result
        self.aliases[rule] = rule_result.aliases
        self.severities[rule] = rule_result.severity
        self._outdated.discard(rule)
        self._scanned_since_last_fix.add(rule)

        if effective or not result.passing:
            self.in_force_by.pop(rule, None)
        if effective and effective.program and effective.status is InForce.MET and result.passing:
            self.in_force_by[rule] = effective.program
        self.false_passes.pop(rule, None)
        if effective and is_false_pass(result, None, effective):
            self.results[rule] = Result.FAIL
            self.false_passes[rule] = effective
        self.after_boot.pop(rule, None)
        if rule_result.after_boot:
            self.after_boot[rule] = rule_result.after_boot
        self._passing.discard(rule)
        if result.passing:
            self._passing.add(rule)
        self._footprints.pop(rule, None)
        if result.passing or result.failing:
            self._footprints[rule] = footprint_of(results, rule_result)

    def _new_passes(self, results: Results) -> list[str]:
        """Return the rules that satisfy the scanner in these results, and were not known to be in force."""
        passing = [rule for rule, result in results.by_rule.items() if result.passing]
        return [rule for rule in passing if rule not in self._passing or rule in self.false_passes]

    def _passing_footprints(self) -> list[tuple[str, Footprint]]:
        return [(rule, footprint) for rule, footprint in self._footprints.items() if rule in self._passing]

    def _scanned_event(
        self, results: Results, effective: Mapping[str, Effective], *, final: bool
    ) -> events.Scanned:
        rules = {rule: results.rules[rule] for rule in self.results}
        asked = {}
        for rule, answer in effective.items():
            if answer.status is not InForce.UNKNOWN or answer.no_answer:
                asked[rule] = answer
        return events.Scanned(
            results={id_: rule.result for id_, rule in rules.items()},
            titles={id_: rule.title for id_, rule in rules.items()},
            final=final,
            after_boot=None if results.units_on_disk is None else dict(self.after_boot),
            effective=asked,
        )

    def _scan_with_retries(self, rules: Sequence[str] | None) -> Results:
        def show_progress(done: int, rule: str | None) -> None:
            self._log.show(events.Scanning(done, len(rules or self.results) or None, rule))

        def scan() -> Results:
            # oscap may crash by chance, but a second failure is its answer, and waiting will not change that.
            return RETRY_ONCE.call(ScanFailed, partial(self._target.scanner.scan, rules, show_progress))

        return self._retry.call((ScanIncomplete, TargetFailed), scan)


def scan_target(config: Config, settings: TargetSettings, listener: Listener) -> ScanRecord:
    """Scan a target outside any run, ask its programs, and store that. Nothing on the target is changed."""
    name = settings.name or DEFAULT_TARGET
    with (
        lock.exclusive(name, settings, config.db),  # A run may have a fix on trial.
        open_target(settings, config.health, config.scan, config.site_of(settings)) as target,
        Database(config.db, config.history.timeout) as database,
    ):
        target.host.connection.require_password()
        log = EventLog(database, name, listener)
        scans = Scans(target, log, Retry(config.run.retry_timeout, log.show_retry), rescan_sweeps=False)
        results, scanned = scans.scan_profile()
        scans.require_kernel(results)
        log.show(scanned)
        return scans.store_alone(results, scanned)


@lru_cache(maxsize=32)
def _only_touches_files(script: str) -> bool:
    actions = {change.action for change in shell.changes_of(script)}
    # A script that we cannot read shows no action, and may do anything.
    return bool(actions) and actions <= _ON_FILES
