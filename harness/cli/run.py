"""`harness run`."""

import re
from datetime import datetime, time, timedelta
from functools import partial
from typing import TYPE_CHECKING

import click

from harness import config as configuration
from harness.cli.options import config_options, json_option, sudo_password_option
from harness.core.names import SEVERITIES
from harness.core.text import join_items
from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness.loop.checkpoints import ResumeChoice

_SPAN = re.compile(r"\+?(?:(\d{1,4})h)?(?:(\d{1,6})m)?(?:(\d{1,8})s)?")
_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")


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
    type=click.Choice(SEVERITIES, case_sensitive=False),
    is_flag=False,
    flag_value=SEVERITIES[0],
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
@sudo_password_option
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
    sudo_password: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Harden the configured targets: fix each failing rule under a snapshot, and keep or revert.

    Exits 0 when the run has reached its end with the host healthy, whether or not every rule passes.
    An interrupted run is resumed. It stops rather than restore a snapshot over a host that may have been
    in use since.

    The whole profile is scanned even with --rule, to protect the other rules. A rule with no severity counts
    as medium. Progress goes to stderr and the summary to stdout. With --json, each line is one event.
    """
    from harness.cli.display import listening
    from harness.loop.fleet import as_one_error, on_each_target
    from harness.loop.run import RunOptions, run_target
    from harness.signals import install_stop_handlers

    resume = _resume_choice(restore=restore, keep=keep, abandon=abandon, dry_run=dry_run)
    settings, chosen = configuration.choose_targets(configuration.load(config, db, sudo_password), targets)
    deadline = _deadline(until, settings.run.seconds)
    options = RunOptions(rules, deadline, dry_run, retry_harmful, severity, resume)
    install_stop_handlers()
    with listening(as_json=as_json, several=len(chosen) > 1) as listener:
        errors = on_each_target(
            chosen, partial(run_target, settings, options=options, listener=listener), jobs
        )
    if error := as_one_error(errors, len(chosen)):
        raise error


def _resume_choice(**flags: bool) -> "ResumeChoice | None":
    """Return the choice among --restore, --keep and --abandon. Only one of all the `flags` may be given."""
    from harness.loop.checkpoints import ResumeChoice

    if sum(flags.values()) > 1:
        names = [f"--{name.replace('_', '-')}" for name in flags]
        raise click.UsageError(f"give only one of {join_items(names, last='and')}")
    return next((choice for choice in ResumeChoice if flags.get(choice.value)), None)


def _deadline(until: str | None, seconds: float | None) -> float | None:
    """Return the earlier of `--until` and `run.seconds`, in seconds since the epoch."""
    now = datetime.now()
    deadlines = []
    if until is not None:
        deadlines.append(parse_until(until, now))
    if seconds:
        deadlines.append(now.timestamp() + seconds)
    return min(deadlines, default=None)


def parse_until(text: str, now: datetime) -> float:
    """Return a time of day, a date and time, or a span, as seconds since the epoch.

    `now` is the local time, with no zone. A time of day means the next time that it comes.
    """
    text = text.strip()
    span = _SPAN.fullmatch(text)
    if span and any(span.groups()):
        hours, minutes, seconds = _numbers(span)
        return now.timestamp() + timedelta(hours=hours, minutes=minutes, seconds=seconds).total_seconds()
    try:
        time_of_day = _TIME_OF_DAY.fullmatch(text)
        if time_of_day:
            return _next_occurrence(time_of_day, now).timestamp()
        moment = datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise HarnessError("usage", f"--until {text} is not like 06:30, 2030-01-31T06:30 or 8h30m") from None
    if moment <= now.timestamp():
        raise HarnessError("usage", f"--until {text} is in the past")
    return moment


def _next_occurrence(time_of_day: re.Match[str], now: datetime) -> datetime:
    hours, minutes, seconds = _numbers(time_of_day)
    today = datetime.combine(now.date(), time(hours, minutes, seconds))
    if today > now:
        return today
    return today + timedelta(days=1)


def _numbers(match: re.Match[str]) -> list[int]:
    return [int(part or 0) for part in match.groups()]
