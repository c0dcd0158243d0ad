"""`harness gate`, for a terminal and as test results."""

from collections.abc import Iterator, Sequence
from textwrap import indent

from harness.core.evidence import Result
from harness.core.names import short_name
from harness.core.text import counted, listed, one_line
from harness.queries.gate import GatedRule, GatedTarget, GateStatus
from harness.report import waivers
from harness.report.figures import to_minute
from harness.report.scans import tailoring_sentence
from harness.scap.junit import JunitCase, JunitOutcome, as_junit

_IN_WORDS = {
    GateStatus.FAILED: "failed",
    GateStatus.WAIVED: "waived",
    GateStatus.BELOW: "failed below the severity",
    GateStatus.DOUBTED: "doubted",
    GateStatus.PASSED: "passed",
    GateStatus.NOT_CHECKED: "not applicable or not checked",
}


def as_text(targets: Sequence[GatedTarget]) -> str:
    blocks = ["\n".join(_lines(target)) for target in targets]
    return "\n\n".join([*blocks, _verdict(targets)])


def _lines(target: GatedTarget) -> Iterator[str]:
    counts = []
    for status, words in _IN_WORDS.items():
        if rules := target.having(status):
            counts.append(f"{len(rules):,} {words}")
    time = to_minute(target.time) if target.time else "an unknown time"
    yield one_line(f"{target.target}, as of {time}: {', '.join(counts) or 'no rules'}")
    if target.tailoring:
        yield one_line(tailoring_sentence(target.tailoring))
    for rule in target.having(GateStatus.FAILED) + target.having(GateStatus.WAIVED):
        yield one_line(f"{rule.status.upper()} {_name(rule)}: {_summary(rule)}")
        if details := _details(rule):
            yield indent(details, "  ")
    if doubted := [short_name(rule.rule) for rule in target.having(GateStatus.DOUBTED)]:
        yield one_line(f"Doubted, which counts only with --strict: {listed(doubted)}")


def _verdict(targets: Sequence[GatedTarget]) -> str:
    failed = sum(len(target.having(GateStatus.FAILED)) for target in targets)
    if failed:
        return f"The gate fails: {counted(failed, 'rule')} to fix or waive."
    return "The gate passes."


def _name(rule: GatedRule) -> str:
    if rule.references:
        return f"{short_name(rule.rule)} ({', '.join(rule.references)})"
    return short_name(rule.rule)


def _summary(rule: GatedRule) -> str:
    result = rule.result or "not scanned as the host was left"
    return f"{result}, severity {rule.severity}. {rule.title}".rstrip()


def _details(rule: GatedRule) -> str:
    lines = []
    if rule.waiver:
        lines.append(waivers.sentence(rule.waiver))
    lines += [f"Doubted: {one_line(doubt)}" for doubt in rule.doubts]
    if rule.after_boot:
        lines.append(f"In a root folder, {rule.after_boot.in_words}.")
    if rule.explanation and rule.status is not GateStatus.WAIVED:
        lines.append(rule.explanation)
    return "\n".join(lines)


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
    return JunitCase(_name(rule), _outcome(rule), message, _details(rule))


def _outcome(rule: GatedRule) -> JunitOutcome | None:
    if rule.status is GateStatus.PASSED:
        return None
    if rule.status is not GateStatus.FAILED:
        return "skipped"
    if rule.result is Result.ERROR:
        return "error"
    return "failure"
