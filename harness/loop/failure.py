"""What went wrong on a host, before anybody is blamed for it."""

from enum import Enum, auto

from msgspec import Struct

from harness.core.names import short_name
from harness.core.text import listed


class Symptom(Enum):
    """Two failures are taken to have one cause if they have one symptom."""

    UNHEALTHY = auto()
    NO_SCAN = auto()
    RULES_LOST = auto()
    NO_EXIT_CODE = auto()


class Failure(Struct, frozen=True):
    symptom: Symptom
    detail: str = ""
    units: frozenset[str] = frozenset()
    """The newly failed units, if nothing else is wrong."""
    rules: frozenset[str] = frozenset()
    """The rules that should have passed."""

    def __str__(self) -> str:
        match self.symptom:
            case Symptom.UNHEALTHY:
                return f"the host was not healthy ({self.detail})"
            case Symptom.NO_SCAN:
                return f"the host could not be scanned ({self.detail})"
            case Symptom.RULES_LOST:
                return f"{listed(sorted(map(short_name, self.rules)))} no longer passed"
            case Symptom.NO_EXIT_CODE:
                return "the fix ended with no exit code"
