"""What the harness can know about a program. A program overrides only the parts that apply to it."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from harness.core.effective import Effective
from harness.core.fix import Change
from harness.core.login import Login
from harness.core.survey import Ability, Setting
from harness.oval.readings import ProgramAnswer, SettingQuery
from harness.oval.requirements import ResourceRequirement
from harness.oval.samples import last_line
from harness.programs.edits import Edit
from harness.programs.formats import Format
from harness.programs.reader import HostReader
from harness.programs.strictness import Order, order_of

AFTER_BOOT = "after boot"
NOW = "now"
"""The usual values of `Reading.when`."""


class Decision(Struct, frozen=True):
    """A setting that no derived fix may choose, since it is for a person to decide."""

    glob: str
    line_start: str
    """A pattern for the start of the setting's line."""
    question: str
    """In words that follow "decide"."""
    is_site_value: bool = True
    """Only the site knows the value. Content may have a dummy for it, which passes and does no good.

    If false, the profile's value is a real one, but to set it can stop the host from working.
    """
    names_server: bool = False

    def covers(self, path: str, line: str) -> bool:
        return fnmatchcase(path, self.glob) and bool(re.match(self.line_start, last_line(line), re.I))


class Program(Format):
    """A program on a host. As a `Format`, it also knows how to edit its files.

    The methods that take a HostReader raise NoAnswer. Those that return edits raise NeedsPerson.
    """

    name: str
    files: Sequence[str] = ()
    """The files that it reads, as globs in which `*` also matches a slash."""
    editable_files: Sequence[str] | None = None
    """The files that have its format, if those are not the same as `files`."""
    kinds: Sequence[str] = ()
    """The types of OVAL object, other than lines of its files, for which it has a value in force."""
    load_script: str | None = None
    """Prints what would keep the program from loading its files, and nothing if they are sound."""
    plain_load_script: str | None = None
    """The nearest to such a script, for an export, if the program's own check needs `load_errors`."""
    decisions: Sequence[Decision] = ()
    depends_on: Sequence[str] = ()
    """The files besides its own that its abilities and settings depend on."""
    depends_on_unknown_files = False
    """Whether they may also depend on any file that no known program reads."""
    has_running_state = False
    """Whether a script can change them on a running host without touching a file."""
    orders: Mapping[str, Order] = {}
    """Which way each of its settings is stricter, by a glob for the name."""

    def reads(self, path: str) -> bool:
        return any(fnmatchcase(path, glob) for glob in self.files)

    def edits(self, path: str) -> bool:
        """Return whether the file has this program's format."""
        globs = self.files if self.editable_files is None else self.editable_files
        return any(fnmatchcase(path, glob) for glob in globs)

    def is_affected_by(self, path: str) -> bool:
        return self.reads(path) or any(fnmatchcase(path, glob) for glob in self.depends_on)

    @property
    def has_load_check(self) -> bool:
        return self.load_script is not None or type(self).load_errors is not Program.load_errors

    def load_errors(self, host: HostReader) -> list[str]:
        """Return what would keep the program from loading its files."""
        assert self.load_script
        return host.lines(self.load_script)

    def effective(self, query: SettingQuery, host: HostReader) -> ProgramAnswer | None:
        """Return the value in force, or None if the query is not about one of its settings."""
        return None

    def ignored_files(self, host: HostReader) -> list[str]:
        """Return those of its files that checks accept, and that it does not read on this host."""
        return []

    def enforce(self, effective: Effective) -> list[Edit] | None:
        """Return the fix for a value that is not in force, or None if to write its line again will do."""
        return None

    def abilities(self, host: HostReader) -> list[Ability]:
        """Try what people use the program for. This leaves no trace on the host."""
        return []

    def settings(self, host: HostReader) -> list[Setting]:
        """Return the values in force of the settings in `orders`."""
        return []

    def setting_in(self, path: str, line: str) -> Setting | None:
        """Return what a line of this file sets, with the value as it stands there."""
        return None

    def order_of(self, name: str) -> Order | None:
        return order_of(self.orders, name)

    def resource_edits(self, requirement: ResourceRequirement, name: str) -> list[Edit] | None:
        """Return the fix for a package, unit, mount or the like, or None if that is another program's."""
        return None

    def create_file(self, path: str) -> list[Edit] | None:
        """Return the fix for a missing file that only this program can make, or None for any other."""
        return None

    def locks_out(self, change: Change, script: str, login: Login) -> str | None:
        """Return how a predicted change would end the harness's login or sudo, in words that follow "it".

        `script` is all the text that the change comes from, for what the change does not spell out.
        """
        return None


def without_comments(text: str) -> list[str]:
    """Return the lines that are not blank, for formats in which `#` starts a comment anywhere."""
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    return [line for line in lines if line]


def removes(change: Change, names: Sequence[str]) -> bool:
    """Return whether a change uninstalls, stops or disables a package or unit with one of these names."""
    return change.subject in names and change.value in ("remove", "purge", "erase", "stop", "disable", "mask")
