"""The commands that set up a target: `init`, `doctor`, `lab` and `mark`."""

import os
import shlex
from pathlib import Path

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.logs import verbose_option
from harness.cli.options import FILE, config_options, inventory_option, json_option, sudo_password_option
from harness.config import starter
from harness.core.text import one_line, pluralize
from harness.doctor.findings import LIVE_CHECK, Finding, Status
from harness.readers.source import expand_user

_NOT_READY = 1
_COLOURS = {Status.OK: "green", Status.WARNING: "yellow", Status.FAILED: "red"}

_lab_dir_option = click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=".lab",
    show_default=True,
    metavar="DIR",
    help="The lab's folder. Each folder is a separate lab.",
)


@click.command()
@click.option("--host", metavar="HOST", help="The VM to harden, as you would give it to ssh.")
@click.option("--root", type=FILE, metavar="DIR", help="An image's root folder to harden, instead of a VM.")
@click.option("--user", metavar="USER", help="The user to log in as. [default: from your SSH config]")
@click.option("--content", type=FILE, metavar="FILE", help="A SCAP data stream on this machine.")
@click.option("--profile", metavar="PROFILE", help="The profile's id, or the end of it.")
@click.option(
    "--snapshots", type=click.Choice(["libvirt", "qmp", "command"]), help="How to take snapshots of the VM."
)
@click.option(
    "--config",
    type=FILE,
    metavar="FILE",
    help="The file to write. [default: $HARNESS_CONFIG, else ./harness.toml]",
)
@click.option(
    "--db", type=FILE, metavar="PATH_OR_URL", help="The history to name in it. A URL must have no password."
)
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
    """Write a short, commented harness.toml.

    What you leave out is written as a commented example. An existing file is never overwritten.
    """
    if root and (host or user or snapshots):
        raise click.UsageError("--root cannot be used with --host, --user or --snapshots")
    if root and expand_user(root).resolve() == Path("/"):
        raise click.UsageError("--root is this machine's own /, and fixes are never run there")
    file = expand_user(config or os.environ.get("HARNESS_CONFIG") or "harness.toml")
    values = starter.Values(
        host=host, root=root, user=user, content=content, profile=profile, snapshots=snapshots, db=db
    )
    starter.write(file, values)

    missing = values.missing_keys()
    next_command = "harness doctor"
    if config:  # Any other file is found without the flag.
        next_command += f" --config {shlex.quote(str(file))}"
    if as_json:
        output.show_document(config=str(file.absolute()), to_fill_in=missing, next=next_command)
    else:
        output.show(f"Wrote {file}. In it, set {', '.join(missing)}.\nThen check it with: {next_command}")


@click.command()
@click.option("--target", "targets", metavar="NAME", multiple=True, help="Only this target. Repeatable.")
@inventory_option
@sudo_password_option
@config_options
@json_option
def doctor(
    targets: tuple[str, ...],
    inventories: tuple[str, ...],
    sudo_password: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> int:
    """Check that a run could start, and say what to fix if not.

    On this machine it checks the config, tools, workers, history, content, profile and snapshots. On each
    target it checks login, sudo, health, the required programs, oscap and a short scan, and looks for an
    unfinished run, a missing kernel, check scripts that could not start and rules that would lock us out.
    A host with no snapshots is live, and is checked for `scan`, `apply` and `undo`, which need systemd.

    It changes nothing, calls no worker and takes no snapshot. It exits 0 if all is ready, and 1 if not.
    """
    from harness.doctor.checks import check_all

    findings = []
    last_target = None
    for finding in check_all(config, db, targets, inventories, sudo_password):
        if not as_json:
            _show_finding(finding, last_target)
        findings.append(finding)
        last_target = finding.target
    failures = sum(finding.status is Status.FAILED for finding in findings)
    if as_json:
        output.show_document(ready=not failures, findings=findings)
    elif failures:
        output.show(f"\nNot ready: {pluralize(failures, 'problem')} to fix.")
    elif any(finding.check == LIVE_CHECK for finding in findings):
        output.show("\nReady for `harness scan`, `apply` and `undo`. `run` works on no live host.")
    else:
        output.show("\nReady for `harness run`.")
    return _NOT_READY if failures else 0


def _show_finding(finding: Finding, last_target: str | None) -> None:
    if finding.target != last_target:
        output.show(f"\nTarget {one_line(str(finding.target))}")
    text = f" {finding.check:10}{one_line(finding.detail)}"
    output.show(text, lead=f"{finding.status:8}", colour=_COLOURS.get(finding.status))
    if finding.mend:
        output.show(f"{'':19}What to do: {one_line(finding.mend)}")


@click.group()
def lab() -> None:
    """Start or remove a disposable VM to try a run on."""


# Every command takes --config and --db, so that a script can always pass them. These two use neither.
@lab.command()
@_lab_dir_option
@click.option(
    "--release",
    type=click.Choice(["bookworm", "trixie"]),
    help="The guest: Debian 12 with OpenSCAP 1.3, or Debian 13 with 1.4. [default: bookworm]",
)
@click.option(
    "--content",
    type=FILE,
    metavar="FILE",
    help="A data stream written for the guest. [default: Ubuntu 22.04's, without its platform test]",
)
@click.option("--profile", metavar="PROFILE", help="The profile to harden to. [default: cis_level1_server]")
@click.option("--selinux", is_flag=True, help="Boot with Debian's SELinux policy, enforcing.")
@config_options
@json_option
def up(
    directory: Path,
    release: str | None,
    content: str | None,
    profile: str | None,
    selinux: bool,
    as_json: bool,
    **_unused: str | None,
) -> None:
    """Build and boot the VM, and write a harness.toml and an ssh_config for it.

    It is safe to repeat, but refuses flags that differ from those that the lab was made with. It uses KVM
    if it can. The guest has no network, and its console is logged in DIR/vm/console.log.

    The image is cached in $XDG_CACHE_HOME/remediation-harness. Delete it only when no lab exists. Building it
    uses apt's mirror and proxy, and 1.5 GB in a $TMPDIR that lets programs run. Without KVM, prefer QEMU 10
    from Debian's backports: an attempt takes about twice as long under QEMU 7.2.
    """
    from harness.lab import folder

    if content:
        content = str(expand_user(content).resolve())
    flags: dict[str, str | bool | None] = {
        "release": release,
        "content": content,
        "profile": profile,
        "selinux": selinux,
    }
    given = {name: value for name, value in flags.items() if value}
    booted = folder.up(expand_user(directory), output.note, **given)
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
@_lab_dir_option
@config_options
@json_option
def down(directory: Path, as_json: bool, **_unused: str | None) -> None:
    """Stop the VM and delete its files.

    Your own files stay, and so does a harness.toml that you have edited, which the next lab then uses.
    """
    from harness.lab import folder

    directory = expand_user(directory).resolve()
    removed = folder.down(directory)
    if as_json:
        output.show_document(dir=str(directory), removed=removed)
    elif removed:
        output.show(f"Removed the lab in {directory}.")
    else:
        output.show(f"There is no lab in {directory}.")


@click.command()
@click.option("--target", metavar="NAME", help="Which target, if the config has several.")
@sudo_password_option
@config_options
@json_option
def mark(
    target: str | None, sudo_password: str | None, config: str | None, db: str | None, as_json: bool
) -> None:
    """Record the target's state before you apply a fix by hand.

    It lists the target's files and scans the profile. `evaluate --scan` compares with a mark from the last
    hour to tell what your fix changed or broke, and makes a new mark after an ACCEPT.

    Marks are kept in $XDG_STATE_HOME/remediation-harness/marks. They hold configuration files unmasked, but
    no password hash or key.
    """
    from harness.evaluator import watch
    from harness.target.target import open_target

    settings = configuration.load(config, db, sudo_password)
    target_settings = settings.target_named(target)
    with open_target(
        target_settings, settings.health, settings.scan, settings.site_of(target_settings)
    ) as opened:
        has_content = (target_settings.scan or settings.scan).content is not None
        made = watch.mark(opened.host, target_settings, opened.scanner.scan() if has_content else None)
    files, copies = len(made.inventory.files), len(made.inventory.copies)
    if as_json:
        output.show_document(files=files, copies=copies, rules=len(made.results))
    else:
        recorded = f"{pluralize(len(made.results), 'result')} and {pluralize(files, 'file')}"
        output.show(f"Recorded {recorded}, with a copy of {copies:,} of the files.")
