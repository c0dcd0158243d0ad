from textwrap import indent

import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import FILE, config_options, json_option
from harness.core.explanation import Explanation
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
@click.option("--rule", metavar="RULE", help="One rule, by any of its names. [default: all that fail]")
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
    changes = changes_of(read_script(fix)) if fix else ()
    scan = read_results(results, host)
    rules = [scan.find(rule)] if rule else [found for found in scan.rules.values() if found.result.failing]
    explained = [(found, explain_rule(scan, found, changes)) for found in rules]
    if as_json:
        output.show_document(
            rules=[
                {"rule": found.rule, "title": found.title, "result": found.result, "explanation": explanation}
                for found, explanation in explained
            ]
        )
    else:
        output.show("\n\n".join(_block(scan, *pair) for pair in explained) or "No rule fails.")


def _block(scan: Results, found: RuleResult, explanation: Explanation | None) -> str:
    heading = f"{short_name(found.rule)}: {found.result}" + (f" ({found.title})" if found.title else "")
    text = explanation.text if explanation else hollow_pass(scan, found) or "There is nothing to explain."
    return f"{one_line(heading)}\n{indent(text, '  ')}"
