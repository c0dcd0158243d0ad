"""`harness import`."""

import sys
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import FILE, as_stored, config_options, json_option
from harness.core.evidence import Notice
from harness.core.scans import ScanSummary
from harness.core.text import counted, listed
from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness.scans.importing import FileScans

_SOME_FILE_IS_BAD = 2


@click.command("import")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option("--target", metavar="NAME", help="Whose scans they are. [default: the host that each names]")
@config_options
@json_option
def import_(
    paths: tuple[str, ...], target: str | None, config: str | None, db: str | None, as_json: bool
) -> int:
    """Store whole scans, from results files or folders of them, for the reports."""
    from harness.report.scans import as_table
    from harness.scans.importing import import_files
    from harness.store.database import Database

    settings = configuration.load(config, db)
    files = _files(paths)
    stored: list[ScanSummary] = []
    known = []
    failed = []
    with (
        Database(settings.db, settings.history.timeout) as database,
        closing(import_files(database, files, as_stored(target or None), settings)) as imported,
    ):
        for found in _with_progress(imported, len(files)):
            output.warn(found.warnings)
            stored += [scan.summary for scan in found.scans]
            if found.error:
                output.error(HarnessError(found.error.code, found.error.message), as_json=False)
                failed.append({"file": found.name, "code": found.error.code, "message": found.error.message})
            elif not found.scans:
                known.append(found.name)

    if as_json:
        errors = {"error": _as_one_error(failed)} if failed else {}
        output.show_document(scans=stored, already_stored=known, failed=failed, **errors)
    else:
        if stored:
            output.show(as_table(stored).as_text() + "\n")
        output.show(_summary(stored, len(known), len(failed)))
    return _SOME_FILE_IS_BAD if failed else 0


def _files(paths: tuple[str, ...]) -> list[str]:
    from harness.scans.folders import files_in

    files, skipped = files_in(paths)
    if skipped:
        message = f"not named as results are (.xml, .arf, or packed), and so left out: {listed(skipped)}"
        output.warn([Notice("files_skipped", message)])
    if not files:
        raise HarnessError("results_empty", f"there is no results file in {listed(list(paths))}")
    if "-" in files and len(files) > 1:
        raise click.UsageError("give - alone, or files")
    return files


def _with_progress(imported: Iterator["FileScans"], total: int) -> Iterator["FileScans"]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield from imported
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    console = Console(stderr=True)
    # It would take a thread to refresh by the clock, and the import forks.
    with progress.Progress("Importing", *columns, console=console, transient=True, auto_refresh=False) as bar:
        yield from bar.track(imported, total)


def _as_one_error(failed: list[dict[str, str]]) -> dict[str, str]:
    """Every command that exits 2 prints this."""
    return {"code": failed[0]["code"], "message": listed([file["message"] for file in failed])}


def _summary(stored: list[ScanSummary], known: int, failed: int) -> str:
    text = f"Stored {counted(len(stored), 'scan')}"
    if stored:
        targets = {summary.target for summary in stored}
        text += f" of {counted(len(targets), 'target')}"
    if known:
        text += f"; {counted(known, 'file')} stored already"
    if failed:
        text += f"; {counted(failed, 'file')} not read"
    return f"{text}."
