"""`harness label`"""

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import as_stored, config_options, json_option, target_option
from harness.clock import now
from harness.core.annotations import Label
from harness.core.attempt import Attempt
from harness.core.names import short_name
from harness.core.text import inert, listed, one_line
from harness.errors import HarnessError
from harness.store.database import Database
from harness.store.history import History


@click.command()
@click.argument("attempt_id", metavar="ATTEMPT")
@click.argument("view", type=click.Choice(["agree", "disagree"]))
@click.option("--note", metavar="TEXT", help="Why.")
@click.option("--rule", metavar="RULE", help="Only this rule, where several share the id.")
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
    """Record whether you agree with a verdict. ATTEMPT is an id from `harness history`, or its start."""
    # The history holds names with their control characters spelt out, so we must ask for them that way.
    attempt_id = inert(attempt_id.strip())
    target = as_stored(target)
    rule = as_stored(rule)

    settings = configuration.load(config, db)
    with Database(settings.db, settings.history.timeout) as database:
        # Reading first means that a mistyped id or --db does not create a history.
        with database.read() as history:
            attempt = _find(history, attempt_id, target, rule)
        assert attempt.attempt
        new_label = Label(
            time=now(),
            target=attempt.target,
            rule=attempt.rule,
            attempt=attempt.attempt.id,
            agrees=view == "agree",
            note=note and inert(note),
        )
        with database.write() as history:
            history.labels.append(new_label)
    if as_json:
        output.show_document(label=new_label)
    else:
        output.show(
            one_line(f"You {view} with {attempt.verdict} ({attempt.mode}) for {_described(attempt)}.")
        )


def _find(history: History, attempt_id: str, target: str | None, rule: str | None) -> Attempt:
    if not attempt_id:  # Every id starts with the empty one.
        raise _not_found(attempt_id, target, rule)
    known_rule = history.rules.lookup(rule) if rule else None
    attempts = history.with_id(attempt_id, target, known_rule)
    if not attempts:
        raise _not_found(attempt_id, target, rule)
    if len(attempts) > 1:
        candidates = listed([_described(attempt) for attempt in attempts], most=3)
        raise HarnessError(
            "attempt_ambiguous",
            f"{attempt_id!r} fits {candidates}; give more of the id, or --rule and --target",
        )
    return attempts[0]


def _not_found(attempt_id: str, target: str | None, rule: str | None) -> HarnessError:
    searched = "attempt"
    if rule:
        searched += f" of {rule}"
    if target:
        searched += f" on {target}"
    return HarnessError(
        "attempt_not_found", f"no {searched} has the id {attempt_id!r}; `harness history` lists them"
    )


def _described(attempt: Attempt) -> str:
    return f"attempt {attempt.number} of {short_name(attempt.rule)} on {attempt.target}"
