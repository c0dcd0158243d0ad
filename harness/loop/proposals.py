"""What the workers are told of a rule, the fixes derived for it, and which of their scripts are refused."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial
from pathlib import PurePosixPath

from harness import explain, shell
from harness.core import streak
from harness.core.attempt import Attempt, Attempts, Decision
from harness.core.brief import Decline, FixRequest, counted_attempts
from harness.core.delta import ChangeKind
from harness.core.events import Decided
from harness.core.explanation import Subject
from harness.core.fix import Action
from harness.core.names import short_name
from harness.evaluator.evaluate import scan_of
from harness.explain.line_judge import judge_line
from harness.fixes.derive import Derivation, derive, derive_in_force
from harness.loop.log import EventLog
from harness.loop.questions import is_answered, subject_of
from harness.loop.state import Run
from harness.programs.edits import Stage
from harness.scap.results import Results

_MOST_ROUNDS = 3


class DerivedFixes:
    """The fixes derived from a rule's scan for one turn, and what each rejection adds to them.

    A rejected fix is reverted. So the next round is that fix again, with what its own scan asked for.
    """

    def __init__(self, run: Run, rule: str, blocked_packages: Collection[str] = ()) -> None:
        self._results = run.scans.latest[rule]
        self._false_pass = run.scans.false_passes.get(rule)
        self._rule = rule
        self._blocked_packages = blocked_packages
        self._survey = None if rule in run.allowed else run.survey
        self._later_rounds: list[Derivation] = []
        self._tried_by_vendor: Derivation | None = None
        self._answers = run.answers
        subject = subject_of(run, rule)
        self.answered = subject if subject and is_answered(run, subject) else None
        self.rules_out_vendor = bool(self.answered or (subject and subject.topic.must_come_first))

    def scripts(self) -> list[str | Decline]:
        """Return the latest round first, and then the other ways."""
        return [
            derivation.script or Decline(derivation.needs_person or "", needs_person=True)
            for derivation in self._all()
            if derivation is not self._tried_by_vendor
        ]

    def add_round(self, rejected: Attempt, results: Results | None) -> None:
        """Derive a further fix from `results`, the scan of the host as the rejected attempt left it."""
        if self._is_first_round_in_other_words(rejected):
            self._tried_by_vendor = self._first_round[0]
        tried = self._derivation_of(rejected)
        is_last_round = len(self._later_rounds) >= _MOST_ROUNDS - 1
        if tried is None or results is None or rejected.harmed_host or is_last_round:
            return
        further = list(self._derive_after(rejected, results))
        added = [edit for each in further for edit in each.edits if edit not in tried.edits]
        installs = any(edit.stage is Stage.INSTALL for edit in added)
        if questions := [each for each in further if each.needs_person]:
            if not (rejected.broke_rules and rejected.rule_passed):  # Else the worker asks which gives way.
                self._later_rounds.append(questions[0])
        elif rejected.fix.exit_code and not installs:
            return  # The script would stop at the same step.
        elif installs and rejected.broke_rules and _removed_a_package(rejected):
            return  # The two packages would only displace each other.
        elif added:
            self._later_rounds.append(Derivation(tuple(dict.fromkeys([*tried.edits, *added]))))

    def _all(self) -> list[Derivation]:
        return [*reversed(self._later_rounds), *self._first_round]

    @cached_property
    def _first_round(self) -> list[Derivation]:
        rule = self._results.find(self._rule)
        if self.answered:
            return [Derivation(tuple(self.answered.topic.edits(self.answered.place, self._answers)))]
        if self._false_pass:
            return [derive_in_force(self._results, rule, self._false_pass, self._survey)]
        return derive(self._results, rule, self._blocked_packages, self._survey)

    def _derivation_of(self, attempt: Attempt) -> Derivation | None:
        """Return the derived fix that an attempt ran. To install a package is the same whoever does it."""
        kind = attempt.authorship and attempt.authorship.kind
        if kind == "derive":
            return next(each for each in self._all() if each.script == attempt.fix.script)
        if kind != "vendor" or not attempt.rule_passed or self._later_rounds:
            return None
        first = self._first_round[0]
        if {edit.stage for edit in first.edits} == {Stage.INSTALL}:
            return first
        return None

    def _is_first_round_in_other_words(self, rejected: Attempt) -> bool:
        """Return whether the content's script did harm only by starting or stopping what ours would too."""
        is_vendors = rejected.authorship is not None and rejected.authorship.kind == "vendor"
        if not (is_vendors and (rejected.harmed_host or rejected.broke_rules)):
            return False
        ours = _switched_units(self._first_round[0].script or "")
        return bool(ours) and ours == _switched_units(rejected.fix.script or "")

    def _derive_after(self, attempt: Attempt, results: Results) -> Iterator[Derivation]:
        rule = results.find(self._rule)
        may_go_on = self.answered is None  # An answer is not ours to correct.
        if may_go_on and rule.result.failing:
            yield derive(results, rule, self._blocked_packages, self._survey)[0]
        elif may_go_on and attempt.effective and attempt.effective.doubt:
            yield derive_in_force(results, rule, attempt.effective, self._survey)
        for broken in attempt.regressions.broken if attempt.regressions else ():
            yield derive(results, results.find(broken), survey=self._survey)[0]


def fix_request(run: Run, rule: str, derived: DerivedFixes, kept_attempts: Attempts = ()) -> FixRequest:
    """Return what the latest scan and the history tell of a rule, with all of its time still left.

    `kept_attempts` are this turn's attempts up to a pass that was kept and is not in force.
    """
    results = run.scans.latest[rule]
    rule_result = results.find(rule)
    false_pass = run.scans.false_passes.get(rule)
    earlier = (*kept_attempts, *streak.since_accept(run.log.recent_attempts(rule)))
    in_content = results.content.rules.get(rule)
    vendor_fix = None if derived.rules_out_vendor else results.fix_script(rule)
    return FixRequest(
        target=run.log.target,
        rule=rule,
        aliases=rule_result.aliases,
        title=rule_result.title,
        description=in_content.description if in_content else "",
        scan=scan_of(results, rule_result),
        explanation=explain.not_in_force(false_pass) or explain.explain(results, rule_result),
        judge_line=partial(judge_line, results, rule_result),
        vendor_fix=vendor_fix,
        vendor_doubt=_why_in_vain(run, vendor_fix) if vendor_fix else None,
        vendor_fixes_of=lambda rules: [run.scans.latest[each].fix_script(each) for each in rules],
        is_answered=derived.answered is not None,
        derived_fixes=derived.scripts,
        earlier=earlier,
        plan=_latest_plan(decisions_on(run, rule)),
        run=run.log.id,
        step=1 + len(counted_attempts(run.log.id, earlier)),
        budget=run.settings.rule_attempts,
        seconds_left=run.settings.rule_seconds,
    )


def _why_in_vain(run: Run, script: str) -> str | None:
    """Foresee that a script will not take effect: its lines all go into a file that is not read."""
    if not any(path in script for path in run.ignored_files):
        return None  # Most scripts need not be analyzed.
    written = {change.subject for change in shell.changes_of(script) if change.lines}
    for path, program in run.ignored_files.items():
        if written == {path}:
            return f"the content's script writes {path}, which {program} does not read"
    return None


def decisions_on(run: Run, rule: str) -> list[Decided]:
    return [decided for decided in run.state.decisions if decided.rule == rule]


def why_refused(run: Run, rule: str, script: str) -> str | None:
    """Return why a script is not safe or not worth applying, in words that follow "because"."""
    if syntax_error := shell.syntax_error(script):
        return f"its syntax is bad: {syntax_error}"
    digest = shell.text_digest(script)
    if run.harmful_scripts is None:
        run.harmful_scripts = _harmful_scripts(run.log)
    harmful = run.harmful_scripts.get(digest)
    is_allowed_now = harmful and harmful.losses and rule in run.allowed
    if harmful and not (is_allowed_now or run.options.retry_harmful):
        harm = _describe_harm(run.log, harmful)
        return f"{harm}; waive the rule, or run with --retry-harmful"
    for attempt in _standing_rejections(run.log, rule):
        if attempt.fix.script and shell.text_digest(attempt.fix.script) == digest:
            return f"it is the one rejected in attempt {attempt.number}"
    return None


def _harmful_scripts(log: EventLog) -> dict[str, Attempt]:
    """Return by digest the scripts that harmed the target before this run, and were not accepted since."""
    harmless = log.read(lambda history: history.runs.harmless_withdrawals(log.target))
    harmful = {}
    for attempt in log.read(lambda history: history.attempts(log.target)):
        if not attempt.fix.script or (attempt.attempt and attempt.attempt.id in harmless):
            continue
        if attempt.harmed_host and attempt.run != log.id:
            harmful[shell.text_digest(attempt.fix.script)] = attempt
        elif attempt.accepted and harmful:
            harmful.pop(shell.text_digest(attempt.fix.script), None)
    return harmful


def _describe_harm(log: EventLog, attempt: Attempt) -> str:
    withdrawals = log.read(lambda history: history.runs.withdrawals(log.target))
    withdrawal = attempt.attempt and withdrawals.get(attempt.attempt.id)
    harm = "harmed this host"
    if withdrawal and withdrawal.left_on_host:
        harm = "did not last on this host"
    reason = (attempt.withdrawn or attempt).reason.removesuffix(".")
    return f"it {harm} in attempt {attempt.number} of {short_name(attempt.rule)} ({reason})"


def _standing_rejections(log: EventLog, rule: str) -> list[Attempt]:
    """Return the rule's rejections on the host as it is: in this run, and since the last ACCEPT of any."""
    earlier = log.read(lambda history: history.since_any_accept(log.target, history.rules.lookup(rule)))
    return [attempt for attempt in earlier if attempt.run == log.id and attempt.mode.was_judged]


def _latest_plan(decisions: Sequence[Decided]) -> str | None:
    for decided in reversed(decisions):
        if decided.decision is Decision.PIVOT:
            return decided.plan
    return None


def _switched_units(script: str) -> set[tuple[str, bool]]:
    """Return each unit by its stem, with whether it is turned on. Empty if the script does anything else."""
    changes = shell.changes_of(script)
    if any(change.action is not Action.UNIT or change.subject is None for change in changes):
        return set()
    return {
        (PurePosixPath(change.subject or "").stem, change.value == "start")
        for change in changes
        if change.value in ("start", "stop")
    }


def _removed_a_package(attempt: Attempt) -> bool:
    changes = attempt.changes or ()
    return any(each.subject is Subject.PACKAGE and each.kind is ChangeKind.DELETED for each in changes)
