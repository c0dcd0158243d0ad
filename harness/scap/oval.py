"""One OVAL check as plain values: what it asks for, joined with what the scan collected.

Parts are shared, so the values form a graph without cycles, and they compare by identity.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from enum import StrEnum

from msgspec import Struct

Fields = Mapping[str, tuple[str, ...]]
"""An item's values by the name of their field. A field may repeat, as `mount_options` does."""

# -10 is PCRE's code for bad UTF-8. OpenSCAP 1.4 maps each of PCRE2's codes for that to it.
_BAD_UTF8 = re.compile(r"pattern match failed in file (.+) with error -10\b", re.DOTALL)


class OvalResult(StrEnum):
    """What the scanner said of a definition, of criteria, of a test or of one item."""

    TRUE = "true"
    FALSE = "false"
    ERROR = "error"
    UNKNOWN = "unknown"
    NOT_EVALUATED = "not evaluated"
    NOT_APPLICABLE = "not applicable"
    UNRECORDED = "unrecorded"
    """Not one of OVAL's values: thin results leave the result out."""

    @classmethod
    def of(cls, truth: bool) -> OvalResult:
        return cls.TRUE if truth else cls.FALSE

    def negated(self) -> OvalResult:
        if self is OvalResult.TRUE:
            return OvalResult.FALSE
        if self is OvalResult.FALSE:
            return OvalResult.TRUE
        return self


class OvalItem(Struct, frozen=True, eq=False):
    """Something found on the host. It has no fields if the results leave out the system's data.

    A field that the content masks is there, with no values.
    """

    fields: Fields
    result: OvalResult = OvalResult.NOT_EVALUATED

    def get(self, name: str) -> str:
        """Return the first value of a field, or "" if it has none."""
        values = self.fields.get(name)
        if not values:
            return ""
        return values[0]


class Component(Struct, frozen=True, eq=False):
    """A step in computing a variable: a literal, a reference, or a function of further steps."""

    function: str
    attributes: Mapping[str, str]
    text: str = ""
    arguments: tuple[Component, ...] = ()
    variable: Variable | None = None
    object: Object | None = None


class Variable(Struct, frozen=True, eq=False):
    id: str
    values: tuple[str, ...]
    """As the content or the results give them. oscap records only some of those that it computes."""
    external: bool = False
    component: Component | None = None


class Entity(Struct, frozen=True, eq=False):
    """A comparison of one field with a text or a variable."""

    name: str
    text: str = ""
    variable: Variable | None = None
    operation: str = "equals"
    datatype: str = "string"
    var_check: str = "all"
    """How many of the variable's values a found value must match."""
    entity_check: str = "all"
    """How many of the field's values must match."""


class State(Struct, frozen=True, eq=False):
    id: str
    entities: tuple[Entity, ...]
    operator: str = "AND"


class Filter(Struct, frozen=True, eq=False):
    state: State
    include: bool


class Object(Struct, frozen=True, eq=False):
    """Where a test looks: a query of its own (`entities`), or a set of other objects (`members`)."""

    id: str
    kind: str
    """The test type without its suffix: `textfilecontent54`, `file`, `dpkginfo`."""
    entities: Mapping[str, Entity] = {}
    behaviors: Mapping[str, str] = {}
    filters: tuple[Filter, ...] = ()
    members: tuple[Object, ...] = ()
    set_operator: str = "UNION"
    flag: str | None = None
    """How collecting went: `complete`, `does not exist`, `error`. None if that is not recorded."""
    messages: tuple[str, ...] = ()
    items: tuple[OvalItem, ...] = ()

    @property
    def undecodable_files(self) -> list[str]:
        """The files that the scanner could not search, because they are not valid UTF-8."""
        return [found[1] for message in self.messages if (found := _BAD_UTF8.search(message))]


class Test(Struct, frozen=True, eq=False):
    id: str
    comment: str
    object: Object
    states: tuple[State, ...]
    existence: str
    """How many items there must be: `none_exist`, `at_least_one_exists`, `only_one_exists`."""
    check: str
    """How many of the items must meet the states: `all`, `at least one`, `none satisfy`."""
    state_operator: str
    result: OvalResult
    items: tuple[OvalItem, ...]


class Definition(Struct, frozen=True):
    id: str
    title: str
    oval_class: str
    """`compliance`, `inventory`, `patch` or `vulnerability`."""


class Node(Struct, frozen=True, eq=False):
    """A node of the result tree: a test, a whole definition, or criteria. `result` is already negated."""

    result: OvalResult
    negate: bool = False
    operator: str = "AND"
    children: tuple[Node, ...] = ()
    test: Test | None = None
    definition: Definition | None = None

    def tests(self) -> list[Test]:
        """Return every test at or below this node, once, in the order of the content."""
        tests = [node.test for node in self.nodes() if node.test]
        return list(dict.fromkeys(tests))

    def nodes(self) -> Iterator[Node]:
        return self._walk(set())

    def _walk(self, seen: set[Node]) -> Iterator[Node]:
        seen.add(self)
        yield self
        for child in self.children:
            if child not in seen:
                yield from child._walk(seen)
