"""The two meanings of `--run`: without it a measure covers all runs, and a report each target's latest."""

import click

run_option = click.option("--run", metavar="ID", help="Only this run: `last`, an id, or the start of one.")
latest_run_option = click.option(
    "--run",
    "run_id",
    metavar="ID",
    help="`last`, an id, or the start of one. [default: each target's latest]",
)
