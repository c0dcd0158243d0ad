"""`harness import`."""

import sys
from collections.abc import Iterator
from contextlib import closing

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import FILE, config_options, escape_name, json_option
from harness.core.evidence import Notice
from harness.core.scans import ScanSummary
from harness.core.text import join_items, pluralize
from harness.errors import HarnessError
from harness.reports.scans import as_table
from harness.scans.importing import FileScans, files_in, import_files
from harness.store.database import Database

_SOME_FILE_FAILED = 2


@click.command("import")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=FILE)
@click.option("--target", metavar="NAME", help="Whose scans they are. [default: the host that each names]")
@config_options
@json_option
def import_(
    paths: tuple[str, ...], target: str | None, config: str | None, db: str | None, as_json: bool
) -> int:
    """Store whole scans, from results files or folders of them, for the reports.

    A folder stands for the .xml, .arf, .xccdf and compressed files below it, and - for stdin. A bad file is
    named, the rest are stored, and the exit code is 2. Each file is kept in the history unmasked, and no
    command removes it.

    A scan's end time decides which is the latest, and is read as UTC if it has no zone. Import the ARF of a
    tailored scan: its XCCDF results can look like a scan of only some rules.
    """
    settings = configuration.load(config, db)
    files = _files(paths)
    stored: list[ScanSummary] = []
    known = []
    failed = []
    with (
        Database(settings.db, settings.history.timeout) as database,
        closing(import_files(database, files, escape_name(target or None), settings)) as imported,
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
    return _SOME_FILE_FAILED if failed else 0


def _files(paths: tuple[str, ...]) -> list[str]:
    files, skipped = files_in(paths)
    if skipped:
        message = f"skipped what is not a .xml, .arf or compressed file: {join_items(skipped)}"
        output.warn([Notice("files_skipped", message)])
    if not files:
        raise HarnessError("results_empty", f"there is no results file in {join_items(list(paths))}")
    if "-" in files and len(files) > 1:
        raise click.UsageError("- (standard input) cannot be combined with other files")
    return files


def _with_progress(imported: Iterator[FileScans], total: int) -> Iterator[FileScans]:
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
    """Sum up the failures as the `error` key, which every command prints when it exits 2."""
    return {"code": failed[0]["code"], "message": join_items([file["message"] for file in failed])}


def _summary(stored: list[ScanSummary], known: int, failed: int) -> str:
    text = f"Stored {pluralize(len(stored), 'scan')}"
    if stored:
        targets = {summary.target for summary in stored}
        text += f" of {pluralize(len(targets), 'target')}"
    if known:
        text += f"; {pluralize(known, 'file')} stored already"
    if failed:
        text += f"; {pluralize(failed, 'file')} not read"
    return f"{text}."
