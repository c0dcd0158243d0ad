"""A command group that imports only the command that runs: `evaluate` must start fast."""

import importlib
import keyword
from collections.abc import Mapping, Sequence
from typing import Any

import click

# Room for any command's first sentence. It is wrapped, where click would cut it off.
_SUMMARY_LIMIT = 200


class LazyGroup(click.Group):
    """A group whose commands are listed in `sections`, under the headings of `--help`.

    A command that is not registered with the group is the function of its name, in the module of `package`
    that `modules` gives for it, or else in the module of its own name. A Python keyword gets an underscore,
    as in `import_`.
    """

    def __init__(
        self,
        *arguments: Any,
        package: str,
        sections: Mapping[str, Sequence[str]],
        modules: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(*arguments, **options)
        self._package = package
        self._sections = sections
        self._modules = modules or {}

    def list_commands(self, ctx: click.Context) -> list[str]:
        names: list[str] = []
        for section in self._sections.values():
            names += section
        return names

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return self._load(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(map(len, self.list_commands(ctx)))
        for heading, names in self._sections.items():
            rows = []
            for name in names:
                rows.append((name.ljust(name_width), self._load(name).get_short_help_str(_SUMMARY_LIMIT)))
            with formatter.section(heading):
                formatter.write_dl(rows)

    def _load(self, name: str) -> click.Command:
        if name in self.commands:
            return self.commands[name]
        function = name
        if keyword.iskeyword(name):
            function += "_"
        module = importlib.import_module(f"{self._package}.{self._modules.get(name, function)}")
        command: click.Command = getattr(module, function)
        return command
