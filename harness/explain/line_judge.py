"""The `judge_line` tool: tell a worker whether a line would satisfy a rule, without touching the host."""

from collections.abc import Iterator
from itertools import chain

from harness.core.brief import JudgeLine, Ruling
from harness.core.secrets import mask
from harness.explain.near_misses import why_rejected
from harness.explain.words import MEDIUM, describe_files, quote
from harness.oval.blame import blame
from harness.oval.failing_tests import Problem, trace
from harness.oval.line_matcher import LineMatcher, pattern_of
from harness.oval.tree import tests_of, trees_of
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_LONGEST_LINE = 4000


def judge_line(results: Results, rule: RuleResult, request: JudgeLine) -> list[Ruling]:
    """Return one ruling for each failing text test, those of the nearest way to a pass first."""
    rulings = [_ruling(matcher, request) for matcher in _matchers(results, rule)]
    return list(dict.fromkeys(rulings))


def _matchers(results: Results, rule: RuleResult) -> Iterator[LineMatcher]:
    """Yield a matcher for each failing text test, and for each that the scanner could not decide."""
    trees = trees_of(results, rule)
    tests = tests_of(trees)
    for tree in trees:
        for criterion in chain.from_iterable(blame(tree)):
            if criterion.test is None:
                continue
            failing = trace(criterion.test, criterion.want, tests)
            if pattern_of(failing.object) is not None:
                yield LineMatcher(failing)


def _ruling(matcher: LineMatcher, request: JudgeLine) -> Ruling:
    satisfied, why = _judge(matcher, request.line.removesuffix("\n"))
    files = matcher.files
    if request.path and files.locations and not files.covers(request.path):
        satisfied = False
        why = f"this test does not read that file; in one that it reads, {why}"
    return Ruling(satisfied, mask(why), describe_files(files), matcher.pattern)


def _judge(matcher: LineMatcher, line: str) -> tuple[bool | None, str]:
    """Return whether the line would do, or None if that cannot be told, and why."""
    if len(line) > _LONGEST_LINE:
        return None, "the line is too long to judge"
    failing = matcher.failing
    item = matcher.read(line)
    if not matcher.usable:  # Asked after reading, which is when a pattern runs out of time.
        return None, "the pattern cannot be run here"
    if failing.problem is Problem.FORBIDDEN_ITEM:
        if item:
            return False, "the line matches the pattern, and no line may"
        return True, "the line does not match, but every line that does must go"
    if item is None:
        return False, _why_no_match(matcher, line)
    if failing.accepts(item):
        if failing.problem is Problem.NO_ITEM:
            return True, "the line matches and is accepted"
        return True, "the line matches and is accepted, but the lines that were rejected must go"
    if failing.expected.met_by(failing.fields_to_compare(item)) is None:
        return None, "the line matches, but only the scanner can judge its value"
    value = item.get("subexpression") or line
    return False, f"the line matches, but {quote(value, MEDIUM)} is not accepted"


def _why_no_match(matcher: LineMatcher, line: str) -> str:
    example = matcher.example()
    reason = why_rejected(line, example.text if example else None, matcher)
    if reason is None:
        return "the line misses the pattern"
    return f"the line misses the pattern: {reason}"
