from datetime import date, datetime, time
from typing import TYPE_CHECKING

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option, reading
from harness.core import events, names
from harness.core.annotations import Waiver
from harness.core.evidence import Notice
from harness.core.text import inert, one_line
from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness.store.history import History


@click.command()
@click.option("--rule", metavar="RULE", help="The rule, by any of its names.")
@click.option("--reason", metavar="TEXT", help="Why. Reports and the checklist quote it.")
@click.option("--until", metavar="DATE", help="The last day on which it holds, such as 2030-01-31.")
@click.option("--target", metavar="NAME", help="Only this target. [default: all]")
@click.option("--lift", is_flag=True, help="End the rule's waiver.")
@click.option("--list", "listing", is_flag=True, help="List the waivers, expired ones too.")
@config_options
@json_option
def waive(
    rule: str | None,
    reason: str | None,
    until: str | None,
    target: str | None,
    lift: bool,
    listing: bool,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Have the loop leave a rule alone. Reports still show its real result."""
    from harness.evaluator.evidence import now

    settings = configuration.load(config, db)
    rule, target, reason = rule and inert(rule.strip()), target and inert(target), one_line(reason or "")
    if listing:
        if lift or reason or until:
            raise click.UsageError("--list takes only --rule and --target")
        _list(settings, now(), target, rule, as_json=as_json)
        return
    if not rule:
        raise click.UsageError("give --rule with --reason or --lift, or else --list")
    if target == "":
        raise click.UsageError("--target is empty; leave it out to mean every target")
    if lift and until is not None:
        raise click.UsageError("--lift ends a waiver now, so it takes no --until")
    if not lift and not reason:
        raise HarnessError("reason_missing", "a waiver needs a --reason that an assessor can read")
    last = None if until is None else _end_of_day(until)
    _record(
        settings,
        Waiver(time=now(), target=target, rule=rule, reason=reason, until=last, lifted=lift),
        as_json=as_json,
    )


def _end_of_day(text: str) -> str:
    try:
        day = date.fromisoformat(text)
        end = datetime.combine(day, time.max).astimezone()
    except (ValueError, OverflowError):
        raise HarnessError("until_invalid", f"--until {text!r} is not a date such as 2030-01-31") from None
    if day < date.today():
        raise HarnessError("until_invalid", f"--until {day} is in the past; to end a waiver, use --lift")
    return end.isoformat(timespec="milliseconds")


def _list(
    settings: configuration.Config, now: str, target: str | None, rule: str | None, *, as_json: bool
) -> None:
    from harness.report import waivers

    with reading(settings) as history:
        found = waivers.Waivers(history, now).current(target, rule)
    if as_json:
        output.show_document(waivers=found)
    else:
        output.show(waivers.table(found).as_text() if found else "No waivers.")


def _record(settings: configuration.Config, waiver: Waiver, *, as_json: bool) -> None:
    from harness.report.waivers import Waivers
    from harness.store.database import Database

    where = waiver.target or "every target"
    with Database(settings.db, settings.history.timeout) as database:
        with database.read() as history:
            waivers = Waivers(history, waiver.time)
            if waiver.lifted and not waivers.current(waiver.target, waiver.rule):
                raise HarnessError(
                    "waiver_not_found", f"{waiver.rule} has no waiver to lift; see harness waive --list"
                )
            warnings = [] if waiver.lifted else _unknown_names(history, settings, waiver)
        with database.write() as history:
            history.waivers.append(waiver)
    output.warn(warnings)
    shown = waivers.shown(waiver)
    if as_json:
        output.show_document(waiver=shown, warnings=warnings)
    else:
        output.show(f"{names.short_name(waiver.rule)} on {where}. {shown.sentence}")


def _unknown_names(history: "History", settings: configuration.Config, waiver: Waiver) -> list[Notice]:
    """A waiver may come before the first run, so a name that nothing knows is only a warning."""
    from harness.report import gather

    rules = {rule: history.rules.lookup(rule).keys for rule in history.rules.ids()}
    for log in gather.latest_logs(history):
        for logged in log:
            if isinstance(logged.event, events.Scanned):
                rules = dict.fromkeys(logged.event.results, ()) | rules
    warnings = []
    if not any(names.key_of(waiver.rule) in names.keys_of(*known) for known in rules.items()):
        hint = names.suggestions(waiver.rule, dict.fromkeys(rules, ()))
        warnings.append(Notice("rule_unknown", f"the history knows no rule {waiver.rule}{hint}"))
    configured = [target.name or configuration.DEFAULT_TARGET for target in settings.targets]
    if waiver.target and waiver.target not in configured and waiver.target not in gather.targets(history):
        warnings.append(
            Notice("target_unknown", f"neither the config nor the history has a target {waiver.target}")
        )
    return warnings
