"""`harness gate`."""

from collections.abc import Iterator, Sequence

import click

from harness import clock
from harness import config as configuration
from harness.cli import files, output
from harness.cli.options import FILE, config_options, json_option, reading
from harness.config import DEFAULT_TARGET, Config
from harness.config.types import parse_age
from harness.core.evidence import Notice
from harness.core.severity import LEVELS, rank
from harness.core.text import counted, inert, listed
from harness.errors import HarnessError
from harness.queries import gate as gating
from harness.queries import reports, targets
from harness.queries.gate import GatedTarget, GatePolicy, GateStatus
from harness.queries.waivers import Waivers
from harness.report.gate import as_test_results, as_text
from harness.scans.importing import given_scan
from harness.scap.results import read_results

_SOMETHING_FAILS = 1


@click.command()
@click.option("--results", type=FILE, metavar="FILE", help="Judge this scan. [default: each target's latest]")
@click.option("--host", metavar="NAME", help="Which host, if the results hold several.")
@click.option(
    "--target",
    "named",
    metavar="NAME",
    multiple=True,
    help="Only this target. Repeatable. With --results, whose scan it is.",
)
@click.option(
    "--severity",
    type=click.Choice(LEVELS, case_sensitive=False),
    default=LEVELS[0],
    help="Only rules of this severity or a higher one can fail it. [default: all]",
)
@click.option("--rule", "rules", metavar="RULE", multiple=True, help="Only these rules. Repeatable.")
@click.option("--strict", is_flag=True, help="Count doubted passes as failures.")
@click.option(
    "--max-age", metavar="AGE", help="The oldest scan to judge, as 12h or 30d. [default: gate.max_age]"
)
@click.option("--junit", type=FILE, metavar="FILE", help="Also write JUnit XML there.")
@config_options
@json_option
def gate(
    results: str | None,
    host: str | None,
    named: tuple[str, ...],
    severity: str,
    rules: tuple[str, ...],
    strict: bool,
    max_age: str | None,
    junit: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> int:
    """Fail if a rule fails that nobody has waived. Scans nothing, and records nothing.

    Exits 0 if none does, 1 if one does, and 2 for bad input or a target that cannot be judged.
    """
    # A variable that is not set must not have the gate judge something else.
    if "" in (results, junit, *named):
        raise click.UsageError("--results, --target or --junit is empty")
    if host and not results:
        raise click.UsageError("--host picks among the hosts of --results; to pick a target, give --target")
    if results and len(named) > 1:
        raise click.UsageError("--results is the scan of one target; give --target once")
    if junit == files.STDOUT:
        raise click.UsageError("--junit takes a file, since the verdict goes to standard output")
    settings = configuration.load(config, db)
    policy = GatePolicy(
        now=clock.now(), max_age=_max_age(max_age, settings), severity=severity, strict=strict, rules=rules
    )
    names = list(dict.fromkeys(map(inert, named)))
    inputs = [*files.inputs_of(settings, config), results]
    try:
        if results:
            gated = [_on_results(settings, results, host, next(iter(names), None), policy)]
        else:
            gated = _on_history(settings, names, policy)
    except HarnessError as error:
        if junit:  # Or a pipeline would show the file of an earlier run, in which all may pass.
            unread = GatedTarget(target=listed(names) or DEFAULT_TARGET, cannot_judge=error.message)
            files.write(junit, as_test_results([unread]), inputs=inputs)
        raise

    if junit:
        files.write(junit, as_test_results(gated), inputs=inputs)
    passed = not any(each.having(GateStatus.FAILED) for each in gated)
    unjudged = [f"{each.target}: {each.cannot_judge}" for each in gated if each.cannot_judge]
    if passed and unjudged:
        raise HarnessError("nothing_to_judge", f"cannot judge {listed(unjudged)}")
    warnings = [Notice("nothing_to_judge", f"cannot judge {why}") for why in unjudged]
    warnings += _blind_spots(gated, severity)

    with output.best_effort():
        output.warn(warnings)
        if as_json:
            output.show_document(passed=passed, targets=gated, warnings=warnings)
        else:
            output.show(as_text(gated))
    return 0 if passed else _SOMETHING_FAILS


def _max_age(given: str | None, settings: Config) -> str:
    if given is None:
        return settings.gate.max_age
    try:
        parse_age(given)
    except ValueError as error:
        raise click.UsageError(f"--max-age {error}") from None
    return given


def _on_results(
    settings: Config, file: str, host: str | None, target: str | None, policy: GatePolicy
) -> GatedTarget:
    results = read_results(file, host)
    for rule in results.rules.values():
        if rule.fault:
            raise HarnessError("results_unreadable", f"cannot read {results.name}: {rule.fault}")
    with reading(settings) as history:
        scan = given_scan(history, results, target, settings)
        current = reports.of_file(history, scan, Waivers(history, policy.now))
        return gating.judge(history, current, policy, container=settings.is_container(scan.summary.target))


def _on_history(settings: Config, named: Sequence[str], policy: GatePolicy) -> list[GatedTarget]:
    configured = [
        each.name or DEFAULT_TARGET for each in settings.targets if each.name or each.host or each.root
    ]
    gated = []
    with reading(settings) as history:
        known = targets.known(history)
        if not known:
            raise targets.not_found(None, known)
        waivers = Waivers(history, policy.now)
        for name in named or sorted({*known, *configured}):
            if name in known:
                current = reports.current(history, name, waivers)
                gated.append(
                    gating.judge_latest(history, current, policy, container=settings.is_container(name))
                )
            elif name in configured:
                why = "it is in the config, and has never been scanned; run `harness scan`"
                gated.append(GatedTarget(target=name, cannot_judge=why))
            else:
                raise targets.not_found(name, known)
    return gated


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
