import time
from datetime import datetime

import click

from harness import config as configuration
from harness.cli.options import config_options, json_option
from harness.core.severity import LEVELS


@click.command()
@click.option(
    "--rule",
    "rules",
    metavar="RULE",
    multiple=True,
    help="Only these: a name, reference or pattern. Repeatable.",
)
@click.option(
    "--severity",
    type=click.Choice(LEVELS, case_sensitive=False),
    is_flag=False,
    flag_value=LEVELS[0],
    help="Work on the worst first. With a level, on nothing below it.",
)
@click.option("--target", "targets", metavar="NAME", multiple=True, help="Only this target. Repeatable.")
@click.option(
    "--jobs", type=click.IntRange(min=1), default=1, metavar="N", help="Targets to work on at once."
)
@click.option(
    "--until", metavar="TIME", help="Start no attempt after 06:30, 2030-01-31T06:30, or 8h30m from now."
)
@click.option("--dry-run", is_flag=True, help="Scan, and say what would be tried. Changes nothing.")
@click.option(
    "--retry-harmful", is_flag=True, help="Also apply scripts that harmed the host in an earlier run."
)
@click.option("--restore", is_flag=True, help="Let a resumed run restore its snapshots, however old.")
@click.option("--keep", is_flag=True, help="Give up an unfinished run, and begin anew on the host as it is.")
@click.option("--abandon", is_flag=True, help="Give up an unfinished run, keep the host as it is, and stop.")
@config_options
@json_option
def run(
    rules: tuple[str, ...],
    severity: str | None,
    targets: tuple[str, ...],
    jobs: int,
    until: str | None,
    dry_run: bool,
    retry_harmful: bool,
    restore: bool,
    keep: bool,
    abandon: bool,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Harden the configured targets: fix each failing rule under a snapshot, and keep or revert.

    Exits 0 when the run has reached its end with the host healthy, whether or not every rule passes.
    A run that broke off is resumed. It stops rather than restore a snapshot over a host that may have been
    in use since.
    """
    from harness.cli.display import listening
    from harness.loop.checkpoints import Leftover
    from harness.loop.fleet import as_one_error, run_targets
    from harness.loop.run import RunOptions
    from harness.signals import interrupt_on_endings

    if restore + keep + abandon + dry_run > 1:
        raise click.UsageError("give only one of --restore, --keep, --abandon and --dry-run")
    flags = {Leftover.RESTORE: restore, Leftover.KEEP: keep, Leftover.ABANDON: abandon}
    leftover = next((choice for choice, is_given in flags.items() if is_given), None)
    settings = configuration.load(config, db)
    named = [settings.configured_target(name) for name in dict.fromkeys(targets)]
    chosen = named or settings.targets
    deadline = _deadline(until, settings.run.seconds)
    options = RunOptions(rules, deadline, dry_run, retry_harmful, severity, leftover)
    interrupt_on_endings()
    with listening(as_json=as_json, several=len(chosen) > 1) as listener:
        errors = run_targets(settings, chosen, options, listener, jobs)
    if error := as_one_error(errors, len(chosen)):
        raise error


def _deadline(until: str | None, seconds: float | None) -> float | None:
    """The earlier of `--until` and `run.seconds`."""
    from harness.loop.until import deadline

    deadlines = []
    if until is not None:
        deadlines.append(deadline(until, datetime.now()))
    if seconds:
        deadlines.append(time.time() + seconds)
    return min(deadlines, default=None)
