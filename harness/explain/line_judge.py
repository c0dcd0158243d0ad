"""Whether a line would satisfy the text tests that a rule fails, told without touching the host."""

from harness.core.secrets import mask
from harness.core.tools import JudgeLine, Ruling
from harness.explain.checks import checks_of, tests_of
from harness.explain.culprits import ways_to_pass
from harness.explain.faults import Kind, fault_of
from harness.explain.goal import Goal, flagged_pattern, pattern_of
from harness.explain.patterns import compiled
from harness.explain.repairs import why_missed
from harness.explain.wording import quote
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_LONGEST_LINE = 4000


def judge_line(results: Results, rule: RuleResult, request: JudgeLine) -> list[Ruling]:
    """One ruling for each failing text test, those of the nearest way to a pass first."""
    checks = checks_of(results, rule)
    tests = tests_of(checks)
    culprits = (
        culprit for check in checks for way in ways_to_pass(check, lambda _: False) for culprit in way
    )
    faults = (fault_of(culprit.test, culprit.want, tests) for culprit in culprits if culprit.test)
    goals = (Goal(fault) for fault in faults if pattern_of(fault.object) is not None)
    return list(dict.fromkeys(_ruling(goal, request) for goal in goals))


def _ruling(goal: Goal, request: JudgeLine) -> Ruling:
    satisfied, why = _verdict(goal, request.line.removesuffix("\n"))
    if request.path and goal.places.all and not goal.places.covers(request.path):
        satisfied, why = False, f"this test does not read that file; in one that it reads, {why}"
    return Ruling(satisfied, mask(why), str(goal.places), goal.pattern)


def _verdict(goal: Goal, line: str) -> tuple[bool | None, str]:
    if len(line) > _LONGEST_LINE:
        return None, "the line is too long to judge"
    item, fault = goal.read(line), goal.fault
    if not compiled(flagged_pattern(fault.object)).usable:
        return None, "the pattern cannot be run here"
    if fault.kind is Kind.PRESENT:
        if item:
            return False, "the line matches the pattern, and no line may"
        return True, "the line does not match, but every line that does must go"
    if item is None:
        example = goal.example()
        why = why_missed(line, example.text if example else None, goal.accepts)
        return False, f"the line misses the pattern{f': {why}' if why else ''}"
    if fault.accepts(item):
        alone = "" if fault.kind is Kind.ABSENT else ", but the lines that were rejected must go"
        return True, f"the line matches and is accepted{alone}"
    if fault.demand.met_by(fault.compared(item)) is None:
        return None, "the line matches, but only the scanner can judge its value"
    return False, f"the line matches, but {quote(item.get('subexpression') or line, 100)} is not accepted"
