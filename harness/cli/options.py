"""The options that commands share, and what they pick out of the history."""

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

# Every command imports this module, and SQLAlchemy is slow to load, so the store is imported on use.
if TYPE_CHECKING:
    from harness.store.history import History

Command = TypeVar("Command", bound=Callable[..., object])

# Whether a file can be read is for the reader to say: a health failure outranks a missing one.
FILE = click.Path(readable=False, allow_dash=True)

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
target_option = click.option("--target", metavar="NAME", help="Only this target.")
out_option = click.option(
    "--out", type=FILE, metavar="FILE", default="-", help="Where to write it. [default: stdout]"
)
_config_option = click.option(
    "--config", type=FILE, metavar="FILE", help="The config. [default: $HARNESS_CONFIG, ./harness.toml]"
)
_db_option = click.option(
    "--db",
    type=FILE,
    metavar="PATH_OR_URL",
    help="The history. [default: $HARNESS_DB, the config's, .harness/history.db]",
)


def config_options(command: Command) -> Command:
    """`--config`, `--db` and `--verbose`, which every command takes."""
    return _config_option(_db_option(verbose_option(command)))


def as_stored(name: str | None) -> str | None:
    """A name from the command line as the history spells it."""
    if name is None:
        return None
    return inert(name)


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
    from harness.queries import targets

    if not target:
        return
    target = inert(target)
    known = targets.known(history)
    if known and target not in known:
        output.warn([Notice("target_unknown", targets.unknown_message(target, known))])


def attempts_of(history: "History", config: Config, target: str | None, rule: str) -> list[Attempt]:
    """The attempts that `--target` and `--rule` pick out, of which there must be some."""
    target = inert(target or config.target_named(None).name or DEFAULT_TARGET)
    if attempts := history.attempts(target, history.rules.lookup(inert(rule))):
        return attempts
    if elsewhere := targets_that_tried(history, rule):
        hint = f"; name one that has some with --target: {listed(elsewhere)}"
    else:
        hint = closest_rules(history, rule)
    raise RuleNotFound(f"no attempts of {rule} on target {target}{hint}")


def targets_that_tried(history: "History", rule: str) -> list[str]:
    from harness.queries.attempts import targets_of

    return targets_of(history.attempts(None, history.rules.lookup(inert(rule))))


def closest_rules(history: "History", rule: str) -> str:
    """The end of a message about a rule that has no attempts: the names that may have been meant."""
    without_aliases = dict.fromkeys(history.rules.ids(), ())
    return names.suggestions(rule, without_aliases)
