from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import FILE, config_options, reading
from harness.core.evidence import Notice
from harness.core.text import inert, listed
from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness.scap.checklist import Checklist


@click.command()
@click.option(
    "--run", "run_id", metavar="ID", help="`last`, an id, or the start of one. [default: the latest]"
)
@click.option("--results", type=FILE, metavar="FILE", help="Take each status from this scan, not from a run.")
@click.option("--host", metavar="NAME", help="Which host, if the results hold several.")
@click.option("--target", metavar="NAME", help="Whose history. [default: the only target]")
@click.option("--out", type=FILE, metavar="FILE", default="-", help="Where to write it. [default: stdout]")
@config_options
def checklist(
    run_id: str | None,
    results: str | None,
    host: str | None,
    target: str | None,
    out: str,
    config: str | None,
    db: str | None,
) -> None:
    """Write a STIG Viewer checklist (CKL) for one target, with the grounds for each status."""
    from harness.report import files
    from harness.scap.checklist import as_ckl

    if run_id and results:
        raise click.UsageError("give --run or --results, not both")
    if host and not results:
        raise click.UsageError("--host picks among the hosts of --results; to pick a target, give --target")
    settings, target = configuration.load(config, db), target and inert(target)
    made = _of_results(settings, target, results, host) if results else _of_history(settings, target, run_id)
    if not made.items:
        raise HarnessError("results_empty", "no rule was scanned, and a checklist must have one")
    files.write(out, as_ckl(made), sources=[*files.sources_of(settings, config), results])


def _of_history(settings: configuration.Config, target: str | None, run_id: str | None) -> "Checklist":
    from harness.clock import now
    from harness.export.checklist import from_history
    from harness.report import gather
    from harness.scap.catalogue import Catalogue, read_catalogue

    with reading(settings) as history:
        reports = gather.require(history, now(), target, run_id)
        _only([report.target for report in reports])
        own = next((each.scan for each in settings.targets if each.name in (None, reports[0].target)), None)
        content = (own or settings.scan).content
        catalogue = read_catalogue(content) if content and content.exists() else Catalogue()
        if any(rule.rule not in catalogue.rules for rule in reports[0].rules):
            message = "some severities, CCIs and STIG ids are missing; give --results, or set scan.content"
            output.warn([Notice("content_missing", message)])
        return from_history(history, reports[0], catalogue)


def _of_results(
    settings: configuration.Config, target: str | None, file: str, host: str | None
) -> "Checklist":
    from harness.clock import now
    from harness.export.checklist import from_results
    from harness.readers.source import chunks
    from harness.report import gather
    from harness.scap.catalogue import read_catalogue
    from harness.scap.results import read_results
    from harness.scap.xml import SIZE_LIMIT

    # It is read twice, which a pipe does not allow.
    source = (
        file if Path(file).is_file() else b"".join(chunks(file, limit=SIZE_LIMIT, code="results_unreadable"))
    )
    results = read_results(source, host)
    with reading(settings) as history:
        known = gather.targets(history)
        if target is None:
            target = results.host if results.host in known else _only(known)
        target = target or settings.targets[0].name or configuration.DEFAULT_TARGET
        reports = (gather.require if known else gather.gather)(history, now(), target, None)
        hosts = {attempt.scan.host for report in reports for attempt in report.attempts} - {None}
        if hosts and results.host not in hosts:
            message = f"the results are of {results.host}, but no attempt on target {target} was"
            output.warn([Notice("other_host", message)])
        return from_results(
            history, now(), target, results, next(iter(reports), None), read_catalogue(source)
        )


def _only(targets: list[str]) -> str | None:
    if len(targets) > 1:
        raise HarnessError(
            "target_ambiguous", f"a checklist is of one target; pick one with --target: {listed(targets, 20)}"
        )
    return next(iter(targets), None)
