"""What a test asks of a program, and what the program answers."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from harness.oval.paths import Files
from harness.oval.samples import last_line
from harness.scap.oval import Fields, Test


class SettingQuery(Struct, frozen=True):
    kind: str
    """The type of the test's object. All that read lines are `text`."""
    files: Files = Files()
    line: str = ""
    """Text that the test's pattern matches. It may have lines before its own, such as a section's."""
    names: tuple[str, ...] = ()
    """Of the units or mounts."""
    accepts: Callable[[str], bool] = bool
    """Whether the test would be content with another line."""
    test: Test | None = None

    @property
    def path(self) -> str:
        return self.files.example() or ""

    @property
    def last_line(self) -> str:
        return last_line(self.line)

    def with_value(self, old: str, *values: str | None) -> tuple[str, ...]:
        """Return the line with each of these values in the place of `old`."""
        before, _, after = self.line.rpartition(old)
        return tuple(f"{before}{value}{after}" for value in values if value is not None)


class Reading(Struct, frozen=True):
    """One value that a setting has in force. There may be another after boot, or for some users."""

    value: str | None
    source: str | None = None
    when: str | None = None
    lines: Sequence[str] = ()
    """Equivalent lines for this value. Empty if it is not set."""
    items: Sequence[Fields] | None = None
    """In place of `lines`, for a test that reads none: what it would collect."""
    is_exception: bool = False
    """Whether somebody has set this value on purpose for certain users, whom `when` names."""


class ProgramAnswer(Struct, frozen=True):
    program: str
    setting: str
    wanted: str | None
    """The value in the query's line."""
    readings: Sequence[Reading]
    command: str | None = None
    output: str | None = None


AskProgram = Callable[[SettingQuery], ProgramAnswer | None]
"""Returns None if no known program reads that setting, or if it cannot tell."""
