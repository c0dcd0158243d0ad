"""`harness lab up` and `harness lab down`"""

import shlex
from pathlib import Path

import click

from harness.cli import output
from harness.cli.options import FILE, config_options, json_option
from harness.readers.source import expand

dir_option = click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=".lab",
    show_default=True,
    metavar="DIR",
    help="The lab's folder.",
)


@click.group()
def lab() -> None:
    """Start or remove a disposable VM to try a run on."""


# Every command takes --config and --db, so that a script can always pass them. These two use neither.
@lab.command()
@dir_option
@click.option(
    "--release",
    type=click.Choice(["bookworm", "trixie"]),
    help="The guest: Debian 12 or Debian 13. [default: bookworm]",
)
@click.option("--content", type=FILE, metavar="FILE", help="A data stream written for the guest.")
@click.option("--profile", metavar="PROFILE", help="The profile to harden to. [default: cis_level1_server]")
@config_options
@json_option
def up(
    directory: Path,
    release: str | None,
    content: str | None,
    profile: str | None,
    as_json: bool,
    **_unused: str | None,
) -> None:
    """Build and boot the VM, and write a harness.toml and an ssh_config for it."""
    from harness.lab import folder

    if content:
        content = str(expand(content).resolve())
    flags = {"release": release, "content": content, "profile": profile}
    choices = {name: value for name, value in flags.items() if value}
    booted = folder.up(expand(directory), output.note, **choices)
    config = str(booted.config)
    ssh_config = str(booted.ssh_config)
    if as_json:
        output.show_document(dir=str(booted.folder), config=config, ssh_config=ssh_config, host="lab")
    else:
        output.show(
            "The lab is up.\n"
            f"  Harden it:  harness run --config {shlex.quote(config)}\n"
            f"  Log in:     ssh -F {shlex.quote(ssh_config)} lab\n"
            f"  Remove it:  harness lab down --dir {shlex.quote(str(booted.folder))}"
        )


@lab.command()
@dir_option
@config_options
@json_option
def down(directory: Path, as_json: bool, **_unused: str | None) -> None:
    """End the VM and delete its files. An edited harness.toml stays."""
    from harness.lab import folder

    directory = expand(directory).resolve()
    removed = folder.down(directory)
    if as_json:
        output.show_document(dir=str(directory), removed=removed)
    elif removed:
        output.show(f"Removed the lab in {directory}.")
    else:
        output.show(f"There is no lab in {directory}.")
