"""Which fixes go to other hosts, in what order, and what stays behind."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial

from msgspec import Struct
from msgspec.structs import replace

from harness import shell
from harness.config import Config
from harness.core import names
from harness.core.attempt import Attempt
from harness.core.effective import Effective
from harness.core.events import Withdrawn
from harness.core.evidence import HealthStatus, Notice
from harness.core.masking import masked
from harness.core.names import short_name
from harness.core.secrets import secrets_in
from harness.core.text import escape_controls, join_items
from harness.errors import HarnessError
from harness.reports import lookup
from harness.reports.lookup import targets_of
from harness.reports.waivers import ListedWaiver, Waivers
from harness.reports.waivers import sentence as waiver_sentence
from harness.rollout.plan import WORKER, Plan, ProvenWith
from harness.rollout.rehearsal import step_of
from harness.store.history import History

_MOST_REASONS = 3


class Selection(Struct, frozen=True, kw_only=True):
    """Which of a twin's fixes are asked for."""

    target: str | None = None
    run: str | None = None
    doubted: bool = False
    rules: Sequence[str] = ()
    excepted: Sequence[str] = ()
    with_secrets: bool = False


class Rollout(Struct, frozen=True, kw_only=True):
    """A plan, and what its file does not have."""

    plan: Plan
    fixes: tuple[Attempt, ...]
    """The accepted attempt behind each step."""
    warnings: tuple[Notice, ...]

    @property
    def left_out(self) -> list[str]:
        return [warning.message for warning in masked(self.warnings) if warning.code == "left_out"]


def select(history: History, config: Config, now: str, wanted: Selection) -> Rollout:
    """Make a plan of the fixes that may go to other hosts, and raise if there is none."""
    accepts = _accepts_of_one_target(history, _choose_target(config, wanted.target, wanted.run), wanted.run)
    name = accepts[0].target

    state_of = cache(partial(lookup.run_state, history))
    waivers = Waivers(history, config, now)
    latest_answers = {accept.rule: accept for accept in accepts if _is_for_answer(accept)}
    fixes = []
    warnings = []
    for accept in _narrowed(history, accepts, wanted):
        in_force = state_of(accept.run).in_force(accept.rule) if accept.run else None
        waiver = waivers.of(name, accept.rule)
        objection = _why_left_out(accept, in_force, waiver, doubted=wanted.doubted)
        if _is_for_answer(accept) and latest_answers[accept.rule] is not accept:
            objection = "a later answer in site.toml has replaced it"
        if not wanted.with_secrets and secrets_in(accept.fix.script or ""):
            objection = "its script seems to hold a secret"
        if objection:
            warnings.append(Notice("left_out", f"{label(accept)}: {objection}"))
        else:
            fixes.append(accept)
    if not fixes:
        reasons = join_items([warning.message for warning in warnings], _MOST_REASONS) or "--except names it"
        raise HarnessError("nothing_to_export", f"every accepted fix of {name} is left out: {reasons}")

    warnings += _non_persistent_warnings(history, {fix.run for fix in fixes})
    warnings += _secret_warnings(fixes)
    warnings += _duplicate_warnings(fixes)
    warnings += _unconfirmed_warnings(history, fixes)
    site = config.site_of(config.settings_for(name))
    scan = fixes[-1].scan
    proven = ProvenWith(name, scan.benchmark, scan.benchmark_version, scan.profile, site.values, site.answers)
    steps = []
    for fix in fixes:
        closing = state_of(fix.run).after if fix.run else None
        steps.append(
            step_of(fix, history.delta_of(fix), has_booted=bool(closing and closing.after_boot is None))
        )
    plan = Plan(format=1, proven_with=proven, steps=())
    plan = replace(plan, steps=tuple(replace(step, digest=plan.digest_of(step)) for step in steps))
    return Rollout(plan=plan, fixes=tuple(fixes), warnings=tuple(warnings))


def require_same_answers(history: History, config: Config, rollout: Rollout) -> None:
    """Raise if site.toml has changed since the twin's last run, so that the plan would name other answers."""
    twin = rollout.plan.proven_with.twin
    of_runs = [scan.site for scan in history.scans.summaries(twin) if scan.run and scan.site]
    if of_runs and of_runs[-1] != config.site_of(config.settings_for(twin)).digest:
        message = f"the values or answers in site.toml are not those of the last run on {twin}; run again"
        raise HarnessError("plan_mismatch", message)


def _narrowed(history: History, accepts: Sequence[Attempt], wanted: Selection) -> list[Attempt]:
    if not (wanted.rules or wanted.excepted):
        return list(accepts)
    known = lookup.known_rules(history)
    fixed = {accept.rule: known.get(accept.rule, ()) for accept in accepts}
    chosen = {rule for name in wanted.rules for rule in names.select(name, fixed, "the accepted fixes")}
    excepted = {rule for name in wanted.excepted for rule in names.select(name, known | fixed, "the history")}
    return [each for each in accepts if each.rule in (chosen or fixed) and each.rule not in excepted]


def label(fix: Attempt) -> str:
    """Return the rule and the attempt's id, which lead from an export or a host's log back to the history."""
    assert fix.attempt
    return _label(fix.rule, fix.attempt.id)


def _is_for_answer(fix: Attempt) -> bool:
    return fix.authorship is not None and fix.authorship.for_answer


def _label(rule: str, attempt_id: str) -> str:
    return f"{short_name(rule)} (attempt {attempt_id})"


def _choose_target(config: Config, target: str | None, run: str | None) -> str | None:
    """Return the named target, or else the config's only one. None leaves the choice to the history."""
    # A run's id names its target by itself, which need not be the config's.
    if not target and run in (None, "last") and len(config.targets) == 1:
        target = config.targets[0].name
    if not target:
        return None
    return escape_controls(target)


def _accepts_of_one_target(history: History, target: str | None, run: str | None) -> list[Attempt]:
    """Return the ACCEPTs to export. Raises unless there are some, and all are of the same target."""
    accepts = history.accepts(target)
    if target is None:  # A host that was given a plan is no twin.
        accepts = [accept for accept in accepts if accept.worker != WORKER] or accepts
    if run is not None:
        is_whole_id = any(accept.run == run for accept in accepts)
        if not is_whole_id:
            run = lookup.find_run(history, run, target)
        accepts = [accept for accept in accepts if accept.run == run]
    if not accepts:
        raise _no_accepts(history, target, run)

    targets = targets_of(accepts)
    # Fixes proved themselves together and in order on one host. No host has tried a mix of two.
    if len(targets) > 1:
        message = f"several targets have accepted fixes; pick one with --target: {join_items(targets)}"
        raise HarnessError("target_unknown", message)
    return accepts


def _no_accepts(history: History, target: str | None, run: str | None) -> HarnessError:
    message = "the history has no accepted fix"
    if target:
        message += f" on target {target}"
    if run:
        message += f" in run {run}"
    elif others := targets_of(history.accepts()):
        message += f"; --target can name {join_items(others)}"
    return HarnessError("nothing_to_export", message)


def _why_left_out(
    accept: Attempt, in_force: Effective | None, waiver: ListedWaiver | None, *, doubted: bool
) -> str | None:
    if waiver and waiver.in_force:
        return f"its rule is waived. {waiver_sentence(waiver)}"
    if accept.health.status is HealthStatus.UNCHECKED:
        return "it was accepted with no health evidence; evaluate it again with --health or a health check"
    if accept.fix.script is None:
        return "it was recorded without its script"
    language = shell.other_language(accept.fix.script)
    if language and not accept.fix.script.startswith("#!"):
        return f"it is {language} code with no shebang to name its interpreter, and bash cannot run it"
    doubts = accept.doubts_after(in_force)
    if doubted or not doubts:
        return None
    return f"{' '.join(doubts).rstrip('.')} (--include-doubted exports it)"


def _non_persistent_warnings(history: History, of_runs: Collection[str | None]) -> Iterator[Notice]:
    """Warn of fixes that a reboot undid. They are withdrawn, but later ones were proved with them."""
    for run in sorted(filter(None, of_runs)):
        for logged in history.runs.events(run, kinds=["withdrawn"]):
            event = logged.event
            if isinstance(event, Withdrawn) and event.left_on_host:
                name = _label(event.rule, event.attempt)
                yield Notice("left_out", f"{name}: it does not outlast a reboot")


def _secret_warnings(fixes: Sequence[Attempt]) -> Iterator[Notice]:
    """Warn of scripts that hold a secret. An export has to run them, and so cannot mask them."""
    rules = [short_name(fix.rule) for fix in fixes if secrets_in(fix.fix.script or "")]
    if rules:
        yield Notice(
            "holds_secret", f"the fix for {join_items(rules)} seems to hold a secret; keep this file private"
        )


def _duplicate_warnings(fixes: Sequence[Attempt]) -> Iterator[Notice]:
    counts = Counter(short_name(fix.rule) for fix in fixes)
    repeated = [rule for rule, count in counts.items() if count > 1]
    if not repeated:
        return
    message = f"more than one fix is exported for {join_items(repeated)}"
    run_ids = list(dict.fromkeys(fix.run for fix in fixes if fix.run))
    if len(run_ids) > 1:
        message += f"; --run picks one run's: {join_items(run_ids[::-1])}"
    yield Notice("fixed_twice", message)


def _unconfirmed_warnings(history: History, fixes: Sequence[Attempt]) -> Iterator[Notice]:
    """Warn if the last run has no closing check. That check covers the fixes of earlier runs too."""
    run = fixes[-1].run
    if not run:
        return
    closing_scan = lookup.run_state(history, run).after
    if closing_scan is None:
        yield Notice("run_unconfirmed", f"run {run} has not passed its closing reboot and scan")
    elif closing_scan.after_boot is not None:
        yield Notice("run_unconfirmed", f"run {run} was on a root folder, so no boot has tried its fixes")
