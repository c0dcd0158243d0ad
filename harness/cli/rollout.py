"""`harness plan` and `harness apply`."""

import threading
from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

import click
import msgspec
from msgspec.structs import replace

from harness import clock
from harness import config as configuration
from harness.cli import files, output
from harness.cli.options import (
    FILE,
    config_options,
    inventory_option,
    json_option,
    out_option,
    read_history,
    sudo_password_option,
)
from harness.core import names
from harness.core.attempt import SCHEMA
from harness.core.masking import UnmaskedScript
from harness.core.text import join_items, one_line, pluralize
from harness.readers.source import expand_user

if TYPE_CHECKING:
    from harness.rollout.outcomes import StepEnded
    from harness.rollout.plan import Plan

_COLOURS = {0: "green", 1: "red", 2: "red"}

twin_option = click.option(
    "--target", metavar="TWIN", help="Whose fixes, if the history has several targets."
)
run_option = click.option("--run", metavar="ID", help="Only this run's: `last`, an id, or the start of one.")
doubted_option = click.option("--include-doubted", is_flag=True, help="Add the passes that are doubted.")
batches_option = click.option(
    "--batches",
    default="1,25%",
    show_default=True,
    metavar="SIZES",
    help="Hosts in each batch, as numbers or shares. The last size repeats.",
)
_except_option = click.option(
    "--except", "excepted", metavar="RULE", multiple=True, help="Not these: a name or pattern. Repeatable."
)


@click.command()
@out_option
@twin_option
@click.option(
    "--rule", "rules", metavar="RULE", multiple=True, help="Only these: a name or pattern. Repeatable."
)
@_except_option
@run_option
@doubted_option
@config_options
@json_option
def plan(
    out: str,
    target: str | None,
    rules: tuple[str, ...],
    excepted: tuple[str, ...],
    run: str | None,
    include_doubted: bool,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Write a twin's accepted fixes as one text file, to review and then give to `harness apply`.

    It leaves out fixes that were withdrawn, are for waived rules, were accepted without health evidence, do
    not survive a reboot, or seem to hold a secret.
    """
    from harness.rollout.plan import as_text
    from harness.rollout.selection import Selection, require_same_answers, select

    settings = configuration.load(config, db)
    wanted = Selection(target=target, run=run, doubted=include_doubted, rules=rules, excepted=excepted)
    with read_history(settings) as history:
        rollout = select(history, settings, clock.now(), wanted)
        require_same_answers(history, settings, rollout)
    made, text = rollout.plan, as_text(rollout.plan, rollout.left_out)

    to_file = out != files.STDOUT
    if to_file or not as_json:
        files.write(out, text.encode(), inputs=files.input_files(settings, config))
    twin = made.proven_with.twin
    if as_json:
        steps = [{"rule": step.rule, "class": step.kind, "held": step.kind.is_held} for step in made.steps]
        output.show_document(target=twin, steps=steps, warnings=rollout.warnings, text=UnmaskedScript(text))
        return
    output.warn(rollout.warnings)
    if to_file:
        output.note(f"Wrote {pluralize(len(made.steps), 'step')} of {twin} to {out}.")
        if held := [names.short_name(step.rule) for step in made.steps if step.kind.is_held]:
            output.note(f"Held unless site.toml allows them: {join_items(held, len(held))}")


@click.command()
@click.argument("file", type=FILE)
@click.option("--target", "targets", metavar="NAME", multiple=True, help="Only this target. Repeatable.")
@click.option("--check", is_flag=True, help="Say what each host would get, and why. Changes nothing.")
@click.option("--reboot", is_flag=True, help="Reboot each host under the guard, after its steps.")
@batches_option
@click.option("--jobs", type=click.IntRange(min=1), default=4, metavar="N", help="Hosts of a batch at once.")
@_except_option
@click.option(
    "--keep-going", is_flag=True, help="After a clean rollback, go on with that host's other steps."
)
@inventory_option
@sudo_password_option
@config_options
@json_option
def apply(
    file: str,
    targets: tuple[str, ...],
    check: bool,
    reboot: bool,
    batches: str,
    jobs: int,
    excepted: tuple[str, ...],
    keep_going: bool,
    inventories: tuple[str, ...],
    sudo_password: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> int:
    """Apply a plan to hosts in service, under a guard that takes back any step that is not confirmed.

    Without --target it takes every target of the config or the inventory, except the plan's twin. No further
    host is begun once a step was refused or rolled back. To resume, repeat the command.

    Exits 0 if every step is kept, skipped or held. Exits 1 if one was refused or rolled back, or a rule that
    passed fails at the end. Exits 2 for bad input, or if a host's state is unknown. With --json, each line is
    one step.
    """
    from harness.cli.display import listening
    from harness.loop.fleet import as_one_error
    from harness.rollout.fleet import parse_batches, roll_out
    from harness.rollout.host import apply_plan
    from harness.rollout.plan import read_plan
    from harness.rollout.state import Options
    from harness.signals import install_stop_handlers

    sizes = parse_batches(batches)
    reviewed = _without(read_plan(expand_user(file)), excepted)
    settings = configuration.load(config, db, sudo_password)
    settings, chosen = configuration.choose_targets(settings, targets, inventories, sudo_password)
    if not targets:
        chosen = [each for each in chosen if each.name != reviewed.proven_with.twin] or chosen

    printer = _StepPrinter(as_json=as_json)
    install_stop_handlers()
    # With a reboot to come, a step's own line has to wait for it.
    with listening(as_json=False, several=len(chosen) > 1, print_verdicts=reboot) as listener:
        options = Options(check, reboot, keep_going)
        work = partial(
            apply_plan, settings, plan=reviewed, options=options, listener=listener, report=printer
        )
        result = roll_out(chosen, work, sizes, jobs, stop=not check)
    printer.summarise(len(reviewed.steps))
    if result.untouched:
        output.note(f"The rollout has stopped. Not touched: {join_items(result.untouched)}")
    if error := as_one_error(result.errors, len(chosen)):
        raise error
    return max(result.codes.values())


def _without(plan: "Plan", excepted: tuple[str, ...]) -> "Plan":
    planned = dict.fromkeys((step.rule for step in plan.steps), ())
    rules = {rule for name in excepted for rule in names.select(name, planned, "the plan")}
    return replace(plan, steps=tuple(step for step in plan.steps if step.rule not in rules))


class _StepPrinter:
    """Prints a line for each step. Any thread may call it, and a closed pipe stops no rollout half way."""

    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._lock = threading.Lock()
        self._counts: dict[str, Counter[str]] = {}

    def __call__(self, ended: "StepEnded") -> None:
        with self._lock, output.best_effort():
            self._counts.setdefault(ended.target, Counter())[ended.outcome.replace("_", " ")] += 1
            if self._as_json:
                output.show_json({"schema": SCHEMA, **msgspec.to_builtins(ended)}, indent=None)
                return
            lines = [f" {ended.target} {names.short_name(ended.rule)}"]
            lines[0] += f": {ended.reason}" if ended.reason else ""
            lines += [f"left: {what}" for what in ended.left]
            text = " " + "\n    ".join(map(one_line, lines))
            output.show(text, lead=f"{ended.outcome:<11}", colour=_COLOURS[ended.outcome.exit_code])

    def summarise(self, steps: int) -> None:
        for target, counts in () if self._as_json else self._counts.items():
            counts["not reached"] = max(steps - counts.total(), 0)
            output.show(one_line(f"{target}: {', '.join(f'{n} {what}' for what, n in counts.items() if n)}"))
