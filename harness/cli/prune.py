"""`harness prune`."""

import click

from harness import clock
from harness import config as configuration
from harness.cli import output
from harness.cli.options import config_options, json_option
from harness.config.types import parse_age
from harness.core.evidence import Notice
from harness.core.text import pluralize
from harness.errors import HistoryUnavailable
from harness.reports import lookup
from harness.scans.retention import StoredFile, plan_pruning, prune_files
from harness.store.database import Database


@click.command()
@click.option("--older-than", required=True, metavar="AGE", help="The age of the scans, as 12h, 90d or 26w.")
@click.option("--dry-run", is_flag=True, help="Only say what would be dropped.")
@config_options
@json_option
def prune(older_than: str, dry_run: bool, config: str | None, db: str | None, as_json: bool) -> None:
    """Drop the files of old scans from the history, and keep their results.

    Whatever their age, the files that `export evidence` hands in are kept. A dropped file cannot be brought
    back, and `import` still skips it.
    """
    try:
        age = parse_age(older_than)
    except ValueError as error:
        raise click.UsageError(f"--older-than {error}") from None
    settings = configuration.load(config, db)
    warnings = []
    with Database(settings.db, settings.history.timeout) as database:
        with database.read() as history:
            if not lookup.known_targets(history):
                raise lookup.target_not_found(None, [])
            plan = plan_pruning(history, clock.now(), age)
        size_before = database.size()
        dropped = plan.unneeded
        if not dry_run:
            dropped = prune_files(database, plan.unneeded)
            warnings = _compact(database)
        size_after = database.size()

    output.warn(warnings)
    if as_json:
        output.show_document(
            dry_run=dry_run,
            pruned=[scan for file in dropped for scan in file.scans],
            kept=[scan for file in plan.needed for scan in file.scans],
            bytes_pruned=sum(file.size for file in dropped),
            bytes_before=size_before,
            bytes_after=size_after,
            warnings=warnings,
        )
        return
    verb = "Would drop" if dry_run else "Dropped"
    output.show(f"{verb} {_count(dropped)} older than {older_than}. All results are kept.")
    if plan.needed:
        output.show(f"The evidence needs {_count(plan.needed)} of that age.")
    if dry_run:
        output.show(f"The history takes {_megabytes(size_before)}.")
    else:
        output.show(f"The history took {_megabytes(size_before)}, and now takes {_megabytes(size_after)}.")
        if dropped and not warnings and size_after >= size_before:
            output.show("The database keeps the freed space for later scans.")


def _compact(database: Database) -> list[Notice]:
    try:
        database.compact()
    except HistoryUnavailable as error:
        return [Notice("not_compacted", f"the space was not given back, so prune again later: {error}")]
    return []


def _count(files: list[StoredFile]) -> str:
    return f"{pluralize(len(files), 'scan file')} ({_megabytes(sum(file.size for file in files))})"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
