"""Shell completion of `--rule` and `--target`. click itself completes commands, flags, choices and files."""

import logging
import re
from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem
from click.types import StringParamType
from msgspec.structs import replace

from harness import config as configuration
from harness.cli.options import read_history
from harness.config import Config
from harness.core.names import short_name
from harness.errors import HarnessError

logger = logging.getLogger(__name__)

# Somebody has pressed Tab and is waiting, so a busy history gets less time than a command would give it.
_HISTORY_TIMEOUT = 2.0
# bash puts a completion on the command line unquoted, so we offer no name that a shell would interpret.
_SAFE_NAME = re.compile(r"\w[\w.@+-]*", re.ASCII)


class _NameType(StringParamType):
    """A string parameter that completes to the names that a function returns."""

    def __init__(self, find_names: Callable[[Config], Iterable[str]]) -> None:
        self._find_names = find_names

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        try:
            names = set(self._find_names(_load_config(ctx)))
        except HarnessError as error:  # The command itself will say what is wrong.
            logger.debug("no names to complete: %s", error.code)
            return []
        offered = []
        for name in sorted(names):
            if name.startswith(incomplete) and _SAFE_NAME.fullmatch(name):
                offered.append(CompletionItem(name))
        return offered


def install(command: click.Command) -> None:
    """Add completion of names to a command and its subcommands. This imports every one of them."""
    for param in command.params:
        if "--rule" in param.opts:
            param.type = _NameType(_rule_names)
        elif "--target" in param.opts:
            param.type = _NameType(_target_names)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if subcommand := command.get_command(context, name):
                install(subcommand)


def _load_config(context: click.Context) -> Config:
    """Load the config that the flags before the cursor select."""
    config = configuration.load(context.params.get("config"), context.params.get("db"))
    return replace(config, history=replace(config.history, timeout=_HISTORY_TIMEOUT))


def _rule_names(config: Config) -> list[str]:
    with read_history(config) as history:
        return [short_name(rule) for rule in history.rules.ids()]


def _target_names(config: Config) -> list[str]:
    from harness.reports import lookup

    configured = [target.name for target in config.targets if target.name]
    with read_history(config) as history:
        return [*lookup.known_targets(history), *configured]
