"""What `export script` and `export ansible` share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import FILE, Command, config_options, json_option, reading
from harness.core.evidence import Notice
from harness.core.text import counted

if TYPE_CHECKING:
    from harness.export.rollout import Rollout


def rollout_options(command: Command) -> Command:
    options = (
        click.option("--target", metavar="NAME", help="Whose fixes, if the history has several targets."),
        click.option("--run", metavar="ID", help="Only this run's: `last`, an id, or the start of one."),
        click.option("--include-doubted", is_flag=True, help="Add hollow and overridden passes."),
        click.option(
            "--out", type=FILE, metavar="FILE", default="-", help="Where to write it. [default: stdout]"
        ),
        config_options,
        json_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


def export_rollout(
    render: Callable[["Rollout"], str],
    own_warnings: Callable[["Rollout"], list[Notice]],
    *,
    target: str | None,
    run: str | None,
    include_doubted: bool,
    out: str,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    from harness.clock import now
    from harness.export.rollout import plan
    from harness.report import files

    settings = configuration.load(config, db)
    with reading(settings) as history:
        rollout = plan(history, settings, now(), target=target, run=run, doubted=include_doubted)
    text, warnings = render(rollout), [*rollout.warnings, *own_warnings(rollout)]
    if out != "-" or not as_json:
        files.write(out, text.encode(), sources=files.sources_of(settings, config))
    if as_json:
        fixes = [
            {"rule": fix.rule, "attempt": fix.attempt, "run": fix.run, "rebooted": fix.fix.rebooted}
            for fix in rollout.fixes
        ]
        output.show_document(target=rollout.target, fixes=fixes, warnings=warnings, text=text)
        return
    output.warn(warnings)
    if out != "-":
        output.note(f"Wrote {counted(len(rollout.fixes), 'fix', 'fixes')} of {rollout.target} to {out}.")
