"""`harness report` and its subcommands. Each reads the history through one module of `harness.reports`."""

from collections.abc import Callable

import click
from msgspec.structs import asdict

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
    read_history,
    target_option,
    warn_if_unknown_target,
)
from harness.core.masking import masked
from harness.reports import build, changes, controls, drift, gaps, run
from harness.reports.target import drifts_in
from harness.scap.citations import Framework, read_cci_list
from harness.tuning import scores, symptoms
from harness.tuning.episodes import read_episodes, select
from harness.tuning.measures import measure, read_slim_episodes
from harness.tuning.scores import UNUSED_FIELDS, GroupBy, grade

# Without `--run`, a report covers each target's latest run, and a measurement covers all runs.
latest_run_option = click.option(
    "--run",
    "run_id",
    metavar="ID",
    help="`last`, an id, or the start of one. [default: each target's latest]",
)
_only_run_option = click.option(
    "--run", "run_id", metavar="ID", help="Only this run: `last`, an id, or the start of one."
)
_cci_list_option = click.option(
    "--cci-list",
    type=FILE,
    metavar="FILE",
    help="DISA's U_CCI_List.xml, for the NIST controls of its content.",
)


def _format_option(other: str) -> Callable[[Command], Command]:
    """Return `--format`, which takes text, JSON and one other."""
    choices = click.Choice(["text", other, "json"])
    return click.option(
        "--format", "format_", type=choices, default="text", show_default=True, help="The output format."
    )


@click.group(
    cls=LazyGroup,
    package=__name__,
    sections={
        "After a run": ("run", "html", "controls", "drift", "changes", "gaps"),
        "Tune a model": ("loop", "workers"),
    },
)
def report() -> None:
    """Read the history: gaps, a night's results, and how well the loop works."""


@report.command("run")
@latest_run_option
@target_option
@config_options
@json_option
def report_run(
    run_id: str | None, target: str | None, config: str | None, db: str | None, as_json: bool
) -> None:
    """Show what a run changed, and what it left for a person."""
    settings = configuration.load(config, db)
    with read_history(settings) as history:
        found = build.find(history, settings, clock.now(), escape_name(target), run_id)
    if as_json:
        output.show_document(targets=found)
    else:
        output.show(run.as_text(found))


@report.command("html")
@latest_run_option
@click.option(
    "--out", required=True, type=FILE, metavar="FILE", help="Where to write the page; - for stdout."
)
@target_option
@_cci_list_option
@config_options
def report_html(
    run_id: str | None, out: str, target: str | None, cci_list: str | None, config: str | None, db: str | None
) -> None:
    """Write the report of a run as one page that needs no network."""
    from harness.reports.html import as_html  # No other report needs Jinja.

    settings = configuration.load(config, db)
    ccis = read_cci_list(cci_list) if cci_list else None
    now = clock.now()
    with read_history(settings) as history:
        found = build.require(history, settings, now, escape_name(target), run_id)
        by_control = controls.find(history, found, is_named_run=bool(run_id), cci_list=ccis)
    page = as_html(masked(found), masked(by_control), now)
    files.write(out, page.encode(), inputs=[*files.input_files(settings, config), cci_list])


@report.command("controls")
@click.option(
    "--framework",
    required=True,
    type=click.Choice([framework.value for framework in Framework], case_sensitive=False),
    help="NIST SP 800-53 controls, or the numbers of a CIS Benchmark.",
)
@latest_run_option
@target_option
@_cci_list_option
@_format_option("csv")
@config_options
@json_option
def report_controls(
    framework: str,
    run_id: str | None,
    target: str | None,
    cci_list: str | None,
    format_: str,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Show the status of each control that the profile's rules cite.

    A control is met only if each of those rules passes or does not apply, and none is waived or doubted.
    """
    ccis = read_cci_list(cci_list) if cci_list else None
    settings = configuration.load(config, db)
    with read_history(settings) as history:
        reports = build.require(history, settings, clock.now(), escape_name(target), run_id)
        found = controls.find(
            history, reports, [Framework(framework)], is_named_run=bool(run_id), cci_list=ccis
        )
    output.warn(warning for each in found for warning in each.warnings)
    if as_json or format_ == "json":
        output.show_document(targets=found)
    elif format_ == "csv":
        output.show(controls.as_csv(masked(found)))
    else:
        output.show(controls.as_text(found))


@report.command("drift")
@latest_run_option
@target_option
@config_options
@json_option
def report_drift(
    run_id: str | None, target: str | None, config: str | None, db: str | None, as_json: bool
) -> None:
    """Show what passed last time and has failed since, and why.

    A run is compared with the last scan before it began. A rule's platform test is not compared, so a rule
    that new content makes applicable is attributed to the host.
    """
    settings = configuration.load(config, db)
    with read_history(settings, mention_empty=True) as history:
        found = drifts_in(build.find(history, settings, clock.now(), escape_name(target), run_id))
    if as_json:
        output.show_document(targets=found)
    else:
        output.show(drift.as_text(found))


@report.command("changes")
@latest_run_option
@target_option
@click.option("--reverted", is_flag=True, help="Also list what the reverted fixes changed.")
@_format_option("markdown")
@config_options
@json_option
def report_changes(
    run_id: str | None,
    target: str | None,
    reverted: bool,
    format_: str,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """List what each fix really changed on the host, with diffs, for a change board."""
    settings = configuration.load(config, db)
    with read_history(settings) as history:
        reports = build.find(history, settings, clock.now(), escape_name(target), run_id, runs_first=True)
    found = [changes.changes_in(each, reverted=reverted) for each in reports]
    if as_json or format_ == "json":
        output.show_document(targets=found)
    elif format_ == "markdown":
        output.show(changes.as_markdown(masked(found)))
    else:
        output.show(changes.as_text(found))


@report.command("gaps")
@click.option("--all", "resolved", is_flag=True, help="Add the gaps that an ACCEPT has resolved.")
@target_option
@click.option(
    "--format",
    "format_",
    type=click.Choice(["table", "json", "csv", "markdown"]),
    default="table",
    show_default=True,
    help="The output format.",
)
@config_options
@json_option
def report_gaps(
    resolved: bool, target: str | None, format_: str, config: str | None, db: str | None, as_json: bool
) -> None:
    """List the rules on which the scanner rejects approach after approach."""
    settings = configuration.load(config, db)
    with read_history(settings, mention_empty=True) as history:
        found = gaps.find(history, settings, clock.now(), escape_name(target), resolved=resolved)
        if not found:
            warn_if_unknown_target(history, target)
    if as_json or format_ == "json":
        output.show_document(gaps=found)
    elif format_ == "csv":
        output.show(gaps.as_csv(masked(found)))
    elif format_ == "markdown":
        output.show(gaps.as_markdown(masked(found)))
    else:
        output.show(gaps.as_text(found))


@report.command("loop")
@target_option
@_only_run_option
@config_options
@json_option
def report_loop(
    target: str | None, run_id: str | None, config: str | None, db: str | None, as_json: bool
) -> None:
    """Show where the attempts, time and tokens went, and the symptoms that this reveals."""
    with read_history(configuration.load(config, db)) as history:
        selection = select(history, target, run_id)
        episodes = read_slim_episodes(history, selection)
        measures = measure(history, selection, episodes)
        if not measures.attempts:
            warn_if_unknown_target(history, target)
    found = symptoms.find_symptoms(measures, episodes)
    if as_json:
        output.show_document(**asdict(measures), symptoms=found)
    else:
        output.show(symptoms.as_text(measures, found))


@report.command("workers")
@click.option(
    "--by",
    type=click.Choice([by.value for by in GroupBy]),
    default="worker",
    show_default=True,
    help="Whether to score each worker or each model.",
)
@target_option
@_only_run_option
@config_options
@json_option
def report_workers(
    by: str, target: str | None, run_id: str | None, config: str | None, db: str | None, as_json: bool
) -> None:
    """Score each worker or model, and name the change to its prompt that would help.

    A score is the mean over a worker's rules. An ACCEPT earns 0.80, or 0.50 on a late retry. Otherwise a fix
    earns up to 0.45 if it touched what the scanner reads, and 0.20 if not. Each kind of tool used adds 0.05,
    up to 0.20. A repeat costs 0.08, or 0.20 if late, and a fix that broke health or was withdrawn costs 0.20.
    Late means past half the attempts. Later workers get harder rules, so read the columns before you follow
    the advice.
    """
    settings = configuration.load(config, db)
    budget = settings.run.rule_attempts
    with read_history(settings) as history:
        selection = select(history, target, run_id)
        grades = grade(read_episodes(history, selection, unread=UNUSED_FIELDS), GroupBy(by), budget)
        if not grades:
            warn_if_unknown_target(history, target)
    if as_json:
        output.show_document(by=by, assumed_budget=budget, workers=grades)
    else:
        output.show(scores.as_text(grades, GroupBy(by), budget))
