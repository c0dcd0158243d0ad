"""What a rule's check reads, so that only the rules that a fix can have changed are scanned again."""

import logging
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from posixpath import basename, normpath
from typing import ClassVar, Self

from msgspec import Struct
from msgspec.structs import replace

from harness.core.delta import UNLISTED_SYSCTLS, Changed, Delta, FileRecord, FileType
from harness.core.explanation import Subject
from harness.core.fix import CONTENT_ACTIONS, Action
from harness.core.paths import is_shadow
from harness.oval.compare import ExpectedStates
from harness.oval.line_matcher import with_flags
from harness.oval.paths import KERNEL_FOLDERS, Files, Location, Name, globs_in
from harness.oval.patterns import compiled
from harness.oval.resources import type_of
from harness.oval.tree import FIXED_FACTS, objects_of, tests_of, trees_of
from harness.oval.variables import values_of
from harness.scap.oval import Object, Test
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

logger = logging.getLogger(__name__)

FILE_ACTIONS = (*CONTENT_ACTIONS, Action.DELETE, Action.MODE, Action.OWNER)
"""What a fix can do to a file so that a check which reads it gives another result."""

_PACKAGE_DATABASES = ("/var/lib/dpkg", "/var/lib/rpm", "/usr/lib/sysimage/rpm")
_UNIT_FOLDERS = ("/etc/systemd", "/run/systemd", "/lib/systemd", "/usr/lib/systemd", "/etc/init.d")
_SYSCTL_FOLDERS = ("/etc/sysctl.d", "/run/sysctl.d", "/usr/lib/sysctl.d", "/usr/local/lib/sysctl.d")
_IMPLIED_PATHS = {  # The files and folders behind the probes that name none.
    Subject.SYSCTL: ("/proc/sys", "/etc/sysctl.conf", *_SYSCTL_FOLDERS),
    Subject.MOUNT: ("/etc/fstab", *_UNIT_FOLDERS),
    Subject.ACCOUNT: ("/etc/passwd", "/etc/shadow", "/etc/nsswitch.conf"),
}
_RUNNING_SUBJECTS = {Subject.SYSCTL, Subject.MOUNT, Subject.OTHER}
_FIND = re.compile(r"\bfind\s")
_LISTS_MOUNTS = re.compile(r"\b(?:findmnt|df)\s|/mounts\b")
_SEARCHES_FROM_ROOT = re.compile(
    r"""\b(?:find|grep +-\w*[rR].*) +(?:-\w +)?["']?/["']?\s|\brpm +-(?:qa?)?Va?\s|\bdebsums\b"""
)
_MOST_CACHED = 1 << 13
_WILDCARD = re.compile(r"[*?\[{]")
_MERGED_INTO_USR = re.compile(r"(?:/usr)?(/(?:s?bin|lib(?:64)?)(?:/.*)?)$")


class TextSearch(Struct, frozen=True):
    """A search of files for patterns.

    Dozens of rules search the same few files, each for its own line. Comparing their matches before and after
    a fix saves scanning all of them again.
    """

    KIND: ClassVar[str] = "textfilecontent54"

    files: Files
    patterns: tuple[str, ...]
    """Empty if they are not known."""

    @classmethod
    def of(cls, query: Object) -> Self:
        patterns = []
        if "pattern" in query.entities:
            patterns = [with_flags(pattern, query) for pattern in values_of(query.entities["pattern"])]
        return cls(Files.of(query), tuple(patterns))

    def matches_changed(self, path: str, delta: Delta) -> bool:
        """Return whether the matches in a touched file differ after the delta. If unsure, return True."""
        file = delta.file_at(path)
        # Of a shadow file we keep no hash. Outside /etc, a delta leaves out more than what is unchanged.
        if not self.patterns or is_shadow(path):
            return True
        if file is None:
            return not path.startswith("/etc/")
        if not file.changes_contents or (file.before is None and _is_folder(file.after)):
            return False
        before, after = self._matches_in(file.before), self._matches_in(file.after)
        return before is None or before != after

    def _matches_in(self, record: FileRecord | None) -> list[tuple[str, ...]] | None:
        """Return each pattern's matches in the file, or None if they cannot be determined."""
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


class Footprint(Struct, frozen=True):
    """The files, packages, units and running state that a check reads. Names may be shell globs."""

    files: Files = Files()
    packages: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    reads_dependencies: bool = False
    """It looks for the units among those that a target pulls in, which any other target may do for it."""
    running: bool = False
    """It reads running state other than units, which a fix can change without touching these files."""
    unknown: bool = False
    """The results do not tell what it reads, so it may be anything."""
    script_walks_disk: bool = False
    # The same once more, in the detail that a delta can be held against.
    searches: tuple[TextSearch, ...] = ()
    other_files: tuple[Location, ...] = ()
    sysctls: tuple[str, ...] = ()
    reads_mounts: bool = False
    reads_untracked_state: bool = False
    """It reads running state that a delta does not track, such as processes."""

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(self.files.globs())

    @property
    def walks_disk(self) -> bool:
        """Whether it walks the whole file system."""
        if self.script_walks_disk:
            return True
        return any(location.recursive and location.path.text == "/" for location in self.files.locations)

    @property
    def may_read_anything(self) -> bool:
        return self.walks_disk or self.unknown

    @property
    def reads_only_packages(self) -> bool:
        return bool(self.packages) and not (self.files.locations or self.units or self.unknown)

    def reads(self, path: str) -> bool:
        """Return whether a change to this file, folder or glob may change the result.

        If unsure, return True.
        """
        if self.unknown or not path.startswith("/"):
            return True
        implied: list[Location] = []
        if self.packages:
            implied += _folders(_PACKAGE_DATABASES)
        if self.units:
            implied += _folders(_UNIT_FOLDERS)
        return _touches_any(path, [*self.files.locations, *implied])

    def overlaps(self, changed: Changed) -> bool:
        """Return whether the check reads anything that changed.

        Packages and units are compared by name, since oscap lists every unit again for each test of one.
        """
        if self.unknown:
            return bool(changed.paths or changed.units)
        if _any_matches(changed.packages, self.packages) or _any_matches(changed.units, self.units):
            return True
        if self.reads_dependencies and _any_matches(changed.units - changed.only_started, ["*.target"]):
            return True
        return any(_touches_any(path, self.files.locations) for path in changed.paths)

    def is_affected_by(self, delta: Delta) -> bool:
        """Return whether the delta may change the result.

        This is more exact than comparing paths: a search counts only if its matches changed, and a sysctl
        only if its own key did.
        """
        if _any_matches(delta.sysctls, self.sysctls) or (delta.mounts and self.reads_mounts):
            return True
        if replace(self, files=Files(self.other_files)).overlaps(delta.touched):
            return True
        for path in delta.touched.paths:
            for search in self.searches:
                if _touches_any(path, search.files.locations) and search.matches_changed(path, delta):
                    return True
        return False


def footprint_of(results: Results, rule: RuleResult) -> Footprint:
    """Return what the rule's check reads. After an internal error, assume that it may read anything."""
    scripts = [results.check_scripts.get(check.href, "") for check in rule.checks]
    if any(map(_walks_the_disk, scripts)):
        return Footprint(unknown=True, script_walks_disk=True)
    try:
        return footprint_of_tests(tests_of(trees_of(results, rule)))
    except Exception:
        logger.warning("could not tell what the check of %s reads", rule.rule, exc_info=True)
        return Footprint(unknown=True)


def footprint_of_tests(tests: Sequence[Test]) -> Footprint:
    objects = objects_of(tests)
    queries = [object_ for object_ in objects if not object_.members and object_.kind not in FIXED_FACTS]
    subjects = {type_of(query).subject for query in queries}
    kinds = {query.kind for query in queries}

    searches = [query for query in queries if query.kind == TextSearch.KIND]
    other_files = list(Files.of(*(query for query in queries if query not in searches)).locations)
    named = Files.of(*queries).locations
    locations = list(named)
    for subject, paths in _IMPLIED_PATHS.items():
        if subject in subjects:
            locations += _folders(paths)
        if subject in subjects and subject is not Subject.SYSCTL:  # A delta has the values themselves.
            other_files += _folders(paths)
    reads_kernel_files = any(_literal_prefix(location).startswith(KERNEL_FOLDERS) for location in named)

    sysctls = _names(queries, Subject.SYSCTL)
    has_unlisted_sysctl = any(re.search(UNLISTED_SYSCTLS, key) for key in sysctls)
    units = _names(queries, Subject.UNIT)
    of_dependencies = [test for test in tests if test.object.kind == "systemdunitdependency"]
    for test in of_dependencies:
        units += _dependencies(test)
    return Footprint(
        files=Files(tuple(locations)),
        packages=_names(queries, Subject.PACKAGE),
        units=units,
        reads_dependencies=bool(of_dependencies),
        running=reads_kernel_files or bool(subjects & _RUNNING_SUBJECTS),
        unknown=not objects or "" in kinds,  # An object whose source is missing has no kind.
        searches=tuple(dict.fromkeys(map(TextSearch.of, searches))),
        other_files=tuple(other_files),
        sysctls=sysctls,
        reads_mounts=Subject.MOUNT in subjects,
        reads_untracked_state=reads_kernel_files or has_unlisted_sysctl or Subject.OTHER in subjects,
    )


def _is_folder(record: FileRecord | None) -> bool:
    return record is not None and record.type is FileType.FOLDER


def _walks_the_disk(script: str) -> bool:
    if _SEARCHES_FROM_ROOT.search(script):
        return True
    return bool(_FIND.search(script) and _LISTS_MOUNTS.search(script))


def _names(queries: Sequence[Object], subject: Subject) -> tuple[str, ...]:
    names = []
    for query in queries:
        object_type = type_of(query)
        if object_type.subject is subject:
            names += globs_in(query.entities.get(object_type.name_field)) or ["*"]
    return tuple(dict.fromkeys(names))


def _dependencies(test: Test) -> tuple[str, ...]:
    """Return the units that the test looks for."""
    names = []
    for entity in ExpectedStates.of(test).entities:
        names += globs_in(entity)
    return tuple(names or ["*"])


def _any_matches(names: Iterable[str], globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for name in names for glob in globs)


def _folders(paths: Sequence[str]) -> list[Location]:
    return [Location(Name(path), recursive=True) for path in paths]


def _touches_any(path: str, locations: Sequence[Location]) -> bool:
    return any(_touches(alias, location) for alias in _aliases(path) for location in locations)


@lru_cache(maxsize=_MOST_CACHED)
def _aliases(path: str) -> Sequence[str]:
    """Return the path with and without /usr, since most systems link /lib, /bin and /sbin there."""
    path = normpath("/" + path.lstrip("/"))  # POSIX lets `normpath` keep two leading slashes.
    if merged := _MERGED_INTO_USR.match(path):
        return [merged[1], f"/usr{merged[1]}"]
    return [path]


def _touches(path: str, location: Location) -> bool:
    start = _literal_prefix(location)
    wildcard = _WILDCARD.search(path)
    if not (wildcard or location.path.is_pattern or path.startswith(start) or start.startswith(path)):
        return False  # As for nearly all of a package's thousand files.
    if location.covers(path):
        return True
    if wildcard:
        # A glob may meet the location if either's fixed part leads into the other's.
        prefix = path[: wildcard.start()]
        if not location.is_one_file and prefix.startswith(start):
            return True
        return fnmatchcase(start, path) or start.startswith(prefix)
    # The path may be a folder above the files, which was removed, moved or changed as a whole.
    if f"{start}/".startswith(f"{path.rstrip('/')}/"):
        return True
    may_be_folder = "." not in basename(path)
    return location.recursive and may_be_folder and path.startswith(start)


@lru_cache(maxsize=_MOST_CACHED)
def _literal_prefix(location: Location) -> str:
    """Return the prefix that all of a location's paths share."""
    if location.is_one_file:
        return normpath(location.globs()[0])
    if not location.path.is_pattern:
        return normpath(location.path.text)
    pattern = location.path.text
    if "|" in re.sub(r"\(.*\)", "", pattern):  # Whole alternatives need have nothing in common.
        return ""
    literal = re.match(r"(?:[\w/.-]|\\\W)*", pattern.removeprefix("^"))
    assert literal is not None  # It matches the empty text.
    folder, _, _ = literal[0].replace("\\", "").rpartition("/")
    return folder
