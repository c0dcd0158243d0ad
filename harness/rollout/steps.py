"""Try steps under the guard: run them, check the host, and have it keep them or take them back.

Steps share a change, and with it the costly checks: the scan, the programs and what must still work. The
health checks still follow each, so harm that users would feel is never left standing, nor done twice.
"""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from harness.core import judge
from harness.core.attempt import TIMED_OUT, Attempt, Authorship, Fix
from harness.core.delta import Changed, Delta
from harness.core.events import Phase
from harness.core.evidence import AfterBoot, Check, Health, Result
from harness.core.names import short_name
from harness.core.text import pluralize
from harness.core.verdict import Mode
from harness.evaluator.collect import collect, journals_between
from harness.evaluator.evaluate import judge_attempt
from harness.evaluator.evidence import Evidence
from harness.evaluator.watch import Watch
from harness.loop.log import judged_event
from harness.loop.notes import Note, NotedAttempt, conclude
from harness.oval.nearest_way import needs_reboot
from harness.programs.sshd import Sshd
from harness.rollout.outcomes import Outcome, StepEnded
from harness.rollout.plan import WORKER, Step
from harness.rollout.state import Visit
from harness.target import probes
from harness.target.guard import Ending, Guard, Needs, NotSaved, Ran

_UNCONFIRMED = "No fresh login confirmed the step in time, so the host took it back."


@dataclass(frozen=True)
class _Tried:
    step: Step
    id: str
    fix: Fix
    evidence: Evidence
    began: float = 0.0
    """By the host's clock."""
    seconds: float = 0.0


def try_steps(visit: Visit, guard: Guard, steps: Sequence[Step]) -> list[StepEnded]:
    """Return how each step ended, in their order. None follows the first that is not kept."""
    waiting = [_Tried(step, str(uuid.uuid4()), Fix(step.code), Evidence()) for step in steps]
    visit.log.working(Phase.SAVE)
    try:
        guard.begin(_needs(steps), _note(visit, waiting, cut_off=True).encode())
    except NotSaved as error:
        return [StepEnded(visit.name, steps[0].rule, Outcome.REFUSED, error.message)]

    journal_mark = visit.host.journal_mark()
    tried: list[_Tried] = []
    for each in waiting:
        tried.append(_run(visit, guard, each, is_first=not tried, is_alone=len(steps) == 1))
        if tried[-1].evidence.health_failed:
            # The steps before it are innocent, and have gone back with it.
            culprit = _conclude(visit, guard, tried[-1:])
            earlier = steps[: len(tried) - 1]
            if culprit[0].outcome is Outcome.UNKNOWN:
                return [structs.replace(culprit[0], rule=each.step.rule) for each in tried]
            return [*(try_steps(visit, guard, earlier) if earlier else ()), *culprit]

    guard.seal()
    checked = _check(visit, tried, journal_mark)
    if len(steps) == 1 or all(_is_flawless(_judge(visit, each)) for each in checked):
        return _conclude(visit, guard, checked)
    return _try_each_alone(visit, guard, steps)


def _try_each_alone(visit: Visit, guard: Guard, steps: Sequence[Step]) -> list[StepEnded]:
    visit.log.working(Phase.REVERT)
    ending, _ = conclude(guard, visit.log, Note(), keep=False)
    if ending.kept is None or ending.left:
        reason = "One of the steps that shared a check failed it."
        return [StepEnded(visit.name, step.rule, Outcome.of(ending), reason, ending.left) for step in steps]
    visit.warn("group_split", f"{pluralize(len(steps), 'step')} failed a shared check, and each goes alone")
    ended: list[StepEnded] = []
    for step in steps:
        ended += try_steps(visit, guard, [step])
        if ended[-1].outcome is not Outcome.KEPT:
            break
    return ended


def _needs(steps: Sequence[Step]) -> Needs:
    return Needs(
        sorted({path for step in steps for path in step.paths}),
        sorted({name for step in steps for name in step.removes}),
        sorted({unit for step in steps for unit in step.reloads}),
        any(step.needs.firewall for step in steps),
    )


def _run(visit: Visit, guard: Guard, tried: _Tried, *, is_first: bool, is_alone: bool) -> _Tried:
    """Run one step. Its evidence has what it changed and, unless the full check comes next, the health."""
    host, started = visit.host, time.monotonic()
    visit.log.working(Phase.APPLY, short_name(tried.step.rule))
    host.mark(reuse=not is_first)
    began = host.now() if host.boots else 0.0
    ran = guard.run(tried.step.code, visit.config.run.fix_timeout)
    checks = _checks_of(ran)
    delta = None if ran.completed.cut_off else host.changed()
    if not (checks or is_alone):
        visit.log.working(Phase.CHECK, short_name(tried.step.rule))
        checks = _check_health(visit, delta)
    code = TIMED_OUT if ran.completed.timed_out else ran.completed.code
    fix = Fix(tried.step.code, exit_code=code, output=ran.completed.output)
    evidence = Evidence(checks=checks, delta=delta)
    return replace(tried, fix=fix, evidence=evidence, began=began, seconds=time.monotonic() - started)


def _checks_of(ran: Ran) -> list[Check]:
    """A script that was stopped half way is never kept, even if its rule passes."""
    if ran.completed.code is None:
        return [Check("fix", ok=False, detail=f"the script {ran.completed.status_text}")]
    if ran.left_processes:
        return [Check("fix", ok=False, detail="the script left processes running, which were killed")]
    return []


def _check_health(visit: Visit, delta: Delta | None) -> list[Check]:
    """Check login, sudo and the user's checks, with any new settings of sshd loaded."""
    host = visit.host
    checks = host.check_health(None)
    paths = list(filter(Sshd().reads, delta.touched.paths if delta else ()))
    if paths and not Health.of(checks).failed:
        checks += probes.load_checks(visit.old_load_errors, host.load_errors(paths))
    if not Health.of(checks).failed:
        checks += host.check_login_after_reload(paths)
    return checks


# The shared check.


def _check(visit: Visit, tried: Sequence[_Tried], journal_mark: str) -> list[_Tried]:
    """Make all the checks of a run, and give each step its part of the evidence."""
    host, rules = visit.host, [each.step.rule for each in tried]
    affected = {each.id: _passes_affected_by(visit, each) for each in tried}
    to_scan = dict.fromkeys([*rules, *(rule for each in affected.values() for rule in each)], Result.PASS)
    delta = _sum_of([each.evidence.delta for each in tried])
    watch = Watch(
        lambda: delta,
        visit.old_load_errors,
        survey=visit.survey,
        scans=visit.scans.latest,
        in_force=visit.scans.in_force_by,
        rules=rules,
        has_consent=all(rule in visit.allowed for rule in rules),
        may_reload=len(tried) == 1,
    )
    visit.log.working(Phase.CHECK, f"after {pluralize(len(tried), 'step')}")
    shared = collect(
        visit.target,
        rules[0],
        None,
        lambda _: to_scan,
        visit.policy,
        watch,
        visit.baseline,
        visit.log.working,
    )
    results = shared.results
    if results is None:
        return [replace(each, evidence=replace(shared, delta=each.evidence.delta)) for each in tried]

    journals = [Evidence()] * len(tried)
    if host.boots:
        starts = [each.began for each in tried]
        journals = journals_between(host, journal_mark, starts, visit.old_noise, visit.policy)
    checked = []
    for each, journal in zip(tried, journals, strict=True):
        step, rule_result = each.step, results.rules[each.step.rule]
        may_wait = (step.needs_reboot or step.never_booted) and host.boots and rule_result.result.failing
        if may_wait and needs_reboot(results, rule_result):
            rule_result = structs.replace(rule_result, after_boot=AfterBoot.RIGHT_ON_DISK)
        evidence = replace(
            shared,
            delta=each.evidence.delta,
            rule_result=rule_result,
            effective=shared.others_effective.get(step.rule, shared.effective),
            before=affected[each.id],
            journal=journal.journal,
        )
        checked.append(replace(each, evidence=evidence))
    return checked


def _passes_affected_by(visit: Visit, tried: _Tried) -> dict[str, Result]:
    """An allowed step may break a waived rule: that is how a site settles a conflict."""
    affected = visit.scans.passes_affected_by(tried.step.code, tried.evidence.delta, rebooted=False)
    settled = visit.waivers if tried.step.rule in visit.allowed else ()
    return {rule: result for rule, result in affected.items() if rule not in settled}


def _sum_of(deltas: Sequence[Delta | None]) -> Delta | None:
    known = [delta for delta in deltas if delta]
    if len(known) < len(deltas):
        return None
    packages = {name: versions for each in known for name, versions in each.packages.items()}
    paths = sorted({path for each in known for path in each.touched.paths})
    units = frozenset(unit for each in known for unit in each.touched.units)
    return Delta(
        Changed(paths, frozenset(packages), units),
        files=[file for each in known for file in each.files],
        packages=packages,
        sysctls={key: values for each in known for key, values in each.sysctls.items()},
    )


# The verdict.


def _judge(visit: Visit, tried: _Tried) -> Attempt:
    step = tried.step
    return judge_attempt(
        tried.evidence,
        visit.policy,
        target=visit.name,
        rule=step.rule,
        fix=tried.fix,
        worker=WORKER,
        duration=round(tried.seconds, 3),
        authorship=Authorship(kind=step.written_by or WORKER, for_answer=step.for_answer),
    )


def _is_flawless(attempt: Attempt) -> bool:
    return attempt.accepted and not (attempt.broke_rules or attempt.is_ineffective)


def _note(visit: Visit, tried: Sequence[_Tried], *, cut_off: bool = False) -> Note:
    noted = []
    for each in tried:
        attempt = _judge(visit, each)
        if cut_off:
            attempt = judge.unjudged(attempt, Mode.INTERRUPTED, _UNCONFIRMED)
        noted.append(NotedAttempt(attempt, each.id, tuple(each.evidence.aliases), each.evidence.delta))
    return Note(attempts=tuple(noted))


def _conclude(visit: Visit, guard: Guard, tried: Sequence[_Tried]) -> list[StepEnded]:
    """Give the host our verdict, and record and return its own."""
    note = _note(visit, tried)
    is_accepted = all(each.attempt.accepted for each in note.attempts)
    visit.log.working(Phase.SAVE if is_accepted else Phase.REVERT)
    ending, attempts = conclude(guard, visit.log, note, keep=is_accepted)
    if ending.kept is not None:
        for each, attempt in zip(tried, attempts, strict=True):
            visit.log.show(judged_event(attempt, each.id))
        if ending.kept:
            _remember(visit, tried, attempts)
        else:
            ending = _with_health(visit, ending)
    return [_ended(visit, attempt, ending) for attempt in attempts]


def _with_health(visit: Visit, ending: Ending) -> Ending:
    """A rollback that has not cured the host has left something behind, whatever the guard says."""
    failures = Health.of(visit.host.check_health(visit.baseline)).failures
    left = (f"the host is still not healthy: {check.summary}" for check in failures)
    return structs.replace(ending, left=(*ending.left, *left))


def _ended(visit: Visit, attempt: Attempt, ending: Ending) -> StepEnded:
    reason = attempt.reason
    if ending.kept:
        reason = "it takes effect at the next boot" if attempt.scan.after_boot else ""
    elif ending.kept is None:
        reason = "The host has not said how the step ended. Unless it was confirmed, the guard takes it back."
    return StepEnded(visit.name, attempt.rule, Outcome.of(ending), reason, ending.left)


def _remember(visit: Visit, tried: Sequence[_Tried], attempts: Sequence[Attempt]) -> None:
    for each, attempt in zip(tried, attempts, strict=True):
        visit.scans.invalidate(each.step.code, each.evidence.delta, rebooted=False)
        visit.old_noise += attempt.journal.noise
    shared = tried[0].evidence
    assert shared.results
    visit.old_load_errors |= shared.load_errors
    visit.survey |= shared.survey
    visit.scans.update(shared.results, {each.rule: each.effective for each in attempts if each.effective})
