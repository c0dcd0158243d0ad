"""A finding with the sentences that go round it."""

from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from harness.core.explanation import Finding

MOST_ITEMS = 25
"""How many items of one test get a finding each."""


class Remark(Struct, frozen=True):
    headline: str
    finding: Finding
    notes: tuple[str, ...] = ()
    alike: tuple[Finding, ...] = ()
    """Findings for further items that fail the same test. The text only counts them."""

    says_wanted: bool = False
    """The headline leaves no doubt about what is wanted."""

    def noting(self, *notes: str | None) -> Self:
        return replace(self, notes=(*self.notes, *filter(None, notes)))

    def amended(self, **fields: Any) -> Self:
        """With these fields set in each of its findings."""
        alike = tuple(replace(finding, **fields) for finding in self.alike)
        return replace(self, finding=replace(self.finding, **fields), alike=alike)
