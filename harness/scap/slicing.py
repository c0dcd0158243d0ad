"""Cut a source data stream down to a few rules, so that oscap loads them in a fraction of the time."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from lxml import etree
from msgspec import Struct

from harness.errors import HarnessError, RuleNotFound
from harness.readers.source import Source, name_of
from harness.scap import xml
from harness.scap.content import Content, xccdf_tags
from harness.scap.xml import Element, local_name

_OVAL = "http://oval.mitre.org/XMLSchema/oval-definitions-5"
_OCIL = "http://scap.nist.gov/schema/ocil/2.0"
_RULE, _GROUP = xccdf_tags("Rule"), xccdf_tags("Group")
_ITEMS = frozenset(xccdf_tags("Rule", "Group", "Value"))
_ITEM_LISTS = frozenset(
    [
        *(f"{{{_OVAL}}}{name}" for name in ("definitions", "tests", "objects", "states", "variables")),
        *(f"{{{_OCIL}}}{name}" for name in ("questionnaires", "test_actions", "questions")),
        "{http://cpe.mitre.org/language/2.0}platform-specification",
    ]
)
# A slice selects its rules itself, as `--rule` does from oscap 1.3.6 on. No signature would still hold.
_DROPPED = frozenset(
    [*xccdf_tags("select", "requires", "conflicts"), "{http://www.w3.org/2000/09/xmldsig#}Signature"]
)
_REFINEMENTS = frozenset(xccdf_tags("refine-rule", "refine-value", "set-value", "set-complex-value"))


class ScanInput(Struct, frozen=True):
    """The files that one scan needs."""

    content: bytes
    tailoring: bytes | None


class DataStream:
    """A source data stream and its tailoring, parsed once and sliced often.

    An item is an element that a slice may leave out: a Rule, Group, Value or platform, or an entry of
    OVAL or OCIL. It is kept if its id occurs, as any attribute or text, in something else that is kept.
    That errs towards keeping, and needs no list of the many ways in which OVAL refers.
    """

    def __init__(self, content: Source, tailoring: Source | None = None) -> None:
        self._root, whole = _read(content, "data-stream-collection", "a source data stream (*-ds.xml)")
        self._tailoring: Element | None = None
        tailored = None
        if tailoring is not None:
            self._tailoring, tailored = _read(tailoring, "Tailoring", "a tailoring file")
        self.whole = ScanInput(whole, tailored)
        self._by_id: dict[str, list[Element]] = defaultdict(list)
        for element in filter(_is_item, self._root.iter()):
            self._by_id[element.get("id", "")].append(element)
        self._items = {item for items in self._by_id.values() for item in items}
        self._holders = {holder for item in self._items for holder in item.iterancestors()}
        self._always_needed = list(self._mentions(self._root))

    def rule_ids(self) -> Mapping[str, tuple[str, ...]]:
        """Each rule's id, with its CCE and STIG ids."""
        content = Content()
        xml.parse(self.whole.content, code="content_unreadable", tags=_RULE, on_end=content.take)
        return {id_: rule.aliases for id_, rule in content.rules.items()}

    def slice(self, rules: Collection[str]) -> ScanInput:
        """Content in which every profile selects just these rules. Raises if they cannot be cut out."""
        for rule in rules:
            self._check_separable(rule)
        kept = self._reachable([*rules, *self._always_needed])
        root = self._pruned(self._root, kept)
        for item in root.iter(*_RULE, *_GROUP):
            item.set("selected", "true" if item.tag in _GROUP or item.get("id") in rules else "false")
        tailoring = None if self._tailoring is None else self._tidied(copy.deepcopy(self._tailoring), kept)
        return ScanInput(self._tidied(root, kept), tailoring)

    def _check_separable(self, rule: str) -> None:
        elements = [item for item in self._by_id.get(rule, ()) if item.tag in _RULE]
        if not elements:
            raise RuleNotFound(f"the content has no rule {rule}")
        for reference in elements[0].iter(xccdf_tags("check-content-ref")):
            check = reference.getparent()
            if check is not None and check.get("system") == _OVAL and not reference.get("name"):
                raise HarnessError("slice_failed", f"{rule} is checked by a whole OVAL file")

    def _reachable(self, ids: Iterable[str]) -> set[Element]:
        kept: set[Element] = set()
        waiting = [item for id_ in ids for item in self._by_id[id_]]
        while waiting:
            item = waiting.pop()
            if item not in kept:
                kept.add(item)
                waiting += item.iterancestors(_GROUP)
                waiting += (other for id_ in self._mentions(item) for other in self._by_id[id_])
        return kept

    def _mentions(self, element: Element) -> Iterator[str]:
        """The ids of the items that an element names, leaving aside the items inside it."""
        for word in (*element.attrib.values(), element.text or ""):
            if (id_ := word.strip().removeprefix("#")) in self._by_id:
                yield id_
        for child in element:
            if child not in self._items and child.tag not in _DROPPED and child.tag not in _REFINEMENTS:
                yield from self._mentions(child)

    def _pruned(self, element: Element, kept: Collection[Element]) -> Element:
        """A copy without the items that are not kept."""
        if element not in self._holders:
            return copy.deepcopy(element)
        shell = etree.Element(element.tag, element.attrib, nsmap=element.nsmap)
        # oscap can skip an element that follows another with no whitespace between them.
        shell.text, shell.tail = element.text, element.tail
        shell.extend(
            self._pruned(child, kept) for child in element if child in kept or child not in self._items
        )
        return shell

    def _tidied(self, root: Element, kept: Collection[Element]) -> bytes:
        """Serialise, without selections, empty lists, and refinements of what is gone."""
        for element in list(root.iter(*_DROPPED, *_REFINEMENTS, *_ITEM_LISTS)):
            refined = self._by_id.get(element.get("idref", ""), ())
            dangling = refined and not any(item in kept for item in refined)
            empty = element.tag in _ITEM_LISTS and len(element) == 0
            parent = element.getparent()
            if parent is not None and (element.tag in _DROPPED or dangling or empty):
                parent.remove(element)
        return etree.tostring(root, encoding="utf-8", xml_declaration=True)


def for_any_platform(content: Source) -> bytes:
    """The content without its Benchmark's `<platform>`, so that it applies to any operating system."""
    root = xml.parse(content, code="content_unreadable")
    for benchmark in root.iter(xccdf_tags("Benchmark")):
        for platform in list(benchmark.iterchildren(xccdf_tags("platform"))):
            benchmark.remove(platform)
    return etree.tostring(root, encoding="utf-8", xml_declaration=True)


def _read(source: Source, root_name: str, kind: str) -> tuple[Element, bytes]:
    pieces: list[bytes] = []
    root = xml.parse(source, code="content_unreadable", on_bytes=pieces.append)
    if local_name(root) != root_name:
        raise HarnessError(
            "content_unreadable", f"{name_of(source)} is not {kind}: its root is {local_name(root)}"
        )
    return root, b"".join(pieces)


def _is_item(element: Element) -> bool:
    parent = element.getparent()
    return (
        "id" in element.attrib and parent is not None and (element.tag in _ITEMS or parent.tag in _ITEM_LISTS)
    )
