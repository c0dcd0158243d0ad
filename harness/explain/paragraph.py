"""The finding for one failing test, with the sentences that go round it."""

from collections.abc import Sequence
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from harness.core.explanation import Finding

MOST_ITEMS = 25
"""How many items of one test get a finding each."""


class Paragraph(Struct, frozen=True):
    headline: str
    finding: Finding
    notes: tuple[str, ...] = ()
    further: tuple[Finding, ...] = ()
    """The findings for further items that fail the same test. The text only counts them."""
    says_wanted: bool = False
    """The headline leaves no doubt about what is wanted, so that needs no line of its own."""
    says_found: bool = False

    def noting(self, *notes: str | None) -> Self:
        added = tuple(note for note in notes if note)
        return replace(self, notes=self.notes + added)

    def followed_by(self, others: Sequence[Self]) -> Self:
        return replace(self, further=tuple(other.finding for other in others))

    def with_finding(self, **fields: Any) -> Self:
        """With these fields set in its first finding."""
        return replace(self, finding=replace(self.finding, **fields))

    def with_all_findings(self, **fields: Any) -> Self:
        further = tuple(replace(finding, **fields) for finding in self.further)
        return replace(self.with_finding(**fields), further=further)
