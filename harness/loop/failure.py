"""What went wrong on a host, before anybody is blamed for it."""

from enum import Enum, auto

from msgspec import Struct

from harness.core.names import short_name
from harness.core.text import listed


class FailureKind(Enum):
    """Two failures are taken to have one cause if they are of one kind."""

    UNHEALTHY = auto()
    NO_SCAN = auto()
    RULES_LOST = auto()
    NO_EXIT_CODE = auto()


class Failure(Struct, frozen=True):
    kind: FailureKind
    detail: str = ""
    units: frozenset[str] = frozenset()
    """The newly failed units, if nothing else is wrong."""
    rules: frozenset[str] = frozenset()
    """The rules that should have passed."""
    was_foreseen: bool = False
    """By reading the fix, so that it is hardly chance."""

    def __str__(self) -> str:
        match self.kind:
            case FailureKind.UNHEALTHY:
                return f"the host was not healthy ({self.detail})"
            case FailureKind.NO_SCAN:
                return f"the host could not be scanned ({self.detail})"
            case FailureKind.RULES_LOST:
                return f"{listed(sorted(map(short_name, self.rules)))} no longer passed"
            case FailureKind.NO_EXIT_CODE:
                return "the fix ended with no exit code"
