from datetime import date, datetime, time
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option, reading
from harness.core import names
from harness.core.annotations import Waiver
from harness.core.evidence import Notice
from harness.core.run import fold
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
    from harness.clock import now

    settings = configuration.load(config, db)
    rule = rule and names.short_name(inert(rule.strip()))
    target, reason = target and inert(target), one_line(reason or "")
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

    with Database(settings.db, settings.history.timeout) as database:
        with database.read() as history:
            waivers, warnings = (
                Waivers(history, waiver.time),
                _unknown_target(history, settings, waiver.target),
            )
            if not waivers.current(None, waiver.rule):
                rule, unknown = _own_name(history, settings, waiver.rule)
                waiver, warnings = replace(waiver, rule=rule), [*unknown, *warnings]
            if waiver.lifted and not waivers.current(waiver.target, waiver.rule):
                raise HarnessError(
                    "waiver_not_found", f"{waiver.rule} has no waiver to lift; see harness waive --list"
                )
        with database.write() as history:
            history.waivers.append(waiver)
    output.warn(warnings)
    shown = waivers.shown(waiver)
    if as_json:
        output.show_document(waiver=shown, warnings=warnings)
    else:
        output.show(f"{waiver.rule} on {waiver.target or 'every target'}. {shown.sentence}")


def _own_name(history: "History", settings: configuration.Config, name: str) -> tuple[str, list[Notice]]:
    """Until a rule has had an attempt, reports know it by this name alone."""
    from harness.report import gather
    from harness.scap.catalogue import read_catalogue

    rules: dict[str, tuple[str, ...]] = {
        rule: history.rules.lookup(rule).keys for rule in history.rules.ids()
    }
    for log in gather.latest_logs(history):
        if before := fold(logged.event for logged in log).before:
            rules = dict.fromkeys(before.results, ()) | rules
    for content in {(target.scan or settings.scan).content for target in settings.targets}:
        if content and content.exists():
            rules |= {rule: found.aliases for rule, found in read_catalogue(content).rules.items()}
    by_name = {names.short_name(rule): aliases for rule, aliases in rules.items()}
    try:
        return names.resolve(name, by_name, "the history or the content"), []
    except HarnessError as error:
        if error.code != "rule_not_found":
            raise
        return name, [Notice("rule_unknown", error.message)]


def _unknown_target(history: "History", settings: configuration.Config, name: str | None) -> list[Notice]:
    from harness.report import gather

    configured = [target.name or configuration.DEFAULT_TARGET for target in settings.targets]
    if name is None or name in configured or name in gather.targets(history):
        return []
    return [Notice("target_unknown", f"neither the config nor the history has a target {name}")]
