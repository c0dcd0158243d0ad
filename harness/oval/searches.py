"""Whether a check that searches files for a pattern would find anything else after a change.

Dozens of rules search the same few files, each for a line of its own. This keeps a fix for one of them from
having all the others scanned again.
"""

from typing import ClassVar, Self

from msgspec import Struct

from harness.core import private_files
from harness.core.delta import Delta, FileRecord, FileType
from harness.oval.line_matcher import flagged
from harness.oval.paths import Files
from harness.oval.patterns.matching import compiled
from harness.oval.variables import values_of
from harness.scap.oval import Object


class TextSearch(Struct, frozen=True):
    KIND: ClassVar[str] = "textfilecontent54"

    files: Files
    patterns: tuple[str, ...]
    """Empty if they are not known."""

    @classmethod
    def of(cls, query: Object) -> Self:
        patterns = []
        if "pattern" in query.entities:
            patterns = [flagged(pattern, query) for pattern in values_of(query.entities["pattern"])]
        return cls(Files.of(query), tuple(patterns))

    def finds_other_text(self, path: str, delta: Delta) -> bool:
        """For a path that it may read and that was touched. In doubt, yes."""
        file = delta.file_at(path)
        # Of a shadow file we keep no hash. Outside /etc, a delta leaves out more than what is unchanged.
        if not self.patterns or private_files.is_shadow(path):
            return True
        if file is None:
            return not path.startswith("/etc/")
        if not file.changes_contents or (file.before is None and _is_folder(file.after)):
            return False
        before, after = self._found_in(file.before), self._found_in(file.after)
        return before is None or before != after

    def _found_in(self, record: FileRecord | None) -> list[tuple[str, ...]] | None:
        """None if that cannot be told."""
        if record is None:
            return []
        # Beyond ASCII, our patterns and the scanner's need not agree on what a character is.
        if record.data is None or not record.data.isascii():
            return None
        found = []
        for pattern in self.patterns:
            matches = compiled(pattern).find_all(record.data.decode())
            if matches is None:
                return None
            # A pattern with `\s*` at an end takes in line breaks, so any line next to it would count.
            found += [(pattern, whole.strip("\n"), *groups) for whole, *groups in matches]
        return found


def _is_folder(record: FileRecord | None) -> bool:
    return record is not None and record.type is FileType.FOLDER
