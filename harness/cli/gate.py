"""`harness gate`."""

from collections.abc import Iterator, Sequence

import click

from harness import clock
from harness import config as configuration
from harness.cli import files, output
from harness.cli.options import FILE, as_stored, config_options, json_option, reading
from harness.config import DEFAULT_TARGET, Config
from harness.core.evidence import Notice
from harness.core.severity import LEVELS, rank
from harness.core.text import counted, inert, listed
from harness.errors import HarnessError
from harness.queries import gate as gating
from harness.queries import reports, targets
from harness.queries.gate import GatedTarget, GatePolicy, GateStatus
from harness.queries.target_report import Progress
from harness.report.gate import as_test_results, as_text
from harness.scap.results import read_results
from harness.store.history import History

_SOMETHING_FAILS = 1


@click.command()
@click.option("--results", type=FILE, metavar="FILE", help="Judge this scan. [default: each target's latest]")
@click.option("--host", metavar="NAME", help="Which host, if the results hold several.")
@click.option("--target", metavar="NAME", help="Only this target. With --results, whose waivers count.")
@click.option(
    "--severity",
    type=click.Choice(LEVELS, case_sensitive=False),
    default=LEVELS[0],
    help="Only rules of this severity or a higher one can fail it. [default: all]",
)
@click.option("--rule", "rules", metavar="RULE", multiple=True, help="Only these rules. Repeatable.")
@click.option("--strict", is_flag=True, help="Count doubted passes and unknown results as failures.")
@click.option("--junit", type=FILE, metavar="FILE", help="Also write JUnit XML there.")
@config_options
@json_option
def gate(
    results: str | None,
    host: str | None,
    target: str | None,
    severity: str,
    rules: tuple[str, ...],
    strict: bool,
    junit: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> int:
    """Fail if a rule fails that nobody has waived. Scans nothing, and records nothing.

    Exits 0 if none does, 1 if one does, and 2 for bad input or if there is nothing to judge.
    """
    # A variable that is not set must not have the gate judge something else.
    if "" in (results, target, junit):
        raise click.UsageError("--results, --target or --junit is empty")
    if host and not results:
        raise click.UsageError("--host picks among the hosts of --results; to pick a target, give --target")
    if junit == files.STDOUT:
        raise click.UsageError("--junit takes a file, since the verdict goes to standard output")
    settings = configuration.load(config, db)
    policy = GatePolicy(severity, strict, rules)
    inputs = [*files.inputs_of(settings, config), results]
    try:
        if results:
            gated, warnings = _on_results(settings, results, host, as_stored(target), policy)
        else:
            gated, warnings = _on_history(settings, as_stored(target), policy)
    except HarnessError as error:
        if junit:  # Or a pipeline would show the file of an earlier run, in which all may pass.
            files.write(junit, as_test_results([_unjudged(target, error)]), inputs=inputs)
        raise

    if junit:
        files.write(junit, as_test_results(gated), inputs=inputs)
    passed = not any(each.having(GateStatus.FAILED) for each in gated)
    unjudged = [f"{each.target}: {each.cannot_judge}" for each in gated if each.cannot_judge]
    if passed and unjudged:
        raise HarnessError("nothing_to_judge", f"cannot judge {listed(unjudged)}")
    warnings += [Notice("nothing_to_judge", f"cannot judge {why}") for why in unjudged]
    warnings += _blind_spots(gated, severity)

    with output.best_effort():
        output.warn(warnings)
        if as_json:
            output.show_document(passed=passed, targets=gated, warnings=warnings)
        else:
            output.show(as_text(gated))
    return 0 if passed else _SOMETHING_FAILS


def _unjudged(target: str | None, error: HarnessError) -> GatedTarget:
    name = target or DEFAULT_TARGET
    return GatedTarget(
        target=name, time=None, profile=None, tailoring=None, cannot_judge=error.message, rules=()
    )


def _on_results(
    settings: Config, file: str, host: str | None, target: str | None, policy: GatePolicy
) -> tuple[list[GatedTarget], list[Notice]]:
    results = read_results(file, host)
    for rule in results.rules.values():
        if rule.fault:
            raise HarnessError("results_unreadable", f"cannot read {results.name}: {rule.fault}")
    now = clock.now()
    with reading(settings) as history:
        target = target or _target_of(history, inert(results.host or DEFAULT_TARGET))
        report = next(iter(reports.find(history, now, target)), None)
        return [gating.on_results(history, now, target, results, report, policy)], []


def _target_of(history: History, host: str) -> str:
    """Never merely the only target: its waivers would pass another host's scan."""
    known = targets.known(history)
    if host in known:
        return host
    of_host = [name for name in known if any(scan.host == host for scan in history.scans.summaries(name))]
    if len(of_host) == 1:
        return of_host[0]
    return host


def _on_history(
    settings: Config, target: str | None, policy: GatePolicy
) -> tuple[list[GatedTarget], list[Notice]]:
    now = clock.now()
    with reading(settings) as history:
        found = reports.require(history, now, target, None)
        gated = [gating.on_report(history, report, policy) for report in found]

    warnings = []
    for report in found:
        if report.progress in (Progress.STOPPED, Progress.UNFINISHED) or (
            report.run and not report.confirmed
        ):
            message = (
                f"the last run on {report.target} has no closing scan; its first scan and fixes are judged"
            )
            warnings.append(Notice("run_unconfirmed", message))
    judged = {report.target for report in found}
    missing = [each.name for each in settings.targets if each.name and each.name not in judged]
    if missing and target is None:
        warnings.append(Notice("not_scanned", f"the history has nothing on {listed(missing)}, of the config"))
    return gated, warnings


def _blind_spots(gated: Sequence[GatedTarget], severity: str) -> Iterator[Notice]:
    for each in gated:
        checked = [rule for rule in each.rules if rule.status is not GateStatus.NOT_CHECKED]
        if checked and all(rank(rule.severity) < rank(severity) for rule in checked):
            yield Notice("none_at_severity", f"no rule checked on {each.target} is of severity {severity}")
        if unrated := [rule for rule in each.having(GateStatus.BELOW) if rule.severity not in LEVELS]:
            failing = counted(len(unrated), "failing rule")
            yield Notice(
                "severity_unknown", f"medium stands in for the severity of {failing} on {each.target}"
            )
