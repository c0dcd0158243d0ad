"""`harness fix`: a script for what fails, from a results file alone."""

from collections.abc import Sequence

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import FILE, config_options, json_option
from harness.core.masking import Runnable
from harness.core.names import short_name
from harness.core.text import one_line
from harness.explain.conflicts import conflict_in_words
from harness.fixes.edits import script_of_several
from harness.fixes.proposals import RuleFix, fixes_for
from harness.scap.results import read_results
from harness.scap.rule_results import RuleResult


@click.command()
@click.option("--results", required=True, type=FILE, metavar="FILE", help="ARF results.")
@click.option(
    "--rule",
    "names",
    multiple=True,
    metavar="RULE",
    help="A name, reference or pattern. Repeatable. [default: all that are open]",
)
@click.option("--host", metavar="NAME", help="Which host, if the results hold several.")
@config_options
@json_option
def fix(
    results: str, names: Sequence[str], host: str | None, config: str | None, db: str | None, as_json: bool
) -> None:
    """Print a script that is worked out from the scan's evidence. Runs nothing."""
    configuration.load(config, db)
    scan = read_results(results, host)
    named: dict[str, RuleResult] = {}
    for name in names:
        named |= {rule.rule: rule for rule in scan.find_all(name)}
    fixes = fixes_for(
        scan, list(named.values()) or [rule for rule in scan.rules.values() if rule.result.is_open]
    )
    if as_json:
        output.show_document(fixes=[_as_json(each) for each in fixes])
        return
    edits = {short_name(each.rule): each.derivation.edits for each in fixes if each.derivation.edits}
    if edits:
        click.echo(script_of_several(edits), nl=False)
    asking: dict[str, list[str]] = {}
    for each in fixes:
        if question := _question(each):
            asking.setdefault(question, []).append(short_name(each.rule))
    for question, rules in asking.items():
        output.note(one_line(f"{', '.join(rules)}: {question}"))
    if not fixes:
        output.note("No rule fails.")


def _question(fix: RuleFix) -> str | None:
    if fix.conflicts_with:
        return conflict_in_words(fix.rule, fix.conflicts_with, fix.disputed)
    return fix.derivation.needs_person


def _as_json(fix: RuleFix) -> dict[str, object]:
    return {
        "rule": fix.rule,
        "script": fix.derivation.script and Runnable(fix.derivation.script),
        "needs_person": _question(fix),
        "conflicts_with": fix.conflicts_with,
    }
