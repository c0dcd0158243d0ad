"""Shell completion of `--rule` and `--target`. click itself completes commands, flags, choices and files."""

import re
from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem
from click.types import StringParamType
from msgspec.structs import replace

from harness import config as configuration
from harness.cli.options import reading
from harness.config import Config
from harness.core.names import short_name
from harness.errors import HarnessError

_PATIENCE_SECONDS = 2.0
# bash puts a completion on the command line unquoted.
_PLAIN = re.compile(r"\w[\w.@+-]*", re.ASCII)


class _Name(StringParamType):
    def __init__(self, names: Callable[[Config], Iterable[str]]) -> None:
        self._names = names

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        try:
            config = configuration.load(ctx.params.get("config"), ctx.params.get("db"))
            names = set(
                self._names(replace(config, history=replace(config.history, timeout=_PATIENCE_SECONDS)))
            )
        except HarnessError:  # The command itself will say what is wrong.
            return []
        return [
            CompletionItem(name)
            for name in sorted(names)
            if name.startswith(incomplete) and _PLAIN.fullmatch(name)
        ]


def add_names(command: click.Command) -> None:
    """Teach a command, and all below it, to complete names. This imports every one of them."""
    for param in command.params:
        for flag, names in (("--rule", _rules), ("--target", _targets)):
            if flag in param.opts:
                param.type = _Name(names)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if below := command.get_command(context, name):
                add_names(below)


def _rules(config: Config) -> Iterable[str]:
    with reading(config) as history:
        return map(short_name, history.rules.ids())


def _targets(config: Config) -> Iterable[str]:
    from harness.report import gather

    with reading(config) as history:
        return [*gather.targets(history), *(target.name for target in config.targets if target.name)]
