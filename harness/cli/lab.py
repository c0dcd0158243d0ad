import shlex
from pathlib import Path

import click

from harness.cli import output
from harness.cli.options import config_options, json_option
from harness.readers.source import expand

dir_option = click.option(
    "--dir",
    "place",
    type=click.Path(file_okay=False, path_type=Path),
    default=".lab",
    show_default=True,
    metavar="DIR",
    help="The lab's folder.",
)


@click.group()
def lab() -> None:
    """Start or remove a disposable VM to try a run on."""


@lab.command()
@dir_option
@config_options
@json_option
def up(place: Path, as_json: bool, **_unused: str | None) -> None:
    """Build and boot the VM, and write a harness.toml and an ssh_config for it."""
    from harness.lab import folder

    booted = folder.up(expand(place), output.note)
    config, ssh_config = str(booted.config), str(booted.ssh_config)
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
def down(place: Path, as_json: bool, **_unused: str | None) -> None:
    """End the VM and delete its files. An edited harness.toml stays."""
    from harness.lab import folder

    place = expand(place).resolve()
    removed = folder.down(place)
    if as_json:
        output.show_document(dir=str(place), removed=removed)
    else:
        output.show(f"Removed the lab in {place}." if removed else f"There is no lab in {place}.")
