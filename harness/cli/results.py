"""The commands that need only a results file, and record nothing: `explain` and `fix`."""

from collections.abc import Sequence
from textwrap import indent
from typing import TypedDict

import click

from harness import config as configuration
from harness import explain as explanations
from harness.cli import output
from harness.cli.options import FILE, config_options, json_option
from harness.core.evidence import Result
from harness.core.explanation import Explanation
from harness.core.fix import Change
from harness.core.masking import UnmaskedScript
from harness.core.names import short_name
from harness.core.text import one_line
from harness.explain.conflicts import conflict_in_words
from harness.fixes.derive import RuleFix, fixes_for
from harness.programs.edits import script_of_several
from harness.readers.source import read_script
from harness.scap.results import Results, read_results
from harness.scap.rule_results import RuleResult
from harness.shell import changes_of

_NOTHING_FAILS = "No rule fails."
_RULE_HELP = "A rule's name or id, a reference such as CCE-90800-4 or 'CIS 5.1.20', or a pattern: 'sshd_*'."
_RULE_DEFAULT = "[default: every rule that is fail, error or unknown]"

_host_option = click.option("--host", metavar="NAME", help="Which host, if the results hold several.")


class ExplainedRule(TypedDict):
    rule: str
    title: str
    result: Result
    explanation: Explanation | None


class DerivedFix(TypedDict):
    """A fix has either a script or, in `needs_person`, a question."""

    rule: str
    script: str | None
    needs_person: str | None
    conflicts_with: str | None


@click.command()
@click.option(
    "--results",
    required=True,
    type=FILE,
    metavar="FILE",
    help="The scan's results, or - for stdin. ARF has the evidence, and XCCDF very little of it.",
)
@click.option("--rule", metavar="RULE", help=f"{_RULE_HELP} {_RULE_DEFAULT}")
@click.option("--fix", type=FILE, metavar="FILE", help="A fix script, to compare with what the check reads.")
@_host_option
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
    """Say why rules fail: what the scanner wanted, where it looked and what it found.

    It reads only the files that you give it, and records nothing.
    """
    configuration.load(config, db)
    changes: Sequence[Change] = ()
    if fix:
        changes = changes_of(read_script(fix))
    scan = read_results(results, host)
    rules = _select_rules(scan, [rule] if rule else [])
    if as_json:
        output.show_document(rules=[_explanation_json(scan, each, changes) for each in rules])
    else:
        blocks = [_explanation_text(scan, each, changes) for each in rules]
        output.show("\n\n".join(blocks) or _NOTHING_FAILS)


@click.command()
@click.option(
    "--results", required=True, type=FILE, metavar="FILE", help="The scan's results as ARF, or - for stdin."
)
@click.option(
    "--rule", "names", multiple=True, metavar="RULE", help=f"{_RULE_HELP} Repeatable. {_RULE_DEFAULT}"
)
@_host_option
@config_options
@json_option
def fix(
    results: str, names: Sequence[str], host: str | None, config: str | None, db: str | None, as_json: bool
) -> None:
    """Print a bash script that fixes the failing rules, derived from the scan's evidence.

    It runs nothing. What a person has to decide goes to stderr. The script is safe to run twice, but
    nothing guards the host outside `harness run`, so read it first. Secrets in it are not masked.
    """
    configuration.load(config, db)
    scan = read_results(results, host)
    fixes = fixes_for(scan, _select_rules(scan, names))
    if as_json:
        output.show_document(fixes=[_fix_json(each) for each in fixes])
    elif fixes:
        _show_script(fixes)
        _show_questions(fixes)
    else:
        output.note(_NOTHING_FAILS)


def _select_rules(scan: Results, names: Sequence[str]) -> list[RuleResult]:
    """Return the rules that match any of the names or, with no name, those that are open."""
    if not names:
        return [rule for rule in scan.rules.values() if rule.result.is_open]
    by_id: dict[str, RuleResult] = {}
    for name in names:
        by_id |= {rule.rule: rule for rule in scan.find_all(name)}
    return list(by_id.values())


def _explanation_json(scan: Results, rule: RuleResult, changes: Sequence[Change]) -> ExplainedRule:
    explanation = explanations.explain(scan, rule, changes)
    return {"rule": rule.rule, "title": rule.title, "result": rule.result, "explanation": explanation}


def _explanation_text(scan: Results, rule: RuleResult, changes: Sequence[Change]) -> str:
    heading = f"{short_name(rule.rule)}: {rule.result}"
    if rule.title:
        heading += f" ({rule.title})"
    if explanation := explanations.explain(scan, rule, changes):
        text = explanation.text
    else:
        text = explanations.hollow_pass_warning(scan, rule) or "There is nothing to explain."
    return f"{one_line(heading)}\n{indent(text, '  ')}"


def _fix_json(fix: RuleFix) -> DerivedFix:
    return {
        "rule": fix.rule,
        "script": fix.derivation.script and UnmaskedScript(fix.derivation.script),
        "needs_person": _question(fix),
        "conflicts_with": fix.conflicts_with,
    }


def _show_script(fixes: Sequence[RuleFix]) -> None:
    edits = {short_name(each.rule): each.derivation.edits for each in fixes if each.derivation.edits}
    if edits:
        # Not through `output`, since a masked script would not work.
        click.echo(script_of_several(edits), nl=False)


def _show_questions(fixes: Sequence[RuleFix]) -> None:
    """Print each question once, with all the rules that raise it."""
    rules_by_question: dict[str, list[str]] = {}
    for each in fixes:
        if question := _question(each):
            rules_by_question.setdefault(question, []).append(short_name(each.rule))
    for question, rules in rules_by_question.items():
        output.note(one_line(f"{', '.join(rules)}: {question}"))


def _question(fix: RuleFix) -> str | None:
    if fix.conflicts_with:
        return conflict_in_words(fix.rule, fix.conflicts_with, fix.disputed)
    return fix.derivation.needs_person
