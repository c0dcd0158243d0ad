from typing import Any

import click

from harness.cli.export.rollout import hand_over, planned, rollout_options


@click.command()
@click.option(
    "--batches",
    default="1,25%",
    show_default=True,
    metavar="SIZES",
    help="Hosts in each batch, as numbers or shares. The last size repeats.",
)
@rollout_options
def ansible(batches: str, out: str | None, as_json: bool, **selection: Any) -> None:
    """Write the accepted fixes as a playbook that rolls in batches and stops at an unhealthy host."""
    from harness.export.ansible import render, warnings

    rollout = planned(**selection)
    hand_over(rollout, render(rollout, batches), warnings(rollout), out=out, mode=0o666, as_json=as_json)
