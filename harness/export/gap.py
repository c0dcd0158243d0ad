"""`export gap`: a note on one rule for an assessor or the content's maintainers, with no host in it."""

from collections.abc import Iterable, Iterator
from importlib.metadata import version

from harness.core import streak
from harness.core.attempt import Attempt, Attempts
from harness.core.effective import Effective, GapKind
from harness.core.evidence import HealthStatus
from harness.core.explanation import Explanation, Finding
from harness.core.gaps import Gap, gaps_of
from harness.core.host_change import in_text
from harness.core.masking import masked
from harness.core.names import short_name
from harness.core.secrets import mask
from harness.core.text import counted
from harness.export.redaction import HostRedactor
from harness.queries.attempts import latest_scanned
from harness.queries.waivers import ListedWaiver
from harness.report import waivers
from harness.report.figures import day
from harness.report.tables import Cell, Table, markdown_block, markdown_text

_PRODUCT = "remediation-harness"


def as_markdown(attempts: Attempts, waiver: ListedWaiver | None, names: Iterable[str]) -> str:
    """Describe a rule's latest gap, or its latest attempts if it has had none. `names` are to be removed."""
    gap = None
    if gaps := list(gaps_of(attempts)):
        gap = gaps[-1]
        attempts = _up_to_resolution(attempts, gap)
    note = _GapNote(_since_earlier_accept(attempts), gap, HostRedactor(names))
    return "\n\n".join(note.blocks(waiver))


def _up_to_resolution(attempts: Attempts, gap: Gap) -> Attempts:
    """Without those that came after the ACCEPT that resolved the gap, if one did."""
    if gap.resolved_by:
        # By time, since attempts that were recorded under two names of a rule may share a number.
        while attempts[-1].time != gap.last_attempt_at:
            attempts = attempts[:-1]
    return attempts


def _since_earlier_accept(attempts: Attempts) -> Attempts:
    """The last attempt, which may itself be an ACCEPT, and those that led up to it."""
    start = len(attempts) - 1
    while start > 0 and not attempts[start - 1].accepted:
        start -= 1
    return attempts[start:]


class _GapNote:
    """Text from a host or a person reaches the note only through the methods at the end of this class."""

    def __init__(self, attempts: Attempts, gap: Gap | None, redactor: HostRedactor) -> None:
        self._attempts = attempts
        self._gap = gap
        self._redactor = redactor
        self._scanned = latest_scanned(attempts) or attempts[-1]

    def blocks(self, waiver: ListedWaiver | None) -> Iterator[str]:
        kind = "Scanner gap" if self._gap else "Attempts"
        yield f"# {kind}: {markdown_text(self._identifier(short_name(self._scanned.rule)))}"
        if self._scanned.title:
            yield self._text(self._scanned.title)
        yield f"{self._summary()} {self._ending()}"
        if waiver:
            yield self._text(waivers.sentence(waiver))
        yield self._versions().as_markdown()

        probed = streak.most_telling_probe(self._attempts)
        if probed and probed.effective and probed.gap_kind is not GapKind.UNKNOWN:
            yield from self._in_force(probed, probed.effective)
        if explanation := self._explanation():
            yield "## What the scanner wanted, and what it found"
            yield from self._wanted(explanation)
        yield "## What was tried"
        for attempt in self._attempts:
            yield from self._attempt(attempt)
        if vendor_fix := streak.latest_vendor_fix(self._attempts):
            yield "## The content's own fix"
            yield self._block(vendor_fix, "sh")
        yield f"Written by {_PRODUCT} {version(_PRODUCT)}. Names and addresses of hosts are replaced."

    def _summary(self) -> str:
        if self._gap is None:
            return "This is not a scanner gap: too few distinct approaches were rejected."
        approaches = counted(self._gap.distinct_approaches, "distinct approach", "distinct approaches")
        rejected = f"The scanner rejected {approaches} in {counted(self._gap.attempts, 'attempt')}."
        for attempt in self._attempts:
            if attempt.mode.counts and attempt.health.status is HealthStatus.UNCHECKED:
                return f"{rejected} Health was not checked after each of them."
        return f"{rejected} The host stayed healthy after each of them."

    def _ending(self) -> str:
        last = self._attempts[-1]
        if last.accepted:
            return f"Attempt {last.number} was accepted."
        return "No fix has been accepted since."

    def _versions(self) -> Table:
        scan = self._scanned.scan
        days = day(self._attempts[0].time)
        last_day = day(self._attempts[-1].time)
        if last_day != days:
            days += f" to {last_day}"
        facts = {
            "Rule": self._scanned.rule,
            "Latest result": scan.result,
            "Benchmark": scan.benchmark,
            "Benchmark version": scan.benchmark_version,
            "Profile": scan.profile,
            "Scanner": scan.scanner,
            "Tried": days,
        }
        rows = [(name, self._identifier(value)) for name, value in facts.items() if value]
        return Table(("Item", "Value"), rows)

    def _in_force(self, attempt: Attempt, effective: Effective) -> Iterator[str]:
        finding = (
            f"After attempt {attempt.number} the scanner said fail, and {self._text(effective.in_words)}."
        )
        if attempt.gap_kind is GapKind.SCANNER_BLIND:
            yield "## Evidence of a false positive"
            yield f"{finding} That is what the rule wants."
            yield "That attempt was reverted, so make its changes again before a waiver rests on them."
        else:
            yield "## The program agrees with the scanner"
            yield f"{finding} So nothing here shows a false positive."
        if effective.command and effective.output:
            yield self._block(f"$ {effective.command}\n{effective.output}")
        if attempt.changes:
            yield f"What that attempt changed:\n\n{self._block(in_text(attempt.changes), 'diff')}"

    def _explanation(self) -> Explanation | None:
        if self._gap:
            return self._gap.explanation
        return streak.latest_explanation(self._attempts)

    def _wanted(self, explanation: Explanation) -> Iterator[str]:
        yield self._block(explanation.text)
        # The other options are further ways to pass the same check.
        findings = [finding for finding in explanation.findings if finding.option == 0]
        if findings:
            rows = [self._finding(finding) for finding in findings]
            yield Table(("Where", "Wanted", "Found", "OVAL test"), rows).as_markdown()
        for pattern in dict.fromkeys(finding.pattern for finding in findings):
            if pattern and pattern not in explanation.text:
                yield f"The check's pattern:\n\n{self._block(pattern)}"

    def _finding(self, finding: Finding) -> list[Cell]:
        return [
            self._clean(finding.place),
            self._clean(finding.wanted),
            self._clean(finding.found),
            finding.test_id and self._identifier(finding.test_id),
        ]

    def _attempt(self, attempt: Attempt) -> Iterator[str]:
        attempt = masked(attempt)
        yield f"### Attempt {attempt.number}: {attempt.verdict}, {attempt.mode.replace('_', ' ')}"
        if attempt.approach:
            yield f"Approach: {self._text(attempt.approach.summary)}"
        if attempt.fix.script:
            yield self._block(attempt.fix.script, "sh")
        yield self._text(attempt.reason)
        if attempt.withdrawn:
            yield f"Withdrawn later: {self._text(attempt.withdrawn.reason)}"
        if attempt.accepted:
            for doubt in attempt.doubts:
                yield f"To review: {self._text(doubt)}"

    def _identifier(self, text: str) -> str:
        """An id or a version can look like a domain or an address, so only known names are taken out."""
        return self._redactor.known_removed_from(text)

    def _clean(self, text: str) -> str:
        # Secrets first: a placeholder in the middle of one could hide the shape by which it is found.
        return self._redactor.removed_from(mask(text))

    def _text(self, text: str) -> str:
        # Escaping comes last, since a name with a backslash in it might no longer be recognised.
        return markdown_text(self._clean(text))

    def _block(self, text: str, language: str = "text") -> str:
        return markdown_block(self._clean(text), language)
