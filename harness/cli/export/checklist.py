"""`harness export checklist`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from harness import clock
from harness import config as configuration
from harness.cli import files, output
from harness.cli.options import FILE, as_stored, config_options, out_option, reading
from harness.config import DEFAULT_TARGET, Config
from harness.core.evidence import Notice
from harness.core.text import listed
from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness.export.assessment import Assessment
    from harness.queries.target_report import TargetReport
    from harness.scap.results import Results
    from harness.store.history import History

FORMATS = ("ckl", "cklb")
_MOST_TARGETS_LISTED = 20

stig_option = click.option(
    "--stig", type=FILE, metavar="FILE", help="DISA's XCCDF of the STIG, or a blank checklist, for its texts."
)


@click.command()
@click.option(
    "--run", "run_id", metavar="ID", help="`last`, an id, or the start of one. [default: the latest]"
)
@click.option("--results", type=FILE, metavar="FILE", help="Take each status from this scan, not from a run.")
@click.option("--host", metavar="NAME", help="Which host, if the results hold several.")
@click.option("--target", metavar="NAME", help="Whose history. [default: the only target]")
@stig_option
@click.option(
    "--format",
    "form",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="For STIG Viewer 2 or 3. [default: cklb if --out ends so, else ckl]",
)
@out_option
@config_options
def checklist(
    run_id: str | None,
    results: str | None,
    host: str | None,
    target: str | None,
    stig: str | None,
    form: str | None,
    out: str,
    config: str | None,
    db: str | None,
) -> None:
    """Write a STIG Viewer checklist for one target, with the grounds for each status."""
    from harness.export.checklist import checklist_of
    from harness.scap.ckl import as_ckl
    from harness.scap.cklb import as_cklb
    from harness.scap.stig import read_stigs

    if run_id and results:
        raise click.UsageError("give --run or --results, not both")
    if host and not results:
        raise click.UsageError("--host picks among the hosts of --results; to pick a target, give --target")
    settings = configuration.load(config, db)
    stigs = []
    if stig is not None:
        stigs = read_stigs(stig)
    if results:
        assessment = _of_results(settings, as_stored(target), results, host)
    else:
        assessment = _of_history(settings, as_stored(target), run_id)
    filled_in, warnings = checklist_of(assessment, stigs)
    output.warn(warnings)

    if form == "cklb" or (form is None and out.lower().endswith(".cklb")):
        document = as_cklb(filled_in)
    else:
        document = as_ckl(filled_in)
    files.write(out, document, inputs=[*files.inputs_of(settings, config), results, stig])


def _of_history(settings: Config, target: str | None, run_id: str | None) -> "Assessment":
    from harness.export.assessment import of_report
    from harness.queries import reports

    now = clock.now()
    with reading(settings) as history:
        found = reports.require(history, now, target, run_id)
        _refuse_several([report.target for report in found])
        assessment, warnings = of_report(history, found[0], partial(content_of, settings))
    output.warn(warnings)
    return assessment


def _of_results(settings: Config, target: str | None, file: str, host: str | None) -> "Assessment":
    from harness.export.assessment import from_results
    from harness.queries import reports, targets
    from harness.queries.waivers import Waivers
    from harness.readers.source import readable_twice
    from harness.scans.importing import given_scan
    from harness.scap.catalogue import read_catalogue
    from harness.scap.results import read_results
    from harness.scap.xml import SIZE_LIMIT

    # The results and the catalogue each take a pass.
    source = readable_twice(file, limit=SIZE_LIMIT, code="results_unreadable")
    results = read_results(source, host)
    with reading(settings) as history:
        known = targets.known(history)
        if target is None:
            target = _target_of(history, results, known) or settings.targets[0].name or DEFAULT_TARGET
        elif known and target not in known:
            raise targets.not_found(target, known)
        report = reports.of_file(
            history, given_scan(history, results, target, settings), Waivers(history, clock.now())
        ).report
        _warn_of_other_host(report, results.host)
        return from_results(history, report, results, read_catalogue(source))


def content_of(settings: Config, name: str) -> Path | None:
    """That with which the target is scanned, if it is at hand."""
    scan = settings.scan
    for target in settings.targets:
        if target.name in (None, name):  # A target with no name answers to any.
            scan = target.scan or settings.scan
            break
    if scan.content and scan.content.exists():
        return scan.content
    return None


def _target_of(history: "History", results: "Results", known: list[str]) -> str | None:
    """Return the target that has scans of this host, or else the only one, unless it has another's."""
    from harness.scans.importing import target_in

    target = target_in(history, results)
    if target in known:
        return target
    if not known:
        return None
    _refuse_several(known)
    if any(scan.run is None for scan in history.scans.summaries(known[0])):
        return target  # The only target's waivers must not enter another host's checklist.
    return known[0]


def _refuse_several(targets: list[str]) -> None:
    if len(targets) > 1:
        choice = listed(targets, _MOST_TARGETS_LISTED)
        raise HarnessError(
            "target_ambiguous", f"a checklist is of one target; pick one with --target: {choice}"
        )


def _warn_of_other_host(report: "TargetReport", host: str | None) -> None:
    scanned = {attempt.scan.host for rule in report.rules for attempt in rule.attempts} - {None}
    if scanned and host not in scanned:
        message = f"the results are of {host}, but no attempt on target {report.target} was"
        output.warn([Notice("other_host", message)])
