import time
from datetime import datetime

import click

from harness import config as configuration
from harness.cli.options import config_options, json_option
from harness.errors import HarnessError


@click.command()
@click.option("--rule", "rules", metavar="RULE", multiple=True, help="Work only on this rule. Repeatable.")
@click.option("--target", "targets", metavar="NAME", multiple=True, help="Only this target. Repeatable.")
@click.option(
    "--jobs", type=click.IntRange(min=1), default=1, metavar="N", help="Targets to work on at once."
)
@click.option(
    "--until", metavar="TIME", help="Start no attempt after 06:30, 2030-01-31T06:30, or 8h30m from now."
)
@click.option("--dry-run", is_flag=True, help="Scan, and say what would be tried. Changes nothing.")
@config_options
@json_option
def run(
    rules: tuple[str, ...],
    targets: tuple[str, ...],
    jobs: int,
    until: str | None,
    dry_run: bool,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Harden the configured targets: fix each failing rule under a snapshot, and keep or revert.

    Exits 0 when the run has reached its end with the host healthy, whether or not every rule passes.
    A run that broke off is resumed.
    """
    from harness.cli.display import listening
    from harness.loop.fleet import run_targets
    from harness.loop.run import Request
    from harness.loop.signals import interrupt_on_endings
    from harness.loop.until import deadline

    settings = configuration.load(config, db)
    chosen = [settings.configured_target(name) for name in dict.fromkeys(targets)] or settings.targets
    limits = [deadline(until, datetime.now())] if until is not None else []
    limits += [time.time() + settings.run.seconds] if settings.run.seconds else []
    interrupt_on_endings()
    with listening(as_json=as_json, several=len(chosen) > 1) as listener:
        errors = run_targets(
            settings, chosen, Request(rules, min(limits, default=None), dry_run), listener, jobs
        )
    if len(chosen) == 1 and errors:
        raise next(iter(errors.values()))
    if errors:
        raise HarnessError("targets_failed", "; ".join(f"{name}: {error}" for name, error in errors.items()))
