"""The CPE platforms that decide whether a rule applies, as a tree of conditions."""

from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct

from harness.scap.xml import Element, local_name, text_of

_LANGUAGE = "{http://cpe.mitre.org/language/2.0}"
_DICTIONARY = "{http://cpe.mitre.org/dictionary/2.0}"


class Platform(Struct, frozen=True):
    """A named fact that an OVAL `definition` decides, or a combination of `parts`."""

    title: str
    definition: str | None = None
    parts: tuple["Platform", ...] = ()
    needs_all: bool = True
    negate: bool = False


class Platforms:
    """The platform specification and the CPE dictionary of a document, indexed on first use."""

    def __init__(self, root: Element) -> None:
        self._root = root

    def named(self, reference: str) -> Platform:
        """What a `<platform idref>` stands for. Of an unknown one only the name is left."""
        element = self._index.get(reference)
        name = reference.removeprefix("#")
        if element is None:
            return Platform(name)
        if local_name(element) == "cpe-item":
            title = text_of(element.find(f"{_DICTIONARY}title"))
            definition = text_of(element.find(f"{_DICTIONARY}check"))
            return Platform(title or reference, definition or None)
        tests = element.iterchildren(f"{_LANGUAGE}logical-test")
        return Platform(name, parts=tuple(self._condition(test) for test in tests))

    def _condition(self, element: Element) -> Platform:
        if local_name(element) == "fact-ref":
            return self.named(element.get("name", "").removeprefix("#"))
        if local_name(element) == "check-fact-ref":
            return Platform(element.get("description", ""), element.get("id-ref"))
        return Platform(
            "",
            parts=tuple(self._condition(child) for child in element),
            needs_all=element.get("operator") != "OR",
            negate=element.get("negate") in ("true", "1"),
        )

    @cached_property
    def _index(self) -> Mapping[str, Element]:
        index = {}
        for element in self._root.iter(f"{_LANGUAGE}platform", f"{_DICTIONARY}cpe-item"):
            # XCCDF refers to an item of the dictionary by its CPE name, and to a platform by `#id`.
            reference = element.get("name") or f"#{element.get('id')}"
            index[reference] = element
        return index
