"""The options that commands share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

import click

from harness.cli import output
from harness.cli.logs import verbose_option
from harness.config import DEFAULT_TARGET, Config
from harness.core import names
from harness.core.attempt import Attempt
from harness.core.evidence import Notice
from harness.core.text import inert, listed
from harness.errors import RuleNotFound

if TYPE_CHECKING:
    from harness.store.history import History

Command = TypeVar("Command", bound=Callable[..., object])

# Whether a file can be read is for the reader to say: a health failure outranks a missing one.
FILE = click.Path(readable=False, allow_dash=True)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
target_option = click.option("--target", metavar="NAME", help="Only this target.")


def config_options(command: Command) -> Command:
    """`--config`, `--db` and `--verbose`, which every command takes."""
    command = verbose_option(command)
    command = click.option(
        "--db",
        type=FILE,
        metavar="PATH_OR_URL",
        help="The history. [default: $HARNESS_DB, the config's, .harness/history.db]",
    )(command)
    return click.option(
        "--config", type=FILE, metavar="FILE", help="The config. [default: $HARNESS_CONFIG, ./harness.toml]"
    )(command)


@contextmanager
def reading(config: Config, *, mention_empty: bool = False) -> Iterator["History"]:
    """`mention_empty` is for a report that would take a mistyped --db for good news."""
    from harness.store.database import Database

    with Database(config.db, config.history.timeout) as database, database.read() as history:
        if mention_empty and history.is_empty():
            output.note(f"There is no attempt in {database.name}.")
        yield history


def warn_if_unknown(history: "History", target: str | None) -> None:
    """For a report that came out empty, which a mistyped --target would pass off as good news."""
    from harness.report import gather

    if target and (known := gather.targets(history)) and inert(target) not in known:
        output.warn([Notice("target_unknown", gather.no_such_target(inert(target), known))])


def attempts_of(history: "History", config: Config, target: str | None, rule: str) -> list[Attempt]:
    """The attempts that `--target` and `--rule` pick out, of which there must be some."""
    target, known = (
        inert(target or config.target_named(None).name or DEFAULT_TARGET),
        history.rules.lookup(inert(rule)),
    )
    if trail := history.attempts(target, known):
        return trail
    if elsewhere := sorted({attempt.target for attempt in history.attempts(None, known)}):
        hint = f"; name one that has some with --target: {listed(elsewhere)}"
    else:
        hint = names.suggestions(rule, dict.fromkeys(history.rules.ids(), ()))
    raise RuleNotFound(f"no attempts of {rule} on target {target}{hint}")
