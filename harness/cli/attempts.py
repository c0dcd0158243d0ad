"""The commands that work on recorded attempts: `withdraw`, `undo`, `label` and `payload`."""

from collections.abc import Sequence
from typing import TypedDict

import click

from harness import config as configuration
from harness import signals
from harness.cli import output
from harness.cli.options import (
    config_options,
    escape_name,
    inventory_option,
    json_option,
    read_history,
    require_attempts,
    sudo_password_option,
    target_option,
)
from harness.clock import now
from harness.config.inventory import with_inventory
from harness.core.annotations import Label
from harness.core.attempt import Attempt, AttemptId, Withdrawal
from harness.core.names import short_name
from harness.core.payload import current_payload
from harness.core.secrets import mask
from harness.core.text import escape_controls, join_items, one_line
from harness.core.verdict import Verdict
from harness.errors import HarnessError
from harness.reports.lookup import targets_of
from harness.store.database import Database
from harness.store.history import History
from harness.tuning.advice import advise_on
from harness.workers.prompts import architect_prompt


def find_by_id(history: History, attempt_id: str, target: str | None, rule: str | None) -> Attempt:
    """Return the one attempt whose id starts with `attempt_id`."""
    # The history holds names with their control characters escaped.
    attempt_id, target, rule = escape_controls(attempt_id.strip()), escape_name(target), escape_name(rule)
    attempts: Sequence[Attempt] = ()
    if attempt_id:  # The empty string would match every id.
        attempts = history.with_id(attempt_id, target, history.rules.lookup(rule) if rule else None)
    if not attempts:
        raise _not_found(f"no attempt{_scope(target, rule)} has the id {attempt_id!r}")
    if len(attempts) > 1:
        candidates = join_items([describe(attempt) for attempt in attempts], most=3)
        raise HarnessError(
            "attempt_ambiguous",
            f"{attempt_id!r} matches {candidates}; give more of the id, or --rule and --target",
        )
    return attempts[0]


def find_accepted(
    history: History, attempt_id: str | None, target: str | None, rule: str | None
) -> list[Attempt]:
    """Return the ACCEPT with this id, or the rule's on one target, oldest first. Some may be withdrawn."""
    if attempt_id is not None:
        attempt = find_by_id(history, attempt_id, target, rule)
        if attempt.verdict is not Verdict.ACCEPT:
            raise HarnessError("not_accepted", f"{describe(attempt)} was reverted, so it is not on the host")
        return [attempt]
    target, rule = escape_name(target), escape_name(rule)
    if not rule:
        raise click.UsageError("give ATTEMPT or --rule")
    attempts = history.attempts(target, history.rules.lookup(rule))
    accepted = [attempt for attempt in attempts if attempt.verdict is Verdict.ACCEPT]
    if not accepted:
        raise _not_found(f"no attempt{_scope(target, rule)} was accepted")
    if len(targets := targets_of(accepted)) > 1:
        raise HarnessError("attempt_ambiguous", f"{rule} was fixed on {join_items(targets)}; give --target")
    return accepted


def still_on_host(history: History, accepted: Sequence[Attempt]) -> list[Attempt]:
    """Return the ACCEPTs that may still be on the host, latest first. If none is, return the latest."""
    withdrawals = history.runs.withdrawals(accepted[0].target)
    removed_by_run = {id_ for id_, withdrawn in withdrawals.items() if not withdrawn.left_on_host}
    on_host = []
    for attempt in reversed(accepted):
        assert attempt.attempt
        is_removed = attempt.withdrawn and (attempt.withdrawn.undone or attempt.attempt.id in removed_by_run)
        if not is_removed:
            on_host.append(attempt)
    return on_host or [accepted[-1]]


def describe(attempt: Attempt) -> str:
    return f"attempt {attempt.number} of {short_name(attempt.rule)} on {attempt.target}"


def _scope(target: str | None, rule: str | None) -> str:
    words = ""
    if rule:
        words += f" of {rule}"
    if target:
        words += f" on {target}"
    return words


def _not_found(message: str) -> HarnessError:
    return HarnessError("attempt_not_found", f"{message}; `harness history` lists the attempts")


class WithdrawnFix(TypedDict):
    target: str
    rule: str
    attempt: AttemptId | None


@click.command()
@click.argument("attempt_id", metavar="[ATTEMPT]", required=False)
@click.option("--rule", metavar="RULE", help="Withdraw all accepted fixes of this rule, instead of ATTEMPT.")
@click.option("--reason", metavar="TEXT", required=True, help="Why. Reports show it.")
@target_option
@config_options
@json_option
def withdraw(
    attempt_id: str | None,
    rule: str | None,
    reason: str,
    target: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Stop an accepted fix from being reused or exported.

    ATTEMPT is an id from `harness history`, or the start of one. The fix stays on the host; use `harness
    undo` to take it off. Later runs do not apply its script to that target without --retry-harmful.
    """
    if not reason.strip():
        raise click.UsageError("--reason is empty")
    withdrawal = Withdrawal(now(), mask(escape_controls(reason.strip())))
    settings = configuration.load(config, db)
    with Database(settings.db, settings.history.timeout) as database:
        # Read first, so that a mistyped id or --db does not create a history.
        with database.read() as history:
            find_accepted(history, attempt_id, target, rule)
        with database.write() as history:
            found = find_accepted(history, attempt_id, target, rule)
            withdrawn = [attempt for attempt in found if attempt.accepted]
            for attempt in withdrawn:
                history.withdraw(attempt, withdrawal)
    if as_json:
        fixes = [WithdrawnFix(target=each.target, rule=each.rule, attempt=each.attempt) for each in withdrawn]
        output.show_document(withdrawn=fixes)
    elif withdrawn:
        for attempt in withdrawn:
            output.show(one_line(f"Withdrew {describe(attempt)}."))
    else:
        output.show(one_line(f"Nothing to do: {describe(found[-1])} is withdrawn already."))


@click.command()
@click.argument("attempt_id", metavar="ATTEMPT")
@click.argument("view", type=click.Choice(["agree", "disagree"]))
@click.option("--note", metavar="TEXT", help="Why you agree or disagree.")
@click.option("--rule", metavar="RULE", help="The attempt's rule, if several attempts share the id.")
@target_option
@config_options
@json_option
def label(
    attempt_id: str,
    view: str,
    note: str | None,
    rule: str | None,
    target: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Record whether you agree with a verdict.

    ATTEMPT is an id from `harness history`, or the start of one. A label changes no verdict. `harness report
    loop` counts the latest label of each attempt.
    """
    settings = configuration.load(config, db)
    with Database(settings.db, settings.history.timeout) as database:
        # Read first, so that a mistyped id or --db does not create a history.
        with database.read() as history:
            attempt = find_by_id(history, attempt_id, target, rule)
        assert attempt.attempt
        new_label = Label(
            time=now(),
            target=attempt.target,
            rule=attempt.rule,
            attempt=attempt.attempt.id,
            agrees=view == "agree",
            note=note and escape_controls(note),
        )
        with database.write() as history:
            history.labels.append(new_label)
    if as_json:
        output.show_document(label=new_label)
    else:
        verdict = f"{attempt.verdict} ({attempt.mode})"
        output.show(one_line(f"You {view} with {verdict} for {describe(attempt)}."))


@click.command()
@click.option("--rule", required=True, metavar="RULE", help="The rule, by any of its names.")
@click.option("--target", metavar="NAME", help="The target. [default: the config's, else `default`]")
@config_options
@json_option
def payload(rule: str, target: str | None, config: str | None, db: str | None, as_json: bool) -> None:
    """Show what the architect would be sent about a rule now.

    It prints the prompt for a model or, with --json, the payload for a command or a webhook. It sends
    nothing.
    """
    settings = configuration.load(config, db)
    with read_history(settings) as history:
        attempts = require_attempts(history, settings, target, rule)
        current = current_payload(attempts, settings.decision_policy, advise_on)
    if as_json:
        output.show_json(current)
    else:
        output.show(architect_prompt(current))


@click.command()
@click.argument("attempt_id", metavar="[ATTEMPT]", required=False)
@click.option("--rule", metavar="RULE", help="All its accepted fixes, in place of ATTEMPT.")
@click.option("--reason", metavar="TEXT", help="Why.")
@target_option
@inventory_option
@sudo_password_option
@config_options
@json_option
def undo(
    attempt_id: str | None,
    rule: str | None,
    reason: str | None,
    target: str | None,
    inventories: tuple[str, ...],
    sudo_password: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Take an accepted fix off its host, under the guard and the health checks, and withdraw it.

    ATTEMPT is an id from `harness history`. With --rule, the fixes come off latest first, and all or none.
    Other rules that fail without the fix are named, and then fail the gate.

    It changes nothing if a line, mode or owner that the fix set has changed again, or its file is gone or
    replaced; if it would need a key, a password hash or a file of which no copy was kept; if the fix changed
    an ACL or an extended attribute in a root folder; or if a package is now needed by another, or its old
    version cannot be had.
    """
    from harness.loop.undo import undo_fixes

    signals.install_stop_handlers()
    reason = mask(escape_controls((reason or "").strip()))
    settings = configuration.load(config, db, sudo_password)
    with Database(settings.db, settings.history.timeout) as database:
        with database.read() as history:
            attempts = still_on_host(history, find_accepted(history, attempt_id, target, rule))
        if inventories:
            settings = with_inventory(settings, inventories, [attempts[0].target], sudo_password)
        plan = undo_fixes(settings, database, attempts, reason)
    attempt = attempts[0]
    if as_json:
        output.show_document(
            target=attempt.target,
            rule=attempt.rule,
            attempt=attempt.attempt,
            attempts=[each.attempt for each in attempts],
            undone=plan.undone,
            left=plan.left,
            broke=plan.broke,
        )
        return
    fixes = join_items([describe(each) for each in attempts], last="and")
    lines = [f"Undid {fixes}."]
    if not plan.commands:
        lines = [f"Nothing of {fixes} is on the host. It is withdrawn."]
    lines += [*plan.undone, *(f"left: {what}" for what in plan.left)]
    lines += [f"now fails too: {short_name(rule)}" for rule in plan.broke]
    output.show("\n  ".join(map(one_line, lines)))
