"""`harness export ansible`."""

from functools import partial
from typing import Any

import click

from harness.cli.export.rollout import export_rollout, rollout_options


@click.command()
@click.option(
    "--batches",
    default="1,25%",
    show_default=True,
    metavar="SIZES",
    help="Hosts in each batch, as numbers or shares. The last size repeats.",
)
@rollout_options
def ansible(batches: str, **options: Any) -> None:
    """Write the accepted fixes as a playbook that rolls in batches and stops at an unhealthy host."""
    from harness.export.ansible import render, warnings

    export_rollout(partial(render, batches=batches), warnings, **options)
