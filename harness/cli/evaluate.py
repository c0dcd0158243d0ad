"""`harness evaluate`."""

from typing import Any

import click

import harness
from harness.cli import output
from harness.cli.options import FILE, config_options, json_option, sudo_password_option
from harness.reports import attempts


@click.command()
@click.option("--rule", required=True, metavar="RULE", help="A full id, a short name, or a CCE or STIG id.")
@click.option("--results", type=FILE, metavar="FILE", help="The scan after the fix: ARF or XCCDF results.")
@click.option("--scan", is_flag=True, help="Gather results, health and journal from the configured target.")
@click.option("--before", type=FILE, metavar="FILE", help="The scan before the fix, to catch regressions.")
@click.option("--target", metavar="NAME", help="The host being fixed, as the history is to name it.")
@click.option("--host", metavar="NAME", help="Which host, if the results hold several.")
@click.option(
    "--health", type=click.Choice(["ok", "failed"]), multiple=True, help="The host's health, if you know it."
)
@click.option(
    "--health-cmd", metavar="CMD", multiple=True, help="Run here by sh; exit 0 is healthy. Repeatable."
)
@click.option(
    "--health-file",
    type=FILE,
    multiple=True,
    metavar="FILE",
    help='JSON with "healthy", or HEALTHY or UNHEALTHY.',
)
@click.option("--journal", type=FILE, metavar="FILE", help="journalctl or syslog output since the fix.")
@click.option(
    "--journal-before", type=FILE, metavar="FILE", help="The same from before; its noise is not new."
)
@click.option("--fix", type=FILE, metavar="FILE", help="The fix script. It is read, never run.")
@click.option("--fix-exit", metavar="N", help="The script's exit code.")
@click.option("--approach", metavar="TEXT", help="What the fix does, in words.")
@click.option("--worker", metavar="NAME", help="Who wrote the fix.")
@click.option("--duration", metavar="SECONDS", help="How long the attempt took.")
@click.option("--attempt-id", metavar="ID", help="Makes the call safe to repeat.")
@click.option("--dry-run", is_flag=True, help="Record and send nothing.")
@sudo_password_option
@config_options
@json_option
def evaluate(as_json: bool, health: tuple[str, ...], health_file: tuple[str, ...], **arguments: Any) -> int:
    """Decide whether to keep a fix, and record the attempt.

    Exits 0 for ACCEPT, 1 for REVERT, 3 for REVERT in a scanner gap, and 2 for an input error, so
    `harness evaluate ... || revert` is always safe. A FILE may be compressed, or `-` for standard input.

    --results is ARF or XCCDF 1.1 or 1.2, as from oscap or SCC. A host's last TestResult counts. --journal is
    any `journalctl -o` format or a syslog file. Prefer `-o json`, since without priorities every entry counts
    as noise. Collect it as root: other users may get an empty journal, which reads as clean.

    Health is read from --health, --health-file, --health-cmd and the config's checks, in that order, and all
    must agree. A health file must be JSON with "healthy": true, or start with the word HEALTHY, and must not
    say unhealthy anywhere else. Once health has failed, bad input is only a warning and the verdict is
    REVERT.

    --scan reads the journal from --duration seconds (default 300) before the call. Without --before, it scans
    the whole profile to find rules that the fix broke, so run `harness mark` before the first fix.

    A repeated --attempt-id returns the stored verdict. If health fails on the repeat, a stored ACCEPT is
    withdrawn.

    Unpacked, results may be up to 1 GiB, a journal 128 MiB, a health file 16 MiB and a script 1 MiB.
    """
    # The numbers go on as text: a bad one must not hide a health failure, which only `evaluate` knows of.
    healthy = None
    if health:
        healthy = "failed" not in health
    attempt = harness.evaluate(health=healthy, health_file=list(health_file), **arguments)
    # The verdict is on record by now, and the caller must act on the same one.
    with output.best_effort():
        if as_json:
            output.show_json(attempt)
        else:
            colour = "green" if attempt.accepted else "red"
            output.show(attempts.details(attempt), lead=attempt.verdict, colour=colour)
            output.warn(attempt.warnings)
    return attempt.exit_code
