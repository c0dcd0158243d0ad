"""Apply a plan to one host: look at it, take the steps in turn, reboot if asked, and scan."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from harness.config import DEFAULT_TARGET, Config
from harness.config.target import TargetSettings
from harness.core import events, survey
from harness.core.events import Phase
from harness.core.evidence import noise_candidates
from harness.core.names import short_name
from harness.core.text import join_items
from harness.errors import HarnessError
from harness.loop import lock
from harness.loop.health import REBOOT_FAILED, Failure, failure_of, failure_of_abilities
from harness.loop.log import Listener
from harness.loop.notes import open_log, record_earlier, require_no_run
from harness.readers.journal import read_entries
from harness.retry import RETRY_ONCE
from harness.rollout import triage
from harness.rollout.outcomes import Outcome, Report, StepEnded
from harness.rollout.plan import Plan, Step
from harness.rollout.state import Options, Visit
from harness.rollout.steps import try_steps
from harness.store.database import Database
from harness.target import inventory
from harness.target.guard import Guard, MachineGuard, open_guard
from harness.target.guard.machine import busy_error, status_of
from harness.target.guard.script import require_room
from harness.target.target import open_target

_MANAGERS = """
systemctl list-units --state=active --plain --no-legend 'puppet*' 'chef-client*' 'cinc-client*' \
    'salt-minion*' 'cfengine*' 'cf-execd*' 'ansible-pull*' 2>/dev/null | cut -d ' ' -f 1
"""


def apply_plan(
    config: Config, settings: TargetSettings, plan: Plan, options: Options, listener: Listener, report: Report
) -> int:
    """Return the exit code that this host calls for. Raises if it cannot be worked on."""
    name = settings.name or DEFAULT_TARGET
    site = plan.site_from(config.site_of(settings))
    code = 0

    def count(ended: StepEnded) -> None:
        nonlocal code
        code = max(code, ended.outcome.exit_code)
        report(ended)

    with (
        lock.exclusive(name, settings, config.db),
        open_target(settings, config.health, config.scan, site, in_run=not options.check) as target,
        Database(config.db, config.history.timeout) as database,
    ):
        visit = Visit(config, settings, plan, target, open_log(database, name, listener))
        if options.check:
            _check_only(visit, count)
            return code
        site.answers.require_secrets()
        with open_guard(target, settings, config.apply.confirm_timeout) as guard:
            require_no_run(visit.log, target.host)
            inventory.delete_mark(settings)
            for ending, attempts in record_earlier(guard, visit.log):
                rules = join_items([short_name(attempt.rule) for attempt in attempts]) or "an undo"
                left = "".join(f"; left: {what}" for what in ending.left)
                visit.warn("resumed", f"the host says of {rules}: {Outcome.of(ending)}{left}")
            _look(visit, store=True)
            holds = _change(visit, guard, options, count)
    return max(code, int(not holds))


def _check_only(visit: Visit, report: Report) -> None:
    connection = visit.host.connection
    connection.require_password()
    if visit.host.boots and status_of(connection).keys() & {"lease", "undecided"}:
        raise busy_error(connection)
    require_no_run(visit.log, visit.host)
    _look(visit, store=False)
    installs = False
    for step in _in_order(visit):
        outcome, reason = triage.decide(visit, step) or (Outcome.WOULD_RUN, "its rule fails")
        if outcome is Outcome.SKIPPED and installs and _may_come_to_apply(visit, step):
            reason += ", unless a package of an earlier step changes that"
        installs |= outcome is Outcome.WOULD_RUN and bool(step.installs)
        report(StepEnded(visit.name, step.rule, outcome, reason))


def _may_come_to_apply(visit: Visit, step: Step) -> bool:
    result = visit.scans.results.get(step.rule)
    return result is not None and not (result.passing or result.is_open)


def _in_order(visit: Visit) -> list[Step]:
    """Return the steps as the twin had them, but for those of a held class, which go last."""
    return sorted(visit.plan.steps, key=lambda step: step.kind.is_held)


# Before any change.


def _check_health(visit: Visit) -> Failure | None:
    """Check twice if need be, since no step is on trial that a second look could excuse."""
    visit.log.working(Phase.CHECK)
    return RETRY_ONCE.until(
        lambda found: not found, lambda: failure_of(visit.host.check_health(visit.baseline))
    )


def _look(visit: Visit, *, store: bool) -> None:
    """Raise unless the host is fit for the plan, and note how it stands."""
    host, log = visit.host, visit.log
    if failure := _check_health(visit):
        message = f"{visit.name} is not healthy before any step ({failure.detail}); repair that first"
        raise HarnessError("target_unhealthy", message)
    if host.boots:
        require_room(host.connection)
        if managers := host.connection.shell(_MANAGERS).text.split():
            visit.warn("managed_host", f"{join_items(managers)} is running, and may undo a step")
    visit.baseline = host.baseline()

    results, visit.first_scan = visit.scans.scan_profile()
    visit.scans.require_kernel(results)
    proven = visit.plan.proven_with
    for what, wanted, found in (
        ("content", proven.benchmark, results.benchmark),
        ("version of the content", proven.benchmark_version, results.benchmark_version),
        ("profile", proven.profile, results.profile),
    ):
        if wanted != found:
            message = (
                f"the plan was proven with the {what} {wanted}, and {visit.name} is scanned with {found}"
            )
            raise HarnessError("plan_mismatch", f"{message}; check [scan]")
    log.show(visit.first_scan)
    if store:
        visit.scans.store_alone(results, visit.first_scan)

    log.working(Phase.PROBE, "what works")
    with host.unchanged():
        visit.old_load_errors = dict(host.load_errors(None))
        visit.first_survey = host.survey(None)
    visit.survey = dict(visit.first_survey)
    with suppress(HarnessError):  # All noise then counts as new, which decides nothing.
        visit.old_noise += noise_candidates(read_entries(host.journal_since(None) or b""), visit.policy)


# The steps.


def _change(visit: Visit, guard: Guard, options: Options, report: Report) -> bool:
    """Take the steps, and return whether all that passed before, or was kept, still passes at the end."""
    may_reboot = options.reboot and isinstance(guard, MachineGuard)
    kept: list[StepEnded] = []
    # A reboot may yet take these back, and each step is reported once.
    pending: list[StepEnded] = []
    is_stopped = False
    try:
        for ended in _take_steps(visit, guard, options):
            if ended.outcome is Outcome.KEPT:
                kept.append(ended)
            is_stopped |= _stops(ended, options)
            may_go_back = may_reboot and ended.outcome in (Outcome.KEPT, Outcome.SKIPPED)
            (pending.append if may_go_back else report)(ended)
        if is_stopped:
            return False
        has_rebooted = False
        if may_reboot and isinstance(guard, MachineGuard) and guard.has_unbooted_changes():
            if taken_back := _reboot(visit, guard):
                rules = {each.rule for each in taken_back}
                pending = [*(each for each in pending if each.rule not in rules), *taken_back]
                return False
            has_rebooted = True
    finally:
        for ended in pending:
            report(ended)
    if not (kept or has_rebooted):
        return True
    return _scan_at_end(visit, [each.rule for each in kept if has_rebooted or not each.reason])


def _stops(ended: StepEnded, options: Options) -> bool:
    if ended.outcome is Outcome.ROLLED_BACK:
        return not options.keep_going
    return ended.outcome in (Outcome.ROLLED_BACK_WITH_LEFTOVERS, Outcome.UNKNOWN)


def _take_steps(visit: Visit, guard: Guard, options: Options) -> Iterator[StepEnded]:
    waiting = deque(_in_order(visit))
    total = len(waiting)
    while waiting:
        visit.log.show(events.RuleBegun(waiting[0].rule, total - len(waiting) + 1, total))
        group: list[Step] = []
        yield from _fill_group(visit, waiting, group)
        if not group:
            continue
        ended = try_steps(visit, guard, group)
        yield from ended
        if any(_stops(each, options) for each in ended):
            return
        # Nothing can be saved on a host whose disk has filled up.
        if ended[-1].outcome is Outcome.REFUSED:
            raise HarnessError("not_saved", f"on {visit.name}, {ended[-1].reason}")
        done = {each.rule for each in ended}
        waiting.extendleft(step for step in reversed(group) if step.rule not in done)


def _fill_group(visit: Visit, waiting: deque[Step], group: list[Step]) -> Iterator[StepEnded]:
    """Move the next steps that can share a change into `group`, and yield those that are not to run."""
    # The draft of a root folder could not tell one step's changes from another's.
    most = visit.config.run.group if visit.host.boots else 1
    coming = list(islice(waiting, most))
    # An earlier step may have brought a package whose rules now apply, or have done another's work.
    visit.scans.rescan_outdated([step.rule for step in coming])
    for step in coming:
        if group and not _may_join(visit, step, group):
            return
        waiting.popleft()
        if decision := triage.decide(visit, step):
            yield StepEnded(visit.name, step.rule, *decision)
        else:
            group.append(step)


def _may_join(visit: Visit, step: Step, group: Sequence[Step]) -> bool:
    def goes_alone(each: Step) -> bool:
        return each.kind.is_held or bool(each.removes) or each.rule in visit.allowed

    if goes_alone(step) or goes_alone(group[0]) or any(each.rule == step.rule for each in group):
        return False
    return triage.is_needed(visit, step) or not any(each.installs for each in group)


# The end.


def _reboot(visit: Visit, guard: MachineGuard) -> list[StepEnded]:
    """Reboot under the guard. If the host does not come back well, return the steps that it took back."""
    log = visit.log
    log.working(Phase.REBOOT)
    log.add(events.Diverging("a reboot under the guard"))
    failure = _check_health(visit) if guard.reboot() else failure_of([REBOOT_FAILED])
    if failure is None:
        guard.hold_again()
        lost = survey.lost_in_reboot(visit.first_survey, visit.survey, visit.host.survey(None))
        failure = failure_of_abilities(lost)
    detail = failure and failure.detail
    ending = guard.roll_back() if detail else guard.keep()
    if ending.kept is None:
        raise HarnessError(
            "state_unknown",
            f"{visit.name} is not back from its reboot ({detail}); look at its console, and apply again",
        )
    guard.mark_recorded(ending)
    reason = f"After a reboot {detail or 'nobody could log in in time'}, so the host took it back."
    taken_back = [
        StepEnded(visit.name, attempt.rule, Outcome.of(each), reason, each.left)
        for each, attempts in record_earlier(guard, log, reason)
        for attempt in attempts
    ]
    if not (ending.kept or taken_back):
        raise HarnessError("boot_fails", f"{visit.name} took earlier changes back: {reason}")
    return taken_back


def _scan_at_end(visit: Visit, kept: Sequence[str]) -> bool:
    """Scan and store the whole profile. Only this covers the rules that walk the disk."""
    assert visit.first_scan
    results, scanned = visit.scans.scan_profile()
    visit.log.show(scanned)
    visit.scans.store_alone(results, scanned)
    passed = [rule for rule, result in visit.first_scan.results.items() if result.passing]
    lost = [
        short_name(rule)
        for rule in dict.fromkeys([*passed, *kept])
        if scanned.results[rule].failing and rule not in visit.waivers
    ]
    if lost:
        message = f"{join_items(lost)} passed and now fails; see `harness report drift`, and `harness undo`"
        visit.warn("rules_lost", message)
    return not lost
