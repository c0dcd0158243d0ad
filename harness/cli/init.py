import os
import shlex
from typing import Any

import click

from harness.cli import output
from harness.cli.options import FILE, json_option
from harness.readers.source import expand


@click.command()
@click.option("--host", metavar="HOST", help="The VM to harden, as you would give it to ssh.")
@click.option("--user", metavar="USER", help="Who logs in. [default: your SSH config's]")
@click.option("--content", type=FILE, metavar="FILE", help="A data stream on this machine.")
@click.option("--profile", metavar="PROFILE", help="The profile's id, or the end of it.")
@click.option("--snapshots", type=click.Choice(["libvirt", "qmp", "command"]), help="The snapshot back end.")
@click.option("--config", type=FILE, metavar="FILE", help="What to write. [default: as other commands read]")
@click.option("--db", type=FILE, metavar="PATH_OR_URL", help="The history for the config to name.")
@json_option
def init(config: str | None, as_json: bool, **given: Any) -> None:
    """Write a short, commented harness.toml. An existing one is never overwritten."""
    from harness.cli import starter

    file = expand(config or os.environ.get("HARNESS_CONFIG") or "harness.toml")
    answers = starter.Answers(**given)
    starter.write(file, answers)
    command = f"harness doctor --config {shlex.quote(str(file))}" if config else "harness doctor"
    if as_json:
        output.show_document(config=str(file.absolute()), to_fill_in=answers.open_points, next=command)
    else:
        output.show(
            f"Wrote {file}. In it, set {', '.join(answers.open_points)}.\nThen check it with: {command}"
        )
