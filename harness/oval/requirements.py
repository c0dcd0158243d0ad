"""What a failing test asks of the host. Each class is named for the state that the host must be in.

A test that rejects several items gives one requirement for each. All but `SystemFact` hold their
`failing` test, which has the OVAL ids and all that is `expected` of an item. They are made to be matched:

    for requirement in ways_to_pass(results, rule)[0]:
        match requirement:
            case LineValue(line=line): ...
            case FileMode(resource=Resource(path=path), mode=mode): ...
            case Present(resource=Resource(subject=Subject.PACKAGE, name=name)): ...
"""

from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto

from msgspec import Struct

from harness.oval.failing_tests import FailingTest, skipped_matches
from harness.oval.items import FoundLine, line_of
from harness.oval.line_matcher import LineMatcher
from harness.oval.modes import ModeBits
from harness.oval.paths import KERNEL_FOLDERS, Files
from harness.oval.resources import Resource
from harness.scap.oval import Definition, Entity, Object, OvalItem


class LineRequirement(Struct, frozen=True, eq=False):
    """About the lines of a text file. Its `matcher` tells whether any other line would do."""

    matcher: LineMatcher

    @property
    def failing(self) -> FailingTest:
        return self.matcher.failing

    @property
    def pattern(self) -> str:
        return self.matcher.pattern

    @property
    def files(self) -> Files:
        """All that the test reads."""
        return self.matcher.files


class LinePresent(LineRequirement, frozen=True):
    """One of the files must have a line that matches. The results do not tell whether they exist."""

    other_files: Files
    """Where other tests of the rule look for the same pattern."""

    @property
    def is_made_by_kernel(self) -> bool:
        return (self.matcher.path or "").startswith(KERNEL_FOLDERS)

    @property
    def path(self) -> str | None:
        """A file to write the line to."""
        if self.is_made_by_kernel:
            return None
        return self.matcher.path


class LineValue(LineRequirement, frozen=True):
    """This line must have another value."""

    line: FoundLine
    rival: FoundLine | None
    """A line that sets the same key rightly. That does not help, since each matching line must."""


class LineAbsent(LineRequirement, frozen=True):
    """This line must go."""

    line: FoundLine


class LineOnce(LineRequirement, frozen=True):
    """Several lines match, and only one may."""

    def lines(self) -> Iterator[FoundLine]:
        for item in self.failing.offenders():
            yield line_of(item)

    @property
    def lists_only_repeats(self) -> bool:
        """Whether the test passes over the first line, so that the results lack the one that may stay."""
        return skipped_matches(self.failing.object) > 0


class LineUnrecorded(LineRequirement, frozen=True):
    """The results leave out the lines, so all that is known is what the content asks for."""

    forbidden: bool
    """No line may match. Otherwise one must."""


class ResourceRequirement(Struct, frozen=True, eq=False):
    """About a file as a whole, a package, unit, sysctl, mount or account: `resource.subject` says which."""

    failing: FailingTest
    resource: Resource


class Present(ResourceRequirement, frozen=True):
    """It must exist: the package be installed, the folder be a mount of its own."""

    entities: tuple[Entity, ...]
    """What it must be like besides."""
    attribute: str | None
    value: str | None
    """A value of `attribute` that is verified to do."""
    may_exist: bool
    """A filter hides what it drops, so only a search without filters proves that nothing is there."""


class Absent(ResourceRequirement, frozen=True):
    """It must go."""


class OnlyOne(ResourceRequirement, frozen=True):
    """There are several, and only one may be."""

    entities: tuple[Entity, ...]
    found: int


class AttributeValue(ResourceRequirement, frozen=True):
    """An attribute must have another value: a sysctl's, a mount's options, a unit's `ActiveState`."""

    entities: tuple[Entity, ...]
    """The comparisons that it fails. The next three fields are about the first of them."""
    attribute: str | None
    value: str | None
    """One that is verified to do."""
    found: tuple[str, ...]


class FileOwner(AttributeValue, frozen=True):
    """The file must belong to the uid in `value`."""


class FileGroup(AttributeValue, frozen=True):
    """The file must belong to the gid in `value`."""


class FileMode(ResourceRequirement, frozen=True):
    bits: ModeBits
    found: int

    @property
    def mode(self) -> int:
        """An accepted mode that is safe to recommend."""
        item = self.resource.item
        return self.bits.example(self.found, is_folder=item is not None and item.get("type") == "directory")


class UnitEnabled(ResourceRequirement, frozen=True):
    target: str | None
    """The target that must pull it in."""


class Scannable(ResourceRequirement, frozen=True):
    """The scanner must be able to test it, and was not. Nothing is known to be wrong with the host."""


class ResourceUnrecorded(ResourceRequirement, frozen=True):
    """The results leave out what was found, so all that is known is what the content asks for."""

    entities: tuple[Entity, ...]


class Quantity(Enum):
    COUNT = auto()
    MODIFICATION_TIME = auto()
    OTHER = auto()


class ComputedValue(Struct, frozen=True, eq=False):
    """A value that the check works out must be another, and no one item is to blame: a count, say."""

    failing: FailingTest
    quantity: Quantity
    sources: tuple[Object, ...]
    """The objects that either side of the comparison is worked out from, with their items."""
    pattern: str | None
    """That of the lines which it is worked out from."""

    def found(self) -> Iterator[str]:
        for item in self.failing.offenders():
            yield from item.fields.get("value", ())


class NoRepeats(ComputedValue, frozen=True):
    """No two items may share a value, such as a uid."""

    shared: Mapping[str, Sequence[OvalItem]]


class SystemFact(Struct, frozen=True, eq=False):
    """A definition must be `wanted` that no fix should change: the system, or a choice of the profile."""

    definition: Definition
    wanted: bool


Requirement = LineRequirement | ResourceRequirement | ComputedValue | SystemFact
