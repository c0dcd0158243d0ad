"""Compliance: the rules that pass, of those that pass, fail, or that the scanner could not judge."""

from collections.abc import Mapping
from typing import Self

from msgspec import Struct

from harness.core.evidence import Result


class Compliance(Struct, frozen=True):
    passing: int
    failing: int

    @classmethod
    def of(cls, counts: Mapping[Result, int]) -> Self:
        passing = sum(count for result, count in counts.items() if result.passing)
        failing = sum(count for result, count in counts.items() if result.is_open)
        return cls(passing, failing)

    @property
    def total(self) -> int:
        return self.passing + self.failing

    @property
    def percent(self) -> str | None:
        """Rounded down, so that 100% means all. None if no rule passes or fails."""
        if not self.total:
            return None
        return f"{100 * self.passing // self.total}%"
