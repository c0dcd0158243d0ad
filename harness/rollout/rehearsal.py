"""Turn a fix that a twin has accepted into a step: what it did there, and what was checked."""

import re
from collections.abc import Iterator

from harness import shell
from harness.core.attempt import KILLED, Attempt
from harness.core.delta import Delta
from harness.core.effective import InForce
from harness.core.fix import Action
from harness.core.masking import masked
from harness.core.names import short_value_id
from harness.core.text import escape_raw_bytes, one_line, pluralize
from harness.loop.undo import units_to_reload
from harness.rollout.classes import class_of
from harness.rollout.plan import NAME, Step, with_script

_REMOVALS = ("remove", "purge", "erase")
_MOST_PATHS = 500
_OF_A_UNIT = re.compile(r"\S+\.(?:service|socket|timer) ")


def step_of(fix: Attempt, delta: Delta | None, *, has_booted: bool) -> Step:
    """Return the step, with no digest yet."""
    script = fix.fix.script or ""
    shown = masked(fix)
    delta = delta or Delta()
    kind = class_of(script, fix.changes or ())
    removes = {name for name, (_, version) in delta.packages.items() if version is None}
    installs = {name for name, (version, _) in delta.packages.items() if version is None}
    for change in shell.changes_of(script):
        if change.action is Action.PACKAGE and change.subject:
            (removes if change.value in _REMOVALS else installs).add(change.subject)
    exit_code = fix.fix.exit_code or 0
    step = Step(
        rule=fix.rule,
        title=fix.title,
        kind=kind,
        comes_back=kind.comes_back,
        checked=tuple(_checked(shown, has_booted=has_booted)),
        never_booted=not has_booted,
        needs_reboot=fix.fix.rebooted,
        written_by=fix.authorship.kind if fix.authorship else "",
        for_answer=bool(fix.authorship and fix.authorship.for_answer),
        exit_code=0 if exit_code in KILLED else exit_code,  # That is no ending of its own.
        values={short_value_id(id_): value for id_, value in sorted((fix.scan.profile_values or {}).items())},
        installs=_names(installs),
        removes=_names(removes),
        reloads=_names(set(units_to_reload(fix, delta))),
        paths=tuple(file.path for file in delta.files if not file.path.startswith("/etc/"))[:_MOST_PATHS],
        diff=_diff(shown),
        script="",
    )
    return with_script(step, script)


def _names(names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(name for name in names if re.match(NAME, name)))


def _diff(fix: Attempt) -> str:
    """Without spaces at the ends of lines, which editors and hooks strip."""
    if fix.changes is None:
        return "What it changed was not recorded.\n"
    text = ""
    for change in fix.changes:
        text += f"{one_line(change.in_words)}\n"
        if change.diff and change.path and change.path.isprintable():
            text += f"--- {change.path}\n+++ {change.path}\n{change.diff}"
    if fix.changes_omitted:
        text += f"and {pluralize(fix.changes_omitted, 'more change')}\n"
    return "\n".join(line.rstrip() for line in escape_raw_bytes(text).split("\n"))


def _checked(fix: Attempt, *, has_booted: bool) -> Iterator[str]:
    yield "the rule is right on disk" if fix.scan.after_boot else "the rule passes"
    if fix.effective and fix.effective.status is InForce.MET:
        yield f"{fix.effective.program} has it in force"
    yield "health: " + ", ".join(check.name for check in fix.health.checks if check.ok)
    # These are the same for every step of a machine, and would bury the rest.
    of_units = [each for each in fix.still_works if _OF_A_UNIT.match(each)]
    if of_units:
        yield "services are still enabled, and still listen"
    yield from (each for each in fix.still_works if each not in of_units)
    yield from (f"site.toml allowed it to {loss.what}" for loss in fix.losses)
    if has_booted:
        yield "the twin was healthy after a reboot"
