"""`harness gate`, for a terminal and as test results."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from harness.core.evidence import Result
from harness.core.names import short_name
from harness.core.text import counted, listed, one_line
from harness.queries.gate import GatedRule, GatedTarget, GateStatus
from harness.report import waivers
from harness.report.across import Account, SharedRule, by_rule
from harness.report.figures import day, to_minute
from harness.report.scans import tailoring_sentence
from harness.scap.junit import JunitCase, JunitOutcome, as_junit

_MOST_ACCOUNTS = 2
"""How many different explanations of one rule are printed."""
_IN_WORDS = {
    GateStatus.FAILED: "failed",
    GateStatus.WAIVED: "waived",
    GateStatus.BELOW: "failed below the severity",
    GateStatus.DOUBTED: "doubted",
    GateStatus.PASSED: "passed",
    GateStatus.NOT_CHECKED: "not applicable or not checked",
}


def as_text(targets: Sequence[GatedTarget]) -> str:
    """A line for each target, and then each rule that fails or is waived, once for all of them."""
    blocks = ["\n".join(line for target in targets for line in _overview(target))]
    for status in (GateStatus.FAILED, GateStatus.WAIVED):
        found = [
            (target.target, rule, Account(rule.result, _notes(rule), rule.explanation))
            for target in targets
            for rule in target.having(status)
        ]
        blocks += [_rule(status, rule, name_targets=len(targets) > 1) for rule in by_rule(found)]
    doubted = [short_name(rule.rule) for target in targets for rule in target.having(GateStatus.DOUBTED)]
    if doubted:
        blocks.append(
            one_line(f"Doubted, which counts only with --strict: {listed(list(dict.fromkeys(doubted)))}")
        )
    return "\n\n".join([*blocks, _verdict(targets)])


def _overview(target: GatedTarget) -> Iterator[str]:
    if target.cannot_judge and not target.rules:
        yield one_line(f"{target.target}: not judged")
        return
    counts = {words: len(target.having(status)) for status, words in _IN_WORDS.items()}
    counts[_IN_WORDS[GateStatus.NOT_CHECKED]] -= target.after_boot
    counts["waiting for a boot"] = target.after_boot
    tally = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
    yield one_line(f"{target.target}, as of {to_minute(target.time or '')}: {tally or 'no rules'}")
    if target.tailoring:
        yield indent(one_line(tailoring_sentence(target.tailoring)), "  ")


def _rule(status: GateStatus, rule: SharedRule, *, name_targets: bool) -> str:
    lines = [one_line(f"{status.upper()} {_name(rule)}: {_summary(rule)}")]
    accounts = sorted(rule.accounts.items(), key=lambda item: -len(item[1]))
    for account, targets in accounts[:_MOST_ACCOUNTS]:
        details = _details(status, account.notes, account.explanation)
        if name_targets:
            details = f"{one_line(f'On {listed(targets)}:')}\n{indent(details, '  ')}".rstrip()
        if details:
            lines.append(indent(details, "  "))
    if others := [target for _, targets in accounts[_MOST_ACCOUNTS:] for target in targets]:
        lines.append(indent(one_line(f"Also on {listed(others)}; give --target for the details."), "  "))
    return "\n".join(lines)


def _verdict(targets: Sequence[GatedTarget]) -> str:
    failing = [target for target in targets if target.having(GateStatus.FAILED)]
    if failing:
        rules = {rule.rule for target in failing for rule in target.having(GateStatus.FAILED)}
        where = f", on {counted(len(failing), 'target')}" if len(targets) > 1 else ""
        return f"The gate fails: {counted(len(rules), 'rule')} to fix or waive{where}."
    if waiting := {rule.rule for target in targets for rule in target.rules if rule.waits_for_boot}:
        return f"The gate passes, with {counted(len(waiting), 'rule')} still to check after a boot."
    return "The gate passes."


def _name(rule: GatedRule | SharedRule) -> str:
    if rule.references:
        return f"{short_name(rule.rule)} ({', '.join(rule.references)})"
    return short_name(rule.rule)


def _summary(rule: GatedRule | SharedRule) -> str:
    result = rule.result or "not scanned as the host was left"
    return f"{result}, severity {rule.severity}. {rule.title}".rstrip()


def _notes(rule: GatedRule) -> tuple[str, ...]:
    notes = []
    if rule.waiver:
        notes.append(waivers.sentence(rule.waiver))
    if rule.left_out_since:
        notes.append(
            f"It failed on {day(rule.left_out_since)}, and later scans have left it out. "
            "Scan it again, or waive it."
        )
    notes += [f"Doubted: {one_line(doubt)}" for doubt in rule.doubts]
    if rule.after_boot and not rule.not_in_force:
        notes.append(f"In a root folder, {rule.after_boot.in_words}.")
    return tuple(notes)


def _details(status: GateStatus, notes: Sequence[str], explanation: str | None) -> str:
    if explanation and status is not GateStatus.WAIVED:
        return "\n".join([*notes, explanation])
    return "\n".join(notes)


def as_test_results(targets: Sequence[GatedTarget]) -> bytes:
    """A suite for each target, and a case for each rule. Only what fails the gate is red."""
    suites = {}
    for target in targets:
        cases = [_case(rule) for rule in target.rules]
        if target.cannot_judge:
            cases.append(JunitCase("scan", "error", target.cannot_judge))
        if target.tailoring:
            cases.append(JunitCase("tailoring", "skipped", tailoring_sentence(target.tailoring)))
        suites[target.target] = cases
    return as_junit(suites)


def _case(rule: GatedRule) -> JunitCase:
    message = f"{_IN_WORDS[rule.status]}: {_summary(rule)}"
    return JunitCase(
        _name(rule), _outcome(rule), message, _details(rule.status, _notes(rule), rule.explanation)
    )


def _outcome(rule: GatedRule) -> JunitOutcome | None:
    if rule.status is GateStatus.PASSED:
        return None
    if rule.status is not GateStatus.FAILED:
        return "skipped"
    if rule.result in (Result.ERROR, Result.UNKNOWN):
        return "error"
    return "failure"
