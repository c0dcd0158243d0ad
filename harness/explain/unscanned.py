"""Explain a result that has no OVAL evidence behind it."""

from harness.core.explanation import Cause, Finding
from harness.explain.remark import Remark
from harness.explain.wording import listed, quote, sentence, visible
from harness.scap.oval import Outcome
from harness.scap.platforms import Platform
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_OVAL = "http://oval.mitre.org/XMLSchema/oval-definitions-5"
_SCRIPT = "http://open-scap.org/page/SCE"


def not_applicable(results: Results, rule: RuleResult) -> Remark:
    """A rule applies if, at its own level and each above it, one of the platforms named there holds."""
    content, source = results.content, results.content.rules.get(rule.rule)
    holders = [*(source.groups if source else ()), *(item.get("id", "") for item in content.benchmarks)]
    levels = [source.platforms if source else (), *(content.platforms.get(id_, ()) for id_ in holders)]
    conditions = [
        Platform("", parts=tuple(map(results.platforms.named, level)), needs_all=False)
        for level in levels
        if level
    ]
    failed = [condition for condition in conditions if _holds(results, condition) is False]
    unsure = [condition for condition in conditions if _holds(results, condition) is None]
    wanted = listed(_in_words(results, condition) for condition in failed or unsure)
    if failed:
        headline = f"The rule applies only where {wanted} holds. Here it does not hold, so no check ran."
        finding = Finding(Cause.NOT_APPLICABLE, "this system", wanted, "does not hold")
        return Remark(headline, finding, says_wanted=True)
    finding = Finding(Cause.NOT_APPLICABLE, "this system", wanted or "a platform that the rule is for", "")
    hint = None if results.oval else "Scan with --results-arf to learn which condition failed."
    return Remark("The scanner judged that the rule does not apply to this system.", finding).noting(hint)


def not_checked(results: Results, rule: RuleResult) -> Remark:
    source = results.content.rules.get(rule.rule)
    systems = set(source.check_systems if source else ())
    hint = None
    if source and source.role == "unchecked":
        why = "the content gives it the role `unchecked`"
    elif _OVAL in systems:
        why = "its OVAL content could not be loaded"
        hint = "If that content is remote, scan with --fetch-remote-resources or --local-files."
    elif _SCRIPT in systems:
        why = "its check is a script, and this scanner has no script check engine (SCE)"
    elif source:
        why = "it has no automated check"
        hint = "No fix can make it pass; a person has to check it."
    else:
        why = "it found no check that it can run"
    finding = Finding(Cause.NOT_CHECKED, "the content", "a check that the scanner can run", why)
    return Remark(f"The scanner did not check this rule: {why}.", finding, says_wanted=True).noting(
        hint or next(iter(_messages(rule)), None)
    )


def without_evidence(results: Results, rule: RuleResult) -> Remark:
    """What the rule asks for in the content's words, with whatever the scanner printed."""
    source = results.content.rules.get(rule.rule)
    # DISA's descriptions are discussion in escaped markup, and its titles state the requirement.
    description = source.description if source and not source.description.startswith("<") else ""
    wanted = visible(" ".join((description or rule.title).split()), 500) or "a pass"
    printed = [line for check in rule.checks for line in check.output.splitlines() if line.strip()]
    found = visible(" | ".join(printed[-5:]), 400)
    finding = Finding(Cause.NO_EVIDENCE, "the rule's check", wanted, found)
    if printed:
        return Remark(f"The rule's check script gave the result {quote(rule.result)}.", finding)
    headline = f"The result is {quote(rule.result)}, and the file holds no OVAL evidence of why."
    hint = None if results.oval else "Scan with `oscap xccdf eval --results-arf FILE` to get it."
    return Remark(headline, finding).noting(*_messages(rule), hint)


def _messages(rule: RuleResult) -> list[str]:
    said = [" ".join(message.split()) for message in rule.messages if message.strip()]
    return [sentence(f"The scanner said: {visible(message)}") for message in said[:2]]


def _holds(results: Results, platform: Platform) -> bool | None:
    if platform.definition:
        trees = [tree for report in results.oval.values() for tree in report.trees(platform.definition, {})]
        verdicts = [
            tree.outcome is Outcome.TRUE for tree in trees if tree.outcome is not Outcome.NOT_EVALUATED
        ]
        return any(verdicts) if verdicts else None
    parts = [_holds(results, part) for part in platform.parts]
    if (not platform.needs_all) in parts:  # One part settles it.
        return platform.needs_all == platform.negate
    return None if None in parts or not parts else platform.needs_all != platform.negate


def _in_words(results: Results, platform: Platform) -> str:
    if not platform.parts:
        return quote(platform.title, 100)
    # Parts that are as they should be explain nothing.
    parts = [part for part in platform.parts if _holds(results, part) is platform.negate] or platform.parts
    words = listed((_in_words(results, part) for part in parts), 4, "and" if platform.needs_all else "or")
    return f"not ({words})" if platform.negate else words
