"""Which fixes go to other hosts, in what order, and what stays behind."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from harness.config import Config
from harness.config.target import HealthSettings, TargetSettings
from harness.core.attempt import Attempt
from harness.core.evidence import Notice
from harness.core.names import short_name
from harness.core.run import fold
from harness.core.text import inert, listed
from harness.errors import HarnessError
from harness.report.gather import run_named
from harness.report.waivers import Waivers
from harness.store.history import History


class Rollout(Struct, frozen=True, kw_only=True):
    """One target's accepted fixes, and the settings under which they proved themselves."""

    target: str
    fixes: tuple[Attempt, ...]
    """Oldest first. Each has a script."""
    health: HealthSettings
    fix_timeout: float
    boot_timeout: float
    sudo: bool
    warnings: tuple[Notice, ...]


def plan(
    history: History, config: Config, now: str, *, target: str | None, run: str | None, doubted: bool
) -> Rollout:
    """`doubted` adds the passes that are hollow or overridden. Raises if that leaves nothing to export."""
    name, accepts = _accepts(history, config, target, run)
    fixes, left_out = [], []
    for accept in accepts:
        if accept.reusable or (doubted and accept.fix.script is not None):
            fixes.append(accept)
        else:
            left_out.append(Notice("left_out", f"{label(accept)}: {_objection(accept)}"))
    if not fixes:
        reasons = listed([notice.message for notice in left_out], most=3)
        raise HarnessError("nothing_to_export", f"every accepted fix of {name} is left out: {reasons}")
    settings = _settings_of(config, name)
    return Rollout(
        target=name,
        fixes=tuple(fixes),
        health=settings.health or config.health,
        fix_timeout=config.run.fix_timeout,
        boot_timeout=settings.boot_timeout,
        sudo=settings.sudo,
        warnings=(
            *left_out,
            *_waived(Waivers(history, now), fixes),
            *_repeats(fixes),
            *_unconfirmed(history, fixes),
        ),
    )


def label(fix: Attempt) -> str:
    """What leads from an export, or from a host's log, back to the history."""
    assert fix.attempt
    return f"{short_name(fix.rule)} (attempt {fix.attempt.id})"


def _accepts(
    history: History, config: Config, target: str | None, run: str | None
) -> tuple[str, list[Attempt]]:
    """The target is the one named, else the config's only one, else the only one with a fix."""
    if not target and run in (None, "last") and len(config.targets) == 1:
        target = config.targets[0].name
    target = inert(target) if target else None
    accepts = history.accepts(target)
    if run is not None:
        if all(accept.run != run for accept in accepts):
            run = run_named(history, target, run)
        accepts = [accept for accept in accepts if accept.run == run]
    owners = sorted({accept.target for accept in accepts})
    if len(owners) > 1:
        raise HarnessError(
            "target_unknown", f"several targets have accepted fixes; pick one with --target: {listed(owners)}"
        )
    if not owners:
        where = (f" on target {target}" if target else "") + (f" in run {run}" if run else "")
        others = sorted({accept.target for accept in history.accepts()} - {target})
        hint = f"; --target can name {listed(others)}" if others and not run else ""
        raise HarnessError("nothing_to_export", f"the history has no accepted fix{where}{hint}")
    return owners[0], accepts


def _settings_of(config: Config, name: str) -> TargetSettings:
    try:
        return config.target_named(name)
    except HarnessError:  # A shared history knows targets that this config does not.
        return TargetSettings()


def _objection(accept: Attempt) -> str:
    if accept.fix.script is None:
        return "it was recorded without its script"
    return f"{' '.join(accept.doubts).rstrip('.')} (--include-doubted exports it)"


def _waived(waivers: Waivers, fixes: Sequence[Attempt]) -> Iterator[Notice]:
    """A waiver takes no fix off the target, so the export, which repeats the target, keeps it too."""
    for fix in fixes:
        if (waiver := waivers.of(fix.target, fix.rule)) and waiver.in_force:
            yield Notice("waived", f"{label(fix)} is exported, though its rule is waived: {waiver.reason}")


def _repeats(fixes: Sequence[Attempt]) -> Iterator[Notice]:
    counts = Counter(short_name(fix.rule) for fix in fixes)
    if repeated := [rule for rule, count in counts.items() if count > 1]:
        runs = list(dict.fromkeys(fix.run for fix in fixes if fix.run))
        hint = f"; --run picks one run's: {listed(runs[::-1])}" if len(runs) > 1 else ""
        yield Notice("fixed_twice", f"more than one fix is exported for {listed(repeated)}{hint}")


def _unconfirmed(history: History, fixes: Sequence[Attempt]) -> Iterator[Notice]:
    """A closing check vouches for all that is on the host, so only the last run's matters."""
    run = fixes[-1].run
    if run and fold(logged.event for logged in history.runs.events(run)).after is None:
        yield Notice("run_unconfirmed", f"run {run} has not passed its closing reboot and scan")
