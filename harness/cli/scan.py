"""`harness scan`."""

import click
from msgspec.structs import replace

from harness import config as configuration
from harness.cli import files, output
from harness.cli.options import (
    FILE,
    config_options,
    inventory_option,
    json_option,
    read_history,
    sudo_password_option,
)
from harness.config.target import TargetSettings
from harness.core.evidence import Result
from harness.core.run import count_results
from harness.core.scans import ScanSummary
from harness.store.history import History

_SOME_TARGET_FAILED = 2


@click.command()
@click.option("--target", "targets", metavar="NAME", multiple=True, help="Only this target. Repeatable.")
@click.option("--jobs", type=click.IntRange(min=1), default=1, metavar="N", help="Targets to scan at once.")
@click.option(
    "--out", type=FILE, metavar="FILE", help="Also write one target's ARF there, with secrets masked."
)
@inventory_option
@sudo_password_option
@config_options
@json_option
def scan(
    targets: tuple[str, ...],
    jobs: int,
    out: str | None,
    inventories: tuple[str, ...],
    sudo_password: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> int:
    """Scan the configured targets, ask their programs what is in force, and store that.

    It only reads, and needs no snapshots. Exits 0 whether or not rules fail: `harness gate` judges them.

    It exits 2 if a target could not be scanned. The other targets are still stored.
    """
    from harness.cli.display import listening
    from harness.export.evidence import masked_scan_file
    from harness.loop.fleet import as_one_error, on_each_target
    from harness.loop.scans import scan_target
    from harness.reports.scans import as_table
    from harness.signals import install_stop_handlers

    settings = configuration.load(config, db, sudo_password)
    settings, chosen = configuration.choose_targets(settings, targets, inventories, sudo_password)
    if out in ("", files.STDOUT):
        raise click.UsageError("--out takes a file, since the summary goes to standard output")
    if out and len(chosen) > 1:
        raise click.UsageError("--out holds the scan of one target; pick it with --target")

    stored: list[ScanSummary] = []
    install_stop_handlers()
    with listening(as_json=False, several=len(chosen) > 1) as listener:

        def scan_one(target: TargetSettings) -> None:
            stored.append(scan_target(settings, target, (lambda _: None) if as_json else listener).summary)

        errors = on_each_target(chosen, scan_one, jobs)
    stored.sort(key=lambda summary: summary.target)
    with read_history(settings) as history:
        stored = [replace(each, counts=_current_counts(history, each.target)) for each in stored]
        if out and stored:
            files.write(out, masked_scan_file(history, stored[0]), inputs=files.input_files(settings, config))

    error = as_one_error(errors, len(chosen))
    if as_json:
        failed = {"error": {"code": error.code, "message": error.message}} if error else {}
        output.show_document(scans=stored, **failed)
    else:
        if stored:
            output.show(as_table(stored).as_text())
        if error:
            output.error(error, as_json=False)
    return _SOME_TARGET_FAILED if error else 0


def _current_counts(history: History, target: str) -> dict[Result, int]:
    """Count the rules by result. A known false pass still fails if its program gave no answer this time."""
    from harness.reports.lookup import attempts_by_rule
    from harness.reports.state import state_of_target

    state = state_of_target(history, target, attempts_by_rule(history, target))
    return count_results(rule.result for rule in state.rules)
