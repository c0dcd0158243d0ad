"""`export gap`: a note on one rule for an assessor or the content's maintainers, with no host in it."""

from collections.abc import Iterable, Iterator
from importlib.metadata import version

from harness.core import streak
from harness.core.attempt import Attempt, Attempts
from harness.core.evidence import HealthStatus
from harness.core.explanation import Explanation
from harness.core.gaps import Gap, gaps_of
from harness.core.names import short_name
from harness.core.secrets import mask
from harness.core.text import counted
from harness.export.gap_hosts import Hosts
from harness.report import trails
from harness.report.tables import Table, markdown_block, markdown_text
from harness.report.waivers import Waived

_PRODUCT = "remediation-harness"


def as_markdown(trail: Attempts, waiver: Waived | None, names: Iterable[str]) -> str:
    """Tell of the trail's latest gap, or of its latest attempts if it has none. `names` are to be removed."""
    gap = next(reversed(list(gaps_of(trail))), None)
    return "\n\n".join(_Note(_episode(trail, gap), gap, Hosts(names)).blocks(waiver))


def _episode(trail: Attempts, gap: Gap | None) -> Attempts:
    """The attempts from the ACCEPT before to the one that resolved the gap, or else to the last."""
    if gap and gap.resolved_by:
        end = max(index for index, attempt in enumerate(trail) if attempt.time == gap.last_attempt_at)
        trail = trail[: end + 1]
    start = max((index + 1 for index, attempt in enumerate(trail[:-1]) if attempt.accepted), default=0)
    return trail[start:]


class _Note:
    def __init__(self, attempts: Attempts, gap: Gap | None, hosts: Hosts) -> None:
        self._attempts = attempts
        self._gap = gap
        self._hosts = hosts
        self._scanned = next((attempt for attempt in reversed(attempts) if attempt.scan.result), attempts[-1])

    def blocks(self, waiver: Waived | None) -> Iterator[str]:
        rule = self._hosts.known_removed_from(short_name(self._scanned.rule))
        yield f"# {'Scanner gap' if self._gap else 'Attempts'}: {markdown_text(rule)}"
        if self._scanned.title:
            yield self._text(self._scanned.title)
        yield self._summary()
        if waiver:
            yield self._text(waiver.sentence)
        yield self._versions().as_markdown()
        if explanation := self._gap.explanation if self._gap else streak.latest_explanation(self._attempts):
            yield from self._wanted(explanation)
        yield "## What was tried"
        for attempt in self._attempts:
            yield from self._tried(attempt)
        if vendor_fix := next(
            (attempt.vendor_fix for attempt in reversed(self._attempts) if attempt.vendor_fix), None
        ):
            yield "## The content's own fix"
            yield self._block(vendor_fix, "sh")
        yield f"Written by {_PRODUCT} {version(_PRODUCT)}. Names and addresses of hosts are replaced."

    def _summary(self) -> str:
        last = self._attempts[-1]
        ending = (
            f"Attempt {last.number} was accepted." if last.accepted else "No fix has been accepted since."
        )
        if self._gap is None:
            return f"This is not a scanner gap: too few distinct approaches were rejected. {ending}"
        approaches = counted(self._gap.distinct_approaches, "distinct approach", "distinct approaches")
        counting = [attempt for attempt in self._attempts if attempt.mode.counts]
        unchecked = any(attempt.health.status is HealthStatus.UNCHECKED for attempt in counting)
        health = "Health was not checked after each" if unchecked else "The host stayed healthy after each"
        attempts = counted(self._gap.attempts, "attempt")
        return f"The scanner rejected {approaches} in {attempts}. {health} of them. {ending}"

    def _versions(self) -> Table:
        scan, first, last = self._scanned.scan, self._attempts[0], self._attempts[-1]
        facts = {
            "Rule": self._scanned.rule,
            "Latest result": scan.result,
            "Benchmark": scan.benchmark,
            "Benchmark version": scan.benchmark_version,
            "Profile": scan.profile,
            "Scanner": scan.scanner,
            "Tried": " to ".join(dict.fromkeys((first.time[:10], last.time[:10]))),
        }
        rows = [(name, self._hosts.known_removed_from(value)) for name, value in facts.items() if value]
        return Table(("Item", "Value"), rows)

    def _wanted(self, explanation: Explanation) -> Iterator[str]:
        yield "## What the scanner wanted, and what it found"
        yield self._block(explanation.text)
        rows = [
            [
                *(self._clean(text) for text in (finding.place, finding.wanted, finding.found)),
                finding.test_id and self._hosts.known_removed_from(finding.test_id),
            ]
            for finding in explanation.findings
            if finding.option == 0
        ]
        if rows:
            yield Table(("Where", "Wanted", "Found", "OVAL test"), rows).as_markdown()
        for pattern in dict.fromkeys(
            finding.pattern for finding in explanation.findings if finding.option == 0
        ):
            if pattern and pattern not in explanation.text:
                yield f"The check's pattern:\n\n{self._block(pattern)}"

    def _tried(self, attempt: Attempt) -> Iterator[str]:
        yield f"### Attempt {attempt.number}: {attempt.verdict}, {attempt.mode.replace('_', ' ')}"
        if attempt.approach:
            yield f"Approach: {self._text(attempt.approach.summary)}"
        if attempt.fix.script:
            yield self._block(attempt.fix.script, "sh")
        yield self._text(attempt.reason)
        if attempt.withdrawn:
            yield f"Withdrawn later: {self._text(attempt.withdrawn.reason)}"
        yield from (f"To review: {self._text(doubt)}" for doubt in trails.doubts([attempt]))

    def _clean(self, text: str) -> str:
        return self._hosts.removed_from(mask(text))

    def _text(self, text: str) -> str:
        return markdown_text(self._clean(text))

    def _block(self, text: str, language: str = "text") -> str:
        return markdown_block(self._clean(text), language)
