"""`harness withdraw`"""

import click

from harness import config as configuration
from harness.cli import output, picking
from harness.cli.options import config_options, json_option, target_option
from harness.clock import now
from harness.core.attempt import Withdrawal
from harness.core.secrets import mask
from harness.core.text import inert, one_line
from harness.store.database import Database


@click.command()
@click.argument("attempt_id", metavar="[ATTEMPT]", required=False)
@click.option("--rule", metavar="RULE", help="Its accepted fixes, in place of ATTEMPT.")
@click.option("--reason", metavar="TEXT", required=True, help="Why.")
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
    """Take an accepted fix out of reuse and exports. It stays on the host, which `undo` takes it off."""
    if not reason.strip():
        raise click.UsageError("--reason is empty")
    withdrawal = Withdrawal(now(), mask(inert(reason.strip())))
    settings = configuration.load(config, db)
    with Database(settings.db, settings.history.timeout) as database:
        # Reading first means that a mistyped id or --db does not create a history.
        with database.read() as history:
            picking.accepts(history, attempt_id, target, rule)
        with database.write() as history:
            found = picking.accepts(history, attempt_id, target, rule)
            standing = [attempt for attempt in found if attempt.accepted]
            for attempt in standing:
                history.withdraw(attempt, withdrawal)
    if as_json:
        withdrawn = [{"target": each.target, "rule": each.rule, "attempt": each.attempt} for each in standing]
        output.show_document(withdrawn=withdrawn)
    elif standing:
        output.show("\n".join(one_line(f"Withdrew {picking.described(each)}.") for each in standing))
    else:
        output.show(one_line(f"Nothing to do: {picking.described(found[-1])} is withdrawn already."))
