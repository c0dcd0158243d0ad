"""The options that commands share, and the history look-ups behind `--target` and `--rule`."""

import getpass
import warnings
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
from harness.core.text import escape_controls, join_items
from harness.errors import RuleNotFound

# Every command imports this module, and SQLAlchemy is slow to load, so the store is imported on use.
if TYPE_CHECKING:
    from harness.store.history import History

Command = TypeVar("Command", bound=Callable[..., object])

# click must not check that a file is readable: a failed health check outranks a missing file.
FILE = click.Path(readable=False, allow_dash=True)

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON, also for errors. See `harness schema`."
)
target_option = click.option("--target", metavar="NAME", help="Only this target.")
out_option = click.option(
    "--out", type=FILE, metavar="FILE", default="-", help="The file to write. [default: stdout]"
)
_config_option = click.option(
    "--config",
    type=FILE,
    metavar="FILE",
    help="The config file. [default: $HARNESS_CONFIG, else ./harness.toml if it exists]",
)
_db_option = click.option(
    "--db",
    type=FILE,
    metavar="PATH_OR_URL",
    help="The history: an SQLite file or a postgresql:// URL. "
    "[default: $HARNESS_DB, else history.db in the config, else .harness/history.db]",
)


def _ask_sudo_password(context: click.Context, _parameter: click.Parameter, is_given: bool) -> str | None:
    if not is_given or context.resilient_parsing:
        return None
    try:
        # With no terminal, getpass would read standard input, which may hold a scan or be echoed.
        with warnings.catch_warnings(action="error", category=getpass.GetPassWarning):
            return getpass.getpass("sudo password: ")
    except (getpass.GetPassWarning, EOFError, UnicodeError):
        raise click.UsageError(
            "-K could not read a password from a terminal; set `sudo_password_env` in [target] instead"
        ) from None


sudo_password_option = click.option(
    "-K",
    "--ask-sudo-password",
    "sudo_password",
    is_flag=True,
    callback=_ask_sudo_password,
    help="Ask once for sudo's password, in place of sudo_password_env.",
)
"""Gives the command `sudo_password`, a text or None, for `config.load` and `config.choose_targets`."""
inventory_option = click.option(
    "-i",
    "--inventory",
    "inventories",
    metavar="INVENTORY",
    multiple=True,
    help="Take the targets from this Ansible inventory. --target then names its hosts or groups. Repeatable.",
)
"""Gives the command `inventories`, for `config.choose_targets`."""


def config_options(command: Command) -> Command:
    """Add `--config`, `--db` and `--verbose`, which every command takes."""
    return _config_option(_db_option(verbose_option(command)))


def escape_name(name: str | None) -> str | None:
    """Escape the control characters in a name from the command line, as the history does."""
    if name is None:
        return None
    return escape_controls(name)


@contextmanager
def read_history(config: Config, *, mention_empty: bool = False) -> Iterator["History"]:
    """Open the history for reading.

    `mention_empty` is for a report in which a mistyped --db would look like good news.
    """
    from harness.store.database import Database

    with Database(config.db, config.history.timeout) as database, database.read() as history:
        if mention_empty and history.is_empty():
            output.note(f"There is no attempt in {database.name}.")
        yield history


def warn_if_unknown_target(history: "History", target: str | None) -> None:
    """Warn if the history lacks the target. A mistyped one would make an empty report look like good news."""
    from harness.reports import lookup

    if not target:
        return
    target = escape_controls(target)
    known = lookup.known_targets(history)
    if known and target not in known:
        output.warn([Notice("target_unknown", lookup.unknown_target_message(target, known))])


def require_attempts(history: "History", config: Config, target: str | None, rule: str) -> list[Attempt]:
    """Return the attempts that `--target` and `--rule` select. Raise RuleNotFound if there are none."""
    target = escape_controls(target or config.target_named(None).name or DEFAULT_TARGET)
    if attempts := history.attempts(target, history.rules.lookup(escape_controls(rule))):
        return attempts
    if elsewhere := targets_that_tried(history, rule):
        hint = f"; it was tried elsewhere, so give --target: {join_items(elsewhere)}"
    else:
        hint = suggest_rules(history, rule)
    raise RuleNotFound(f"no attempts of {rule} on target {target}{hint}")


def targets_that_tried(history: "History", rule: str) -> list[str]:
    from harness.reports.lookup import targets_of

    return targets_of(history.attempts(None, history.rules.lookup(escape_controls(rule))))


def suggest_rules(history: "History", rule: str) -> str:
    """Return a hint with the rule names closest to `rule`, to append to a message. It may be empty."""
    without_aliases = dict.fromkeys(history.rules.ids(), ())
    return names.suggestions(rule, without_aliases)
