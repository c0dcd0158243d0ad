"""Several fixes with one health check, one scan and one checkpoint between them.

A group only ever accepts. If anything at all is amiss it is reverted whole and leaves no attempt, so that
every rejection, and all blame, comes from a fix that was tried alone.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from harness.core import events
from harness.core.attempt import Attempt, Fix
from harness.core.delta import Changed, Delta
from harness.core.events import Phase, RuleBegun
from harness.core.evidence import Result
from harness.core.names import short_name
from harness.core.policy import Policy
from harness.core.text import counted, listed
from harness.evaluator.collect import collect, journals_between
from harness.evaluator.evidence import Evidence
from harness.evaluator.watch import Watch
from harness.loop.attempt import begin, judge_begun
from harness.loop.checkpoints import Checkpoints
from harness.loop.health import HealthMonitor
from harness.loop.log import EventLog, GroupedAttempt
from harness.loop.reverts import Reverts
from harness.loop.scan_state import ScanState
from harness.loop.tries import FixRunner, fix_of
from harness.target.target import Target
from harness.workers.ladder import Offer

_QUOTABLE = re.compile(r"\w[\w@.,+-]{6,}\w")


@dataclass(frozen=True)
class Member:
    rule: str
    offer: Offer
    turn: RuleBegun


@dataclass(frozen=True)
class Trouble:
    tried: Sequence[str]
    suspects: Sequence[str] = ()
    """The rules whose fixes it points to, if it points to any."""


@dataclass(frozen=True)
class _Applied:
    member: Member
    fix: Fix
    delta: Delta
    began: float
    """By the host's clock."""
    seconds: float


class GroupRunner:
    def __init__(
        self,
        target: Target,
        fixes: FixRunner,
        checkpoints: Checkpoints,
        reverts: Reverts,
        health: HealthMonitor,
        scan_state: ScanState,
        log: EventLog,
        policy: Policy,
        fix_timeout: float,
    ) -> None:
        self._target = target
        self._fixes = fixes
        self._checkpoints = checkpoints
        self._reverts = reverts
        self._health = health
        self._scan_state = scan_state
        self._log = log
        self._policy = policy
        self._fix_timeout = fix_timeout

    def run(self, members: Sequence[Member], must_stop: Callable[[], object]) -> Trouble | None:
        """Accept the first few of the fixes, or none. Either way the host is then at a checkpoint."""
        names = listed([short_name(member.rule) for member in members], most=len(members))
        self._checkpoints.diverge(events.Diverging(f"trying the fixes for {names} together"))
        mark = self._target.host.journal_mark()
        applied: list[_Applied] = []
        trouble = self._apply(members, applied, must_stop) or self._judge_and_keep(applied, mark)
        if trouble:
            self._reverts.revert()
        return trouble

    def _apply(
        self, members: Sequence[Member], applied: list[_Applied], must_stop: Callable[[], object]
    ) -> Trouble | None:
        """Add to `applied`, up to the first rule for which an earlier fix has changed the case."""
        for member in members:
            if applied and (must_stop() or self._comes_too_late(member, applied)):
                break
            done = self._apply_one(member)
            if done is None or self._must_go_alone(done, applied):
                return Trouble([member.rule], [member.rule])
            applied.append(done)
        return None

    def _must_go_alone(self, done: _Applied, earlier: Sequence[_Applied]) -> bool:
        if not self._disturbs(done, done.member.rule):
            return True  # If its rule passes, that may be another's doing.
        if not earlier:
            return done.fix.exit_code != 0  # It will likely be rejected, and there is nothing to lose yet.
        # An earlier rule might now pass only thanks to this fix.
        return any(self._disturbs(done, each.member.rule) for each in earlier)

    def _comes_too_late(self, member: Member, applied: Sequence[_Applied]) -> bool:
        # With a package, other rules come to apply or cease to. After a failed script, a revert is likely.
        if applied[-1].delta.packages or applied[-1].fix.exit_code != 0:
            return True
        return any(self._disturbs(done, member.rule) for done in applied)

    def _disturbs(self, done: _Applied, rule: str) -> bool:
        return self._scan_state.is_disturbed(rule, done.member.offer.proposal.script, done.delta)

    def _apply_one(self, member: Member) -> _Applied | None:
        """None unless the script came to its own end, and what it changed is known."""
        began = time.monotonic()
        host = self._target.host
        script = member.offer.proposal.script
        self._log.working(Phase.CHANGES)
        host.mark(reuse=True)
        began_there = host.now()
        self._log.working(Phase.APPLY, f"{member.offer.worker}, for {short_name(member.rule)}")
        completed = host.apply(script, self._fix_timeout)
        if completed.code is None:
            return None
        self._log.working(Phase.CHANGES)
        delta = host.changed()
        if delta is None:
            return None
        return _Applied(member, fix_of(script, completed), delta, began_there, time.monotonic() - began)

    def _judge_and_keep(self, applied: Sequence[_Applied], mark: str) -> Trouble | None:
        began = time.monotonic()
        rules = [done.member.rule for done in applied]
        disturbed = [self._passing_rules_disturbed_by(done) for done in applied]
        shared = self._collect(applied, disturbed)
        if shared.results is None:
            return Trouble(rules, _suspects(applied, shared))

        results = shared.results
        self._log.working(Phase.PROBE)
        effective = self._target.host.effective(results, [results.rules[rule] for rule in rules[1:]])
        self._log.working(Phase.JOURNAL)
        starts = [done.began for done in applied]
        journals = journals_between(self._target.host, mark, starts, self._fixes.old_noise, self._policy)
        self._log.working(Phase.JUDGE)
        share = (time.monotonic() - began) / len(applied)
        judged = []
        for done, before, journal in zip(applied, disturbed, journals, strict=True):
            evidence = replace(
                shared,
                delta=done.delta,
                rule_result=results.rules[done.member.rule],
                effective=effective.get(done.member.rule, shared.effective),
                before=before,
                journal=journal.journal,
                warnings=journal.warnings,
            )
            judged.append(self._judge(done, evidence, done.seconds + share))

        if suspects := [each.begun.rule for each in judged if _is_amiss(each.attempt)]:
            return Trouble(rules, suspects)
        self._keep(applied, judged, shared)
        return None

    def _passing_rules_disturbed_by(self, done: _Applied) -> dict[str, Result]:
        return self._scan_state.disturbed_by(done.member.offer.proposal.script, done.delta, rebooted=False)

    def _collect(self, applied: Sequence[_Applied], disturbed: Sequence[Mapping[str, Result]]) -> Evidence:
        """That of the first rule, with all the others in its scan."""
        to_scan = {done.member.rule: Result.PASS for done in applied}
        for rules in disturbed:
            to_scan.update(rules)
        paths = sorted({path for done in applied for path in done.delta.touched.paths})
        self._log.working(Phase.CHECK, f"after {counted(len(applied), 'fix', 'fixes')}")
        evidence = collect(
            self._target,
            applied[0].member.rule,
            None,
            lambda _: to_scan,
            self._policy,
            Watch(lambda: Delta(Changed(paths)), self._fixes.old_complaints),
            self._health.baseline,
            self._log.working,
        )
        if evidence.results:
            self._scan_state.warn_of_fallback()
        return evidence

    def _judge(self, done: _Applied, evidence: Evidence, seconds: float) -> GroupedAttempt:
        member = done.member
        begun = begin(member.rule, member.offer)
        attempt = judge_begun(self._log, self._policy, begun, done.fix, evidence, seconds)
        return GroupedAttempt(member.turn, begun, attempt, evidence.aliases, done.delta)

    def _keep(self, applied: Sequence[_Applied], judged: Sequence[GroupedAttempt], shared: Evidence) -> None:
        assert shared.results
        self._log.add_group(judged)
        for done, each in zip(applied, judged, strict=True):
            self._scan_state.outdate(each.begun.script, done.delta, rebooted=False)
            self._fixes.old_noise += each.attempt.journal.noise
        effective = {each.begun.rule: each.attempt.effective for each in judged if each.attempt.effective}
        self._scan_state.learn(shared.results, effective)
        self._fixes.old_complaints |= shared.complaints
        self._checkpoints.save(len(self._log.state.accepted))


def _suspects(applied: Sequence[_Applied], evidence: Evidence) -> list[str]:
    """A program that will not load tends to quote the line. Or else, those that act on services."""
    said = " ".join(check.output for check in evidence.checks if not check.ok)
    quoted = set(_QUOTABLE.findall(said))
    by_rule = {
        done.member.rule: quoted.intersection(_QUOTABLE.findall(done.fix.script or "")) for done in applied
    }
    counts = Counter(word for words in by_rule.values() for word in words)
    named = [rule for rule, words in by_rule.items() if any(counts[word] == 1 for word in words)]
    if len(named) == 1:
        return named
    return [done.member.rule for done in applied if done.delta.packages or done.delta.units]


def _is_amiss(attempt: Attempt) -> bool:
    """Also where a policy allows a broken rule or a false pass, which another fix of the group may cause."""
    return not attempt.accepted or attempt.broke_rules or attempt.is_ineffective
