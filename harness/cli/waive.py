"""`harness waive`."""

import getpass
import os
from datetime import date

import click
from msgspec.structs import replace

from harness import clock
from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, escape_name, json_option, read_history
from harness.config import DEFAULT_TARGET, Config
from harness.core import names
from harness.core.annotations import Waiver
from harness.core.evidence import Notice
from harness.core.text import escape_controls, one_line
from harness.errors import HarnessError, RuleNotFound
from harness.reports import lookup
from harness.reports.waivers import Waivers, as_text, sentence
from harness.store.database import Database
from harness.store.history import History


@click.command()
@click.option("--rule", metavar="RULE", help="The rule, by any of its names, or a pattern.")
@click.option("--reason", metavar="TEXT", help="Why. Reports and the checklist quote it.")
@click.option("--until", metavar="DATE", help="The last day on which it holds, such as 2030-01-31.")
@click.option("--target", metavar="NAME", help="Only this target. [default: all]")
@click.option("--by", "given_by", metavar="NAME", help="Who gives it. [default: your login name]")
@click.option("--approved-by", metavar="NAME", help="Who approved it.")
@click.option("--lift", is_flag=True, help="End the rule's waiver.")
@click.option("--list", "listing", is_flag=True, help="List the waivers, expired ones too.")
@config_options
@json_option
def waive(
    rule: str | None,
    reason: str | None,
    until: str | None,
    target: str | None,
    given_by: str | None,
    approved_by: str | None,
    lift: bool,
    listing: bool,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Have the loop leave a rule alone. Reports still show its real result.

    A pattern waives each rule that it fits today. --until is in your time zone. `--lift --target` makes an
    exception to a waiver that covers every target. A [[waiver]] of site.toml is listed too, and ends only
    when you take it out of that file.
    """
    settings = configuration.load(config, db)
    rule = names.short_name(escape_controls((rule or "").strip()))
    reason = one_line(reason or "")
    target = escape_name(target)
    if not listing:
        waiver = replace(
            _waiver_from(rule, reason, until, target, lift=lift),
            given_by=_person(given_by, "--by") or _login_name(),
            approved_by=_person(approved_by, "--approved-by"),
        )
        _record(settings, waiver, as_json=as_json)
    elif lift or reason or until or given_by or approved_by:
        raise click.UsageError("--list takes only --rule and --target")
    else:
        _list(settings, target, rule, as_json=as_json)


def _waiver_from(rule: str, reason: str, until: str | None, target: str | None, *, lift: bool) -> Waiver:
    if not rule:
        raise click.UsageError("give --rule with --reason or --lift, or else --list")
    if target == "":  # Most likely a shell variable that is not set, which must not waive it everywhere.
        raise click.UsageError("--target is empty; leave it out to mean every target")
    if lift and until is not None:
        raise click.UsageError("--lift ends a waiver now, so it takes no --until")
    if not lift and not reason:
        raise HarnessError("reason_missing", "a waiver needs a --reason that an assessor can read")
    if until is not None:
        until = _end_of_day(until)
    return Waiver(time=clock.now(), target=target, rule=rule, reason=reason, until=until, lifted=lift)


def _person(name: str | None, flag: str) -> str | None:
    if name is None:
        return None
    if not name.strip():  # Most likely a shell variable that is not set.
        raise click.UsageError(f"{flag} is empty; give a name, or leave it out")
    return one_line(name)


def _login_name() -> str | None:
    try:
        return one_line(os.environ.get("SUDO_USER") or getpass.getuser())
    except (KeyError, OSError):  # A container may run as a user id that has no name.
        return None


def _end_of_day(text: str) -> str:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        raise HarnessError("until_invalid", f"--until {text!r} is not a date such as 2030-01-31") from None
    if day < date.today():
        raise HarnessError("until_invalid", f"--until {day} is in the past; to end a waiver, use --lift")
    return clock.end_of_day(day)


def _list(settings: Config, target: str | None, rule: str, *, as_json: bool) -> None:
    with read_history(settings) as history:
        current = Waivers(history, settings, clock.now()).search(target, rule)
    if as_json:
        output.show_document(waivers=current)
    else:
        output.show(as_text(current))


def _record(settings: Config, waiver: Waiver, *, as_json: bool) -> None:
    warnings = []
    with Database(settings.db, settings.history.timeout) as database:
        # Reading the content can take seconds, for which a run must not be kept from writing.
        with database.read() as history:
            waivers = Waivers(history, settings, waiver.time)
            try:
                rules = waivers.resolve_rules(waiver.rule)
            except RuleNotFound as error:
                if names.is_pattern(waiver.rule):
                    raise
                rules = [waiver.rule]  # A waiver may come before the first scan.
                warnings.append(Notice("rule_unknown", error.message))
            if waiver.target is not None and not _is_known_target(history, settings, waiver.target):
                message = f"neither the config nor the history has a target {waiver.target}"
                warnings.append(Notice("target_unknown", message))
            if waiver.lifted:
                rules, still_waived = _rules_to_lift(waivers, rules, waiver)
                warnings += still_waived
        given = [replace(waiver, rule=rule) for rule in rules]
        with database.write() as history:
            for each in given:
                history.waivers.append(each)

    output.warn(warnings)
    recorded = [waivers.with_status(each) for each in given]
    if as_json:
        output.show_document(waiver=recorded[0], waivers=recorded, warnings=warnings)
        return
    for listed in recorded:
        output.show(f"{listed.rule} on {listed.target or 'every target'}. {sentence(listed)}")


def _rules_to_lift(waivers: Waivers, rules: list[str], lifting: Waiver) -> tuple[list[str], list[Notice]]:
    """Return the rules that have a stored waiver, and a warning for each that a site file waives."""
    stored = [rule for rule in rules if waivers.stored(lifting.target, rule)]
    in_site = []
    for rule in rules:
        for waiver in waivers.in_site(lifting.target, rule):
            if waiver.in_force or not stored:
                message = f"{rule} has a [[waiver]] in {waiver.source}; to end that one, edit the file"
                in_site.append(Notice("waiver_in_site", message))
    if stored:
        return stored, list(dict.fromkeys(in_site))
    if in_site:
        raise HarnessError("waiver_in_site", in_site[0].message)
    raise HarnessError("waiver_not_found", f"{lifting.rule} has no waiver to lift; see harness waive --list")


def _is_known_target(history: History, settings: Config, name: str) -> bool:
    configured = [target.name or DEFAULT_TARGET for target in settings.targets]
    return name in configured or name in lookup.known_targets(history)
