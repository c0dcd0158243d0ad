"""`harness export script`."""

from typing import Any

import click

from harness.cli.export.rollout import export_rollout, rollout_options


@click.command()
@rollout_options
def script(**options: Any) -> None:
    """Write the accepted fixes as one bash script, which goes on after each reboot."""
    from harness.export.script import render, warnings

    export_rollout(render, warnings, **options)
