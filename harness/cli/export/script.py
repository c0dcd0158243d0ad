from typing import Any

import click

from harness.cli.export.rollout import hand_over, planned, rollout_options


@click.command()
@rollout_options
def script(out: str | None, as_json: bool, **selection: Any) -> None:
    """Write the accepted fixes as one bash script, which goes on after each reboot."""
    from harness.export.script import render, warnings

    rollout = planned(**selection)
    hand_over(rollout, render(rollout), warnings(rollout), out=out, mode=0o777, as_json=as_json)
