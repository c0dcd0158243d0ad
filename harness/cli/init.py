"""`harness init`"""

import os
import shlex
from pathlib import Path

import click

from harness.cli import output
from harness.cli.logs import verbose_option
from harness.cli.options import FILE, json_option
from harness.readers.source import expand


@click.command()
@click.option("--host", metavar="HOST", help="The VM to harden, as you would give it to ssh.")
@click.option("--root", type=FILE, metavar="DIR", help="An image's root folder to harden, in place of a VM.")
@click.option("--user", metavar="USER", help="Who logs in. [default: your SSH config's]")
@click.option("--content", type=FILE, metavar="FILE", help="A data stream on this machine.")
@click.option("--profile", metavar="PROFILE", help="The profile's id, or the end of it.")
@click.option("--snapshots", type=click.Choice(["libvirt", "qmp", "command"]), help="The snapshot back end.")
@click.option("--config", type=FILE, metavar="FILE", help="What to write. [default: as other commands read]")
@click.option("--db", type=FILE, metavar="PATH_OR_URL", help="The history for the config to name.")
@verbose_option
@json_option
def init(
    host: str | None,
    root: str | None,
    user: str | None,
    content: str | None,
    profile: str | None,
    snapshots: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Write a short, commented harness.toml. An existing one is never overwritten."""
    from harness.cli import starter

    if root and (host or user or snapshots):
        raise click.UsageError("--root takes the place of --host, --user and --snapshots")
    if root and expand(root).resolve() == Path("/"):
        raise click.UsageError("--root is this machine's own /, and fixes are never run there")
    file = expand(config or os.environ.get("HARNESS_CONFIG") or "harness.toml")
    flags = starter.InitFlags(
        host=host, root=root, user=user, content=content, profile=profile, snapshots=snapshots, db=db
    )
    starter.write(file, flags)

    to_fill_in = starter.to_fill_in(flags)
    next_command = "harness doctor"
    if config:  # It finds any other file by itself.
        next_command += f" --config {shlex.quote(str(file))}"
    if as_json:
        output.show_document(config=str(file.absolute()), to_fill_in=to_fill_in, next=next_command)
    else:
        output.show(f"Wrote {file}. In it, set {', '.join(to_fill_in)}.\nThen check it with: {next_command}")
