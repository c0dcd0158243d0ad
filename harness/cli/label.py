import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option, target_option
from harness.clock import now
from harness.core.annotations import Label
from harness.core.attempt import Attempt
from harness.core.names import short_name
from harness.core.text import inert, listed, one_line
from harness.errors import HarnessError
from harness.store.database import Database
from harness.store.history import History


@click.command()
@click.argument("attempt")
@click.argument("view", type=click.Choice(["agree", "disagree"]))
@click.option("--note", metavar="TEXT", help="Why.")
@click.option("--rule", metavar="RULE", help="Only this rule, where several share the id.")
@target_option
@config_options
@json_option
def label(
    attempt: str,
    view: str,
    note: str | None,
    rule: str | None,
    target: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Record whether you agree with a verdict. ATTEMPT is an id from `harness history`, or its start."""
    settings = configuration.load(config, db)
    with Database(settings.db, settings.history.timeout) as database:
        with database.read() as history:
            found = _find(history, inert(attempt.strip()), target and inert(target), rule and inert(rule))
        assert found.attempt
        given = Label(
            time=now(),
            target=found.target,
            rule=found.rule,
            attempt=found.attempt.id,
            agrees=view == "agree",
            note=note and inert(note),
        )
        with database.write() as history:
            history.labels.append(given)
    if as_json:
        output.show_document(label=given)
    else:
        output.show(one_line(f"You {view} with {found.verdict} ({found.mode}) for {_described(found)}."))


def _find(history: History, id_: str, target: str | None, rule: str | None) -> Attempt:
    found = history.with_id(id_, target, history.rules.lookup(rule) if rule else None) if id_ else []
    if not found:
        among = (f" of {rule}" if rule else "") + (f" on {target}" if target else "")
        raise HarnessError(
            "attempt_not_found", f"no attempt{among} has the id {id_!r}; `harness history` lists them"
        )
    if len(found) > 1:
        raise HarnessError(
            "attempt_ambiguous",
            f"{id_!r} fits {listed(list(map(_described, found)), most=3)}; "
            "give more of the id, or --rule and --target",
        )
    return found[0]


def _described(attempt: Attempt) -> str:
    return f"attempt {attempt.number} of {short_name(attempt.rule)} on {attempt.target}"
