"""What `export script` and `export ansible` share."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import Command, config_options, json_option, reading
from harness.core.evidence import Notice
from harness.core.text import counted
from harness.errors import HarnessError
from harness.readers.source import expand

if TYPE_CHECKING:
    from harness.export.rollout import Rollout


def rollout_options(command: Command) -> Command:
    options = (
        click.option("--target", metavar="NAME", help="Whose fixes, if the history has several targets."),
        click.option("--run", metavar="ID", help="Only the fixes of this run."),
        click.option("--include-doubted", is_flag=True, help="Add hollow and overridden passes."),
        click.option("--out", type=click.Path(dir_okay=False), metavar="FILE", help="[default: stdout]"),
        config_options,
        json_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


def planned(
    *, target: str | None, run: str | None, include_doubted: bool, config: str | None, db: str | None
) -> "Rollout":
    from harness.export.rollout import plan

    settings = configuration.load(config, db)
    with reading(settings) as history:
        return plan(history, settings, target=target, run=run, doubted=include_doubted)


def hand_over(
    rollout: "Rollout", text: str, warnings: Iterable[Notice], *, out: str | None, mode: int, as_json: bool
) -> None:
    warnings = [*rollout.warnings, *warnings]
    file = None if out in (None, "-") else expand(out)
    if file:
        _write(file, text, mode)
    if as_json:
        fixes = [
            {"rule": fix.rule, "attempt": fix.attempt, "run": fix.run, "rebooted": fix.fix.rebooted}
            for fix in rollout.fixes
        ]
        output.show_document(target=rollout.target, fixes=fixes, warnings=warnings, text=text)
        return
    output.warn(warnings)
    if file:
        output.note(f"Wrote {counted(len(rollout.fixes), 'fix', 'fixes')} of {rollout.target} to {file}.")
    else:
        click.echo(text.encode(), nl=False)  # As bytes: no locale may change a fix.


def _write(file: Path, text: str, mode: int) -> None:
    """All or nothing, since half a script still runs."""
    try:
        if file.exists() and not file.is_file():
            file.write_bytes(text.encode())
            return
        with tempfile.TemporaryDirectory(dir=file.resolve().parent) as folder:
            draft = Path(folder, "draft")
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT, mode), "wb") as stream:
                stream.write(text.encode())
            draft.replace(file.resolve())
    except OSError as error:
        raise HarnessError("output_failed", f"cannot write {file}: {error.strerror}") from None
