"""Fix several rules with one health check, one scan and one checkpoint between them.

A group only ever accepts. If anything at all is wrong it is reverted whole and leaves no attempt, so that
every rejection, and all blame, comes from a fix that was tried alone.

The fixes keep their order: a group is always the next few, and ends before the first that has to go alone.
It passes over the rules that will get no fix.

A member's changes and journal run until the next fix begins, so what a script leaves to happen later is
attributed to a later one. Since a group with trouble is split and tried again, a harmful script may run up to
four more times.
"""

import re
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from msgspec import structs

from harness import programs
from harness.core import events
from harness.core.attempt import Attempt, Fix
from harness.core.brief import FixRequest
from harness.core.delta import Changed, Delta
from harness.core.events import AttemptBegun, Phase, RuleBegun, RuleEnded
from harness.core.evidence import Result
from harness.core.names import short_name
from harness.core.preambles import without_preambles
from harness.core.text import join_items, pluralize
from harness.errors import HarnessError, ScanError
from harness.evaluator.collect import journals_between
from harness.evaluator.evidence import Evidence
from harness.evaluator.harm import losses_in
from harness.loop import attempt
from harness.loop.attempt import JudgedFix
from harness.loop.guard import AfterRevert
from harness.loop.proposals import DerivedFixes, fix_request, why_refused
from harness.loop.questions import subject_of
from harness.loop.recovery import RetriesExhausted, run_with_recovery
from harness.loop.rule import predicted_conflict
from harness.loop.state import Run
from harness.oval.nearest_way import needs_package_change
from harness.workers.ladder import Offer

_QUOTABLE = re.compile(r"\w[\w@.,+-]{6,}\w")
"""A word that is long enough to tell whose line a program is quoting."""
_MOST_SUSPECTS = 3
"""Of more, it is quicker to halve the group than to try each alone."""

Turns = Mapping[str, RuleBegun]
"""The coming rules in their order, each with the event that would begin its turn."""


@dataclass
class Splits:
    """Where failed groups have shown that later ones must end."""

    alone: set[str] = field(default_factory=set)
    last_in_group: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class _GroupFailure:
    tried: Sequence[str]
    suspects: Sequence[str] = ()
    """The rules whose fixes it points to, if it points to any."""
    last_to_fit: str | None = None
    """The rule after which the group has to end, if that is all that was wrong."""


@dataclass(frozen=True)
class _Applied:
    begun: AttemptBegun
    fix: Fix
    delta: Delta
    began: float
    """When it began, by the host's clock."""
    seconds: float

    @property
    def rule(self) -> str:
        return self.begun.rule


def fix_together(run: Run, turns: Turns, splits: Splits) -> list[RuleEnded]:
    """Fix the first few of these rules as a group. Returns no ending if the very first has to go alone."""
    accepted_before = set(run.state.accepted)

    def fixed() -> list[str]:
        # From the log, since the step that was to save them may have been cut off.
        return [fix.rule for fix in run.state.accepted if fix not in accepted_before]

    def try_groups() -> None:
        while not (fixed() or run.limit_reached()):
            members = _choose_members(run, list(turns), splits)
            if len(members) < 2:
                return
            rules = [member.rule for member in members]
            splits.alone.update(rules)  # They stay so if the group is cut off, as one of them may do that.
            # Those that were passed over have their turns afterwards.
            renumbered = {
                rule: structs.replace(turn, rule=rule)
                for rule, turn in zip(rules, turns.values(), strict=False)
            }
            failure = _try_group(run, members, renumbered)
            splits.alone.difference_update(rules)
            if failure:
                _split(run, failure, splits)

    try:
        run_with_recovery(run, try_groups)
    except (ScanError, RetriesExhausted):
        splits.alone.update(turns)
    return [run.state.ended[rule] for rule in fixed()]


# Which fixes go together.


def _choose_members(run: Run, coming: Sequence[str], splits: Splits) -> list[AttemptBegun]:
    rules = []
    for rule in coming[: run.attempts_left]:
        # Units pull each other in, and are so slow to scan that a group would save little.
        footprint = run.scans.footprint(rule)
        if rule in splits.alone or footprint.may_read_anything or footprint.units:
            break
        rules.append(rule)
        if rule in splits.last_in_group:
            break
    if len(rules) < 2:
        return []
    run.scans.rescan_outdated(rules)
    run.log.working(Phase.PROPOSE)
    members: list[AttemptBegun] = []
    for rule in rules:
        request = _first_request(run, rule)
        try:
            offer = request and run.ladder.offer_if_ready(request)
        except HarnessError:
            break  # The rule meets that again in its own turn, and reports it.
        if request and offer and _is_low_risk(run, request, offer):
            members.append(attempt.new_attempt(rule, offer))
        elif offer or (request and run.ladder.adaptive_workers) or not members:
            break
    return members


def _first_request(run: Run, rule: str) -> FixRequest | None:
    """Return what the workers would be told of the rule, or None if its turn will end before they are."""
    if not run.scans.results[rule].is_open or predicted_conflict(run, rule):
        return None
    return fix_request(run, rule, DerivedFixes(run, rule))


def _is_low_risk(run: Run, request: FixRequest, offer: Offer) -> bool:
    """Return whether a fix is trusted, and nothing suggests trouble."""
    scans, rule, script = run.scans, request.rule, offer.proposal.script
    if (
        not scans.results[rule].failing
        or rule in scans.false_passes
        or rule in run.allowed
        or request.earlier
    ):
        return False
    if subject_of(run, rule) and not request.is_answered:  # The content can only have a placeholder for it.
        return False
    # A package is slow to install once more, and the likeliest thing to break other rules.
    if needs_package_change(scans.latest[rule], scans.latest[rule].find(rule)):
        return False
    return _is_trusted(offer, request) and not (
        why_refused(run, rule, script) or attempt.may_lock_us_out(run, script)
    )


def _is_trusted(offer: Offer, request: FixRequest) -> bool:
    """Return whether the script is the vendor's or a derived one. `reuse` may offer what a model wrote."""
    script = offer.proposal.script
    if offer.proposal.authorship.kind not in ("vendor", "derive", "reuse"):
        return False
    assert request.derived_fixes
    return without_preambles(script) == request.vendor_fix or script in request.derived_fixes()


def _split(run: Run, failure: _GroupFailure, splits: Splits) -> None:
    tried = failure.tried
    if failure.last_to_fit:
        splits.last_in_group.add(failure.last_to_fit)
        outcome = f"it will end with {short_name(failure.last_to_fit)}"
    elif failure.suspects or len(tried) == 1:
        suspects = failure.suspects or tried
        splits.alone.update(suspects)
        outcome = f"{join_items([short_name(rule) for rule in suspects])} will go alone"
    else:
        splits.last_in_group.update([tried[len(tried) // 2 - 1], tried[-1]])
        outcome = "it is split in two"
    run.log.add(events.Warned("group_split", f"a group of fixes was reverted, and {outcome}"))


# Trying a group.


def _try_group(run: Run, members: Sequence[AttemptBegun], turns: Turns) -> _GroupFailure | None:
    """Accept the first few of the fixes, or none. Either way the host is then at a checkpoint."""
    names = join_items([short_name(member.rule) for member in members], most=len(members))
    with run.guard.changing(events.Diverging(f"trying the fixes for {names} together")):
        journal_mark = run.host.journal_mark()
        applied: list[_Applied] = []
        for member in members:
            if applied and (run.limit_reached() or _must_wait(run, member.rule, applied)):
                break
            latest = _apply(run, member)
            if latest is None or (applied and _must_go_alone(run, latest)):
                return _GroupFailure([member.rule], [member.rule])
            # An earlier rule might now pass only thanks to this fix.
            if any(_affects(run, latest, each.rule) for each in applied):
                return _GroupFailure([member.rule], last_to_fit=applied[-1].rule)
            applied.append(latest)
        if len(applied) == 1:
            return _finish_alone(run, applied[0], journal_mark, turns)

        rules = [each.rule for each in applied]
        began = time.monotonic()
        evidence = _check(run, applied)
        if evidence.results is None or evidence.health_failed:
            return _GroupFailure(rules, _suspects(applied, evidence))
        judged = _judge_each(run, applied, evidence, journal_mark, began)
        if suspects := [each.begun.rule for each in judged if not _is_flawless(each.attempt)]:
            return _GroupFailure(rules, suspects)
        attempt.keep(run, judged, turns)
        return None


def _finish_alone(run: Run, only: _Applied, journal_mark: str, turns: Turns) -> _GroupFailure | None:
    """Check a fix that no other could join. That is a whole try, and a clear rejection counts as one."""
    began = time.monotonic() - only.seconds
    tried = attempt.finish_try(run, only.begun, only.fix, lambda: only.delta, journal_mark, began)
    judged = attempt.judge(run, only.begun, tried.fix, tried.evidence, tried.seconds)
    failure = tried.failure
    if failure is None and _is_flawless(judged.attempt) and _affects(run, only, only.rule):
        attempt.keep(run, [judged], turns)
        return None
    is_clear = failure is None or failure.is_certain or failure.was_predicted
    if run.guard.revert() is AfterRevert.HEALTHY and is_clear and not judged.attempt.accepted:
        run.note_rejected_try(only.begun, tried)
    return _GroupFailure([only.rule])


def _apply(run: Run, member: AttemptBegun) -> _Applied | None:
    """Apply one fix. Returns None unless the script came to its own end, and what it changed is known."""
    began = time.monotonic()
    began_on_host = run.host.now()
    fix, completed = attempt.apply(run, member, f"{member.worker}, for {short_name(member.rule)}")
    if completed.code is None:
        return None
    run.log.working(Phase.CHANGES)
    delta = run.host.changed()
    if delta is None:
        return None
    return _Applied(member, fix, delta, began_on_host, time.monotonic() - began)


def _must_wait(run: Run, rule: str, applied: Sequence[_Applied]) -> bool:
    """Return whether the fixes so far have changed the case for this rule, so that the group ends here."""
    # With a package, other rules come to apply or cease to. After a failed script, a revert is likely.
    if applied[-1].delta.packages or applied[-1].fix.exit_code != 0:
        return True
    if len(applied) == 1 and _must_go_alone(run, applied[0]):  # A later one would not have joined.
        return True
    return any(_affects(run, earlier, rule) for earlier in applied)


def _must_go_alone(run: Run, applied: _Applied) -> bool:
    # If its rule reads nothing that it changed and yet passes, that may be another's doing.
    return any(losses_in(applied.delta)) or not _affects(run, applied, applied.rule)


def _affects(run: Run, applied: _Applied, rule: str) -> bool:
    return run.scans.is_affected(rule, applied.begun.script, applied.delta)


def _passes_affected_by(run: Run, applied: _Applied) -> dict[str, Result]:
    return run.scans.passes_affected_by(applied.begun.script, applied.delta, rebooted=False)


def _check(run: Run, applied: Sequence[_Applied]) -> Evidence:
    """Collect the evidence of the first rule, with all the others in its scan."""
    to_scan = {each.rule: Result.PASS for each in applied}
    for each in applied:
        to_scan |= _passes_affected_by(run, each)
    paths = sorted({path for each in applied for path in each.delta.touched.paths})
    packages = {name: versions for each in applied for name, versions in each.delta.packages.items()}
    units = frozenset(unit for each in applied for unit in each.delta.touched.units)
    delta = Delta(Changed(paths, frozenset(packages), units), packages=packages)
    run.log.working(Phase.CHECK, f"after {pluralize(len(applied), 'fix', 'fixes')}")
    return attempt.check(run, [each.rule for each in applied], lambda: delta, lambda _: to_scan, start=None)


def _judge_each(
    run: Run, applied: Sequence[_Applied], shared: Evidence, journal_mark: str, check_began: float
) -> list[JudgedFix]:
    """Judge each fix by the shared evidence, with its own changes and its own part of the journal."""
    results = shared.results
    assert results
    run.log.working(Phase.JOURNAL)
    starts = [each.began for each in applied]
    journals = journals_between(run.host, journal_mark, starts, run.old_noise, run.policy)
    run.log.working(Phase.JUDGE)
    check_seconds = (time.monotonic() - check_began) / len(applied)
    judged = []
    for each, journal in zip(applied, journals, strict=True):
        evidence = replace(
            shared,
            delta=each.delta,
            rule_result=results.rules[each.rule],
            effective=shared.others_effective.get(each.rule, shared.effective),
            before=_passes_affected_by(run, each),
            journal=journal.journal,
            warnings=[*shared.warnings, *journal.warnings],
        )
        judged.append(attempt.judge(run, each.begun, each.fix, evidence, each.seconds + check_seconds))
    return judged


def _is_flawless(judged: Attempt) -> bool:
    # A policy may allow a broken rule or a false pass, but here another fix of the group may be the cause.
    return judged.accepted and not (judged.broke_rules or judged.is_ineffective)


def _suspects(applied: Sequence[_Applied], evidence: Evidence) -> list[str]:
    """Guess which fixes made the host unhealthy, to try those alone.

    A loss points to the fixes that can affect its program, and a complaint tends to quote the line or the
    file. Failing both, suspect those that act on services.
    """
    lost_in = {loss.program for loss in evidence.losses}
    affecting = [
        each
        for each in applied
        if any(program.name in lost_in for program in programs.affected_by(each.delta.touched))
    ]
    if quoted := _most_quoted(affecting or applied, evidence):
        return [quoted]
    if lost_in:
        return [each.rule for each in affecting] if len(affecting) <= _MOST_SUSPECTS else []
    return [each.rule for each in applied if each.delta.packages or each.delta.units]


def _most_quoted(applied: Sequence[_Applied], evidence: Evidence) -> str | None:
    """Return the one rule of whose script the failed checks quote most, in words that no other script has."""
    output = " ".join(check.output for check in evidence.checks if not check.ok)
    quoted = set(_QUOTABLE.findall(output.lower()))
    by_rule = {
        each.rule: quoted.intersection(_QUOTABLE.findall(each.begun.script.lower())) for each in applied
    }
    counts = Counter(word for words in by_rule.values() for word in words)
    scores = {rule: sum(counts[word] == 1 for word in words) for rule, words in by_rule.items()}
    best = [rule for rule, score in scores.items() if score and score == max(scores.values())]
    return best[0] if len(best) == 1 else None
