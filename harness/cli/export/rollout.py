"""What `export script` and `export ansible` share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from harness import clock
from harness import config as configuration
from harness.cli import files, output
from harness.cli.options import Command, config_options, json_option, out_option, reading
from harness.core.attempt import Attempt
from harness.core.evidence import Notice
from harness.core.masking import Runnable
from harness.core.text import counted

if TYPE_CHECKING:
    from harness.export.rollout import Rollout


def rollout_options(command: Command) -> Command:
    options = (
        click.option("--target", metavar="NAME", help="Whose fixes, if the history has several targets."),
        click.option("--run", metavar="ID", help="Only this run's: `last`, an id, or the start of one."),
        click.option("--include-doubted", is_flag=True, help="Add the passes that are doubted."),
        out_option,
        config_options,
        json_option,
    )
    # As with stacked decorators, the last one applied comes first in --help.
    for option in reversed(options):
        command = option(command)
    return command


def export_rollout(
    render: Callable[["Rollout"], str],
    format_warnings: Callable[["Rollout"], list[Notice]],
    *,
    target: str | None,
    run: str | None,
    include_doubted: bool,
    out: str,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """The first two arguments make the format, and the rest are `rollout_options`."""
    from harness.export.rollout import plan

    settings = configuration.load(config, db)
    with reading(settings) as history:
        rollout = plan(history, settings, clock.now(), target=target, run=run, doubted=include_doubted)
    text = render(rollout)
    warnings = [*rollout.warnings, *format_warnings(rollout)]

    to_file = out != files.STDOUT
    # The JSON holds the text too, and must be alone on standard output.
    if to_file or not as_json:
        files.write(out, text.encode(), inputs=files.inputs_of(settings, config))
    if as_json:
        fixes = [_as_json(attempt) for attempt in rollout.fixes]
        output.show_document(target=rollout.target, fixes=fixes, warnings=warnings, text=Runnable(text))
        return
    output.warn(warnings)
    if to_file:
        output.note(f"Wrote {counted(len(rollout.fixes), 'fix', 'fixes')} of {rollout.target} to {out}.")


def _as_json(attempt: Attempt) -> dict[str, object]:
    return {
        "rule": attempt.rule,
        "attempt": attempt.attempt,
        "run": attempt.run,
        "rebooted": attempt.fix.rebooted,
    }
