"""`harness explain`: why rules fail, from a results file alone."""

from collections.abc import Sequence
from textwrap import indent

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import FILE, config_options, json_option
from harness.core.fix import Change
from harness.core.names import short_name
from harness.core.text import one_line
from harness.explain import explain as explain_rule
from harness.explain import hollow_pass
from harness.fixes.shell import changes_of
from harness.readers.script import read_script
from harness.scap.results import Results, read_results
from harness.scap.rule_results import RuleResult


@click.command()
@click.option("--results", required=True, type=FILE, metavar="FILE", help="ARF results; XCCDF tells less.")
@click.option("--rule", metavar="RULE", help="A name, reference or pattern. [default: all that are open]")
@click.option("--fix", type=FILE, metavar="FILE", help="A fix script, to compare with what the check reads.")
@click.option("--host", metavar="NAME", help="Which host, if the results hold several.")
@config_options
@json_option
def explain(
    results: str,
    rule: str | None,
    fix: str | None,
    host: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Say what the scanner wanted, where it looked and what it found. Records nothing."""
    configuration.load(config, db)
    changes: Sequence[Change] = ()
    if fix:
        changes = changes_of(read_script(fix))
    scan = read_results(results, host)
    rules = _chosen_rules(scan, rule)
    if as_json:
        output.show_document(rules=[_as_json(scan, chosen, changes) for chosen in rules])
        return
    blocks = [_as_text(scan, chosen, changes) for chosen in rules]
    output.show("\n\n".join(blocks) or "No rule fails.")


def _chosen_rules(scan: Results, name: str | None) -> list[RuleResult]:
    if name:
        return scan.find_all(name)
    return [rule for rule in scan.rules.values() if rule.result.is_open]


def _as_json(scan: Results, rule: RuleResult, changes: Sequence[Change]) -> dict[str, object]:
    explanation = explain_rule(scan, rule, changes)
    return {"rule": rule.rule, "title": rule.title, "result": rule.result, "explanation": explanation}


def _as_text(scan: Results, rule: RuleResult, changes: Sequence[Change]) -> str:
    heading = f"{short_name(rule.rule)}: {rule.result}"
    if rule.title:
        heading += f" ({rule.title})"
    if explanation := explain_rule(scan, rule, changes):
        text = explanation.text
    else:
        text = hollow_pass(scan, rule) or "There is nothing to explain."
    return f"{one_line(heading)}\n{indent(text, '  ')}"
