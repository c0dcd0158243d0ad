"""The steps of a plan as an export has them, with the settings under which they proved themselves."""

import hashlib

from msgspec import Struct

from harness.config import Config
from harness.config.target import HealthSettings
from harness.core import names
from harness.core.attempt import Attempt
from harness.core.evidence import Notice
from harness.core.masking import masked
from harness.core.text import join_items, to_json
from harness.errors import HarnessError
from harness.rollout.plan import Step
from harness.rollout.selection import Rollout, label

_KEY_DIGITS = 12


class Entry(Struct, frozen=True):
    step: Step
    key: str
    """Its file name on a host."""
    label: str
    fix: Attempt | None
    """None if it comes from a plan's file."""


class Export(Struct, frozen=True, kw_only=True):
    twin: str
    entries: tuple[Entry, ...]
    health: HealthSettings
    fix_timeout: float
    boot_timeout: float
    confirm_timeout: int
    sudo: bool
    warnings: tuple[Notice, ...]

    @property
    def left_out(self) -> list[str]:
        return [warning.message for warning in masked(self.warnings) if warning.code == "left_out"]


def export_of(rollout: Rollout, config: Config) -> Export:
    """An export is for any host, so it has a held step only if site.toml allows that for every target."""
    plan = rollout.plan
    if edited := [names.short_name(step.rule) for step in plan.steps if plan.is_edited(step)]:
        raise HarnessError(
            "plan_invalid", f"the step for {join_items(edited)} was edited; make the plan again"
        )
    settings = config.settings_for(plan.proven_with.twin)
    rules = dict.fromkeys((step.rule for step in plan.steps), ())
    for_all = [each.rule for each in config.site_of(settings).allow if each.holds_for("*")]
    allowed = {rule for name in for_all for rule in names.find_matching(name, rules)}

    entries, warnings = [], list(rollout.warnings)
    for step, fix in zip(plan.steps, rollout.fixes or [None] * len(plan.steps), strict=True):
        entry = Entry(step, _key(step, fix), label(fix) if fix else names.short_name(step.rule), fix)
        if step.kind.is_held and step.rule not in allowed:
            why = f"its class is {step.kind}, which is held unless site.toml allows it for every target"
            warnings.append(Notice("left_out", f"{entry.label}: {why}"))
        else:
            entries.append(entry)
    if not entries:
        raise HarnessError("nothing_to_export", f"every step is held: {warnings[-1].message}")
    return Export(
        twin=plan.proven_with.twin,
        entries=tuple(sorted(entries, key=lambda entry: entry.step.kind.is_held)),
        health=settings.health or config.health,
        fix_timeout=config.run.fix_timeout,
        boot_timeout=settings.boot_timeout,
        confirm_timeout=config.apply.confirm_timeout,
        sudo=settings.sudo,
        warnings=tuple(warnings),
    )


def _key(step: Step, fix: Attempt | None) -> str:
    """Hosts remember the keys of the fixes that they have had, so another formula would run each again."""
    identity = [fix.target, fix.rule, fix.attempt] if fix else [step.rule, step.script]
    return hashlib.sha256(to_json(identity).encode()).hexdigest()[:_KEY_DIGITS]
