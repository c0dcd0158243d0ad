"""`harness gate`."""

import click

from harness import clock
from harness import config as configuration
from harness.cli import files, output
from harness.cli.options import FILE, config_options, json_option, read_history
from harness.config import DEFAULT_TARGET, Config
from harness.config.types import parse_age
from harness.core.evidence import Notice
from harness.core.names import SEVERITIES
from harness.core.text import escape_controls, join_items
from harness.errors import HarnessError
from harness.reports import build
from harness.reports.gate import (
    GatedTarget,
    GatePolicy,
    GateStatus,
    as_junit_xml,
    as_text,
    judge,
    judge_history,
    severity_warnings,
)
from harness.reports.waivers import Waivers
from harness.scans.importing import scan_to_judge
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
    type=click.Choice(SEVERITIES, case_sensitive=False),
    default=SEVERITIES[0],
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

    A target cannot be judged if it has no scan of a whole profile within --max-age, has no kernel package and
    is not marked as a container, has no rule that passes or fails, or has an unfinished run or undo. Scans
    made with `oscap --rule` are enough only for rules that --rule names in full.

    What site.toml attests as open counts as failing.

    A rule with no severity counts as medium, and `--severity high` exits 2 if no rule has one. With
    --results, the target's history still adds its waivers, its undone fixes and the passes that are known not
    to be in force.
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
    names = list(dict.fromkeys(map(escape_controls, named)))
    inputs = [*files.input_files(settings, config), results]
    try:
        if results:
            gated = [_judge_file(settings, results, host, next(iter(names), None), policy)]
        else:
            with read_history(settings) as history:
                gated = judge_history(history, settings, names, policy)
    except HarnessError as error:
        if junit:  # Or a pipeline would show the file of an earlier run, in which all may pass.
            unread = GatedTarget(target=join_items(names) or DEFAULT_TARGET, cannot_judge=error.message)
            files.write(junit, as_junit_xml([unread]), inputs=inputs)
        raise

    if junit:
        files.write(junit, as_junit_xml(gated), inputs=inputs)
    passed = not any(each.rules_with(GateStatus.FAILED) for each in gated)
    unjudged = [f"{each.target}: {each.cannot_judge}" for each in gated if each.cannot_judge]
    if passed and unjudged:
        raise HarnessError("nothing_to_judge", f"cannot judge {join_items(unjudged)}")
    warnings = [Notice("nothing_to_judge", f"cannot judge {why}") for why in unjudged]
    warnings += severity_warnings(gated, severity)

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


def _judge_file(
    settings: Config, file: str, host: str | None, target: str | None, policy: GatePolicy
) -> GatedTarget:
    results = read_results(file, host)
    for rule in results.rules.values():
        if rule.parse_error:
            raise HarnessError("results_unreadable", f"cannot read {results.name}: {rule.parse_error}")
    with read_history(settings) as history:
        scan = scan_to_judge(history, results, target, settings)
        current = build.of_file(history, scan, Waivers(history, settings, policy.now, results))
        return judge(history, current, settings, policy)
