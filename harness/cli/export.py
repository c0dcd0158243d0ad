"""`harness export` and its subcommands. Each imports its module of `harness.export` only when it runs."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from harness import clock
from harness import config as configuration
from harness.cli import files, output
from harness.cli.lazy import LazyGroup
from harness.cli.options import (
    FILE,
    Command,
    config_options,
    escape_name,
    json_option,
    out_option,
    read_history,
    require_attempts,
    target_option,
    targets_that_tried,
)
from harness.cli.report import latest_run_option
from harness.cli.rollout import batches_option, doubted_option, run_option, twin_option
from harness.config.types import parse_age
from harness.core import streak
from harness.core.evidence import Notice
from harness.core.masking import UnmaskedScript, masked
from harness.core.names import SEVERITIES
from harness.core.text import pluralize
from harness.readers.source import expand_user
from harness.reports import build
from harness.reports.waivers import Waivers

if TYPE_CHECKING:
    from harness.export.steps import Entry, Export
    from harness.scap.checklist import Stig

_stig_option = click.option(
    "--stig",
    type=FILE,
    metavar="FILE",
    help="DISA's XCCDF of the STIG, for its texts, or a checklist, for its answers too.",
)
_results_option = click.option(
    "--results", type=FILE, metavar="FILE", help="Take each status from this scan, not from a run."
)
_host_option = click.option("--host", metavar="NAME", help="Which host, if the results hold several.")


def _rollout_options(command: Command) -> Command:
    options = (
        click.option("--plan", type=FILE, metavar="FILE", help="This plan's steps. [default: the history's]"),
        twin_option,
        run_option,
        doubted_option,
        out_option,
        config_options,
        json_option,
    )
    # As with stacked decorators, the last one applied comes first in --help.
    for option in reversed(options):
        command = option(command)
    return command


@click.group(
    cls=LazyGroup,
    package="harness.cli",
    modules={"tailoring": "questions"},
    sections={
        "For other hosts": ("script", "ansible"),
        "For other scanners": ("tailoring",),
        "For an assessor": ("checklist", "poam", "gap", "evidence"),
    },
)
def export() -> None:
    """Take the accepted fixes to other hosts, or the evidence to an assessor."""


@export.command("script")
@_rollout_options
def export_script(**options: Any) -> None:
    """Write the plan and the guard as one bash script, which goes on after each reboot."""
    from harness.export.bash import render_script, warnings

    _write_rollout(render_script, warnings, **options)


@export.command("ansible")
@batches_option
@_rollout_options
def export_ansible(batches: str, **options: Any) -> None:
    """Write the plan and the guard as a playbook that rolls in batches and stops at the first failure."""
    from harness.export.ansible import render, warnings

    _write_rollout(partial(render, batches=batches), warnings, **options)


@export.command("checklist")
@click.option(
    "--run", "run_id", metavar="ID", help="`last`, an id, or the start of one. [default: the latest]"
)
@_results_option
@_host_option
@click.option(
    "--target", metavar="NAME", help="Whose history, or whose --results. [default: the only target]"
)
@_stig_option
@click.option(
    "--format",
    "format_",
    type=click.Choice(["ckl", "cklb"], case_sensitive=False),
    help="For STIG Viewer 2 or 3. [default: cklb if --out ends so, else ckl]",
)
@out_option
@config_options
def export_checklist(
    run_id: str | None,
    results: str | None,
    host: str | None,
    target: str | None,
    stig: str | None,
    format_: str | None,
    out: str,
    config: str | None,
    db: str | None,
) -> None:
    """Write a STIG Viewer checklist for one target, with the grounds for each status."""
    from harness.export import assessment
    from harness.export.checklist import checklist_of
    from harness.scap.ckl import as_ckl
    from harness.scap.cklb import as_cklb

    _require_one_source(run_id, results, host)
    settings = configuration.load(config, db)
    stigs = _read_stigs(stig)
    with read_history(settings) as history:
        if results:
            assessed, warnings = assessment.of_file(
                history, settings, clock.now(), escape_name(target), results, host
            )
        else:
            assessed, warnings = assessment.of_history(
                history, settings, clock.now(), escape_name(target), run_id
            )
    output.warn(warnings)
    filled_in, warnings = checklist_of(assessed, stigs)
    output.warn(warnings)

    if format_ == "cklb" or (format_ is None and out.lower().endswith(".cklb")):
        document = as_cklb(filled_in)
    else:
        document = as_ckl(filled_in)
    files.write(out, document, inputs=[*files.input_files(settings, config), results, stig])


@export.command("poam")
@latest_run_option
@_results_option
@_host_option
@click.option("--target", metavar="NAME", help="Only this target. With --results, whose scan it is.")
@_stig_option
@click.option(
    "--due",
    metavar="TERMS",
    help="Plan each open finding so long after it was first seen, as high=30d,medium=90d,low=180d.",
)
@out_option
@config_options
@json_option
def export_poam(
    run_id: str | None,
    results: str | None,
    host: str | None,
    target: str | None,
    stig: str | None,
    due: str | None,
    out: str,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Write a plan of action and milestones as CSV, with a row for each open or waived finding.

    A waived finding is planned for its waiver's last day. An open one has no date unless you give --due.
    """
    from harness.export import assessment
    from harness.export.poam import Poam, as_csv

    _require_one_source(run_id, results, host)
    terms = {} if due is None else _parse_terms(due)
    settings = configuration.load(config, db)
    stigs = _read_stigs(stig)
    with read_history(settings) as history:
        poam = Poam(history, settings, stigs, terms)
        if results:
            judged = assessment.report_of_file(
                history, settings, clock.now(), escape_name(target), results, host
            )
            poam.warnings += judged.warnings
            poam.add(judged.report, judged.source)
        else:
            for report in build.require(history, settings, clock.now(), escape_name(target), run_id):
                poam.add(report)

    to_file = out != files.STDOUT
    if to_file or not as_json:
        inputs = [*files.input_files(settings, config), results, stig]
        files.write(out, as_csv(masked(poam.items)), inputs=inputs)
    output.warn(poam.warnings)
    if as_json:
        output.show_document(findings=poam.items, warnings=poam.warnings)
    elif to_file:
        undated = sum(item.planned is None for item in poam.items)
        remark = f", {undated:,} of them with no planned date" if undated else ""
        output.note(f"Wrote {pluralize(len(poam.items), 'finding')} to {out}{remark}.")


@export.command("gap")
@click.option("--rule", required=True, metavar="RULE", help="The rule, by any of its names.")
@click.option("--target", metavar="NAME", help="Whose attempts. [default: the only target that has any]")
@click.option("--remove", metavar="NAME", multiple=True, help="A further name to take out. Repeatable.")
@config_options
def export_gap(
    rule: str, target: str | None, remove: tuple[str, ...], config: str | None, db: str | None
) -> None:
    """Print a Markdown note on a scanner gap, with host names and addresses removed.

    It covers the rule's latest gap, or else its latest attempts. A bare name such as ntp1 stays unless the
    history or the config knows it, or you give it to --remove.
    """
    from harness.export.gap import as_markdown, host_names

    settings = configuration.load(config, db)
    with read_history(settings) as history:
        candidates = targets_that_tried(history, rule)
        if not target and len(candidates) == 1:
            target = candidates[0]
        attempts = require_attempts(history, settings, target, rule)
        last = attempts[-1]
        waiver = Waivers(history, settings, clock.now()).of(last.target, last.rule)
        names = host_names(history, settings)
    if not streak.has_gap(attempts):
        output.warn([Notice("no_gap", f"{rule} has had no scanner gap, so the note only lists its attempts")])
    output.show(as_markdown(attempts, waiver, [*names, *remove]))


@export.command("evidence")
@click.option(
    "--out", required=True, type=click.Path(readable=False), metavar="DIR", help="A new or empty folder."
)
@latest_run_option
@target_option
@_stig_option
@config_options
@json_option
def export_evidence(
    out: str,
    run_id: str | None,
    target: str | None,
    stig: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Write one folder for an assessor: scans, report, checklist, changes, waivers and gap notes."""
    from harness.export.evidence import CHECKSUMS, EvidencePack

    if out in ("", files.STDOUT):
        raise click.UsageError("--out takes a folder")
    settings = configuration.load(config, db)
    stigs = _read_stigs(stig)
    # One reading, so that all the files tell of the same moment.
    with read_history(settings) as history:
        pack = EvidencePack(history, settings, clock.now(), stigs)
        written = files.write_folder(out, pack.files(escape_name(target), run_id))

    warnings = list(dict.fromkeys(pack.warnings))
    output.warn(warnings)
    if as_json:
        output.show_document(out=out, files=written, originals=pack.originals, warnings=warnings)
    else:
        output.show(
            f"Wrote {pluralize(len(written), 'file')} to {out}. To check them there: sha256sum -c {CHECKSUMS}"
        )


def _require_one_source(run_id: str | None, results: str | None, host: str | None) -> None:
    if run_id and results:
        raise click.UsageError("give --run or --results, not both")
    if host and not results:
        raise click.UsageError("--host picks among the hosts of --results; to pick a target, give --target")


def _parse_terms(text: str) -> dict[str, timedelta]:
    terms = {}
    for term in text.lower().split(","):
        severity, _, age = map(str.strip, term.partition("="))
        if severity not in SEVERITIES:
            raise click.UsageError(f"--due {term!r} is not a severity and an age, such as high=30d")
        try:
            terms[severity] = parse_age(age)
        except ValueError as error:
            raise click.UsageError(f"--due {error}") from None
    return terms


def _write_rollout(
    render: Callable[["Export"], str],
    format_warnings: Callable[["Export"], list[Notice]],
    *,
    plan: str | None,
    target: str | None,
    run: str | None,
    include_doubted: bool,
    out: str,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Write the fixes in the format that the first two arguments make. The rest are `_rollout_options`."""
    from harness.export.steps import export_of
    from harness.rollout.plan import read_plan
    from harness.rollout.selection import Rollout, Selection, select

    if plan and (target or run or include_doubted):
        raise click.UsageError("--plan has chosen the fixes; leave out --target, --run and --include-doubted")
    settings = configuration.load(config, db)
    if plan:
        rollout = Rollout(plan=read_plan(expand_user(plan)), fixes=(), warnings=())
    else:
        wanted = Selection(target=target, run=run, doubted=include_doubted, with_secrets=True)
        with read_history(settings) as history:
            rollout = select(history, settings, clock.now(), wanted)
    exported = export_of(rollout, settings)
    text = render(exported)
    warnings = [*exported.warnings, *format_warnings(exported)]

    to_file = out != files.STDOUT
    # The JSON holds the text too, and must be alone on standard output.
    if to_file or not as_json:
        files.write(out, text.encode(), inputs=[*files.input_files(settings, config), plan])
    if as_json:
        fixes = [_as_json(entry) for entry in exported.entries]
        output.show_document(target=exported.twin, fixes=fixes, warnings=warnings, text=UnmaskedScript(text))
        return
    output.warn(warnings)
    if to_file:
        output.note(f"Wrote {pluralize(len(exported.entries), 'fix', 'fixes')} of {exported.twin} to {out}.")


def _as_json(entry: "Entry") -> dict[str, object]:
    return {
        "rule": entry.step.rule,
        "attempt": entry.fix and entry.fix.attempt,
        "run": entry.fix and entry.fix.run,
        "rebooted": entry.step.needs_reboot,
    }


def _read_stigs(file: str | None) -> list["Stig"]:
    from harness.scap.stig import read_stigs

    if file is None:
        return []
    return read_stigs(file)
