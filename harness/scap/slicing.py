"""Cut a source data stream down to a few rules, so that oscap loads them in a fraction of the time."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from lxml import etree
from msgspec import Struct

from harness.errors import HarnessError, RuleNotFound
from harness.readers.source import Source, name_of
from harness.scap import xml
from harness.scap.content import Content
from harness.scap.tailoring import tailored_profile
from harness.scap.values import Values, tailoring_with
from harness.scap.xml import OCIL, OVAL, OVAL_SECTIONS, Element, local_name, serialise, xccdf_tags

_RULE = xccdf_tags("Rule")
_GROUP = xccdf_tags("Group")
_PROFILE = xccdf_tags("Profile")
_XCCDF_ITEMS = frozenset(xccdf_tags("Rule", "Group", "Value"))
# Each child of one of these is an item.
_ITEM_LISTS = frozenset(
    [
        *OVAL_SECTIONS,
        f"{{{OCIL}}}questionnaires",
        f"{{{OCIL}}}test_actions",
        f"{{{OCIL}}}questions",
        "{http://cpe.mitre.org/language/2.0}platform-specification",
    ]
)
# A slice selects its rules itself, as `--rule` does from oscap 1.3.6 on. No signature would still hold.
_DROPPED = frozenset(
    [*xccdf_tags("select", "requires", "conflicts"), "{http://www.w3.org/2000/09/xmldsig#}Signature"]
)
# A profile names every item that it refines, and that is no reason to keep one.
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
        self._root, content_bytes = _read(
            content, "data-stream-collection", "a source data stream (*-ds.xml)"
        )
        self._tailoring: Element | None = None
        tailoring_bytes = None
        if tailoring is not None:
            self._tailoring, tailoring_bytes = _read(tailoring, "Tailoring", "a tailoring file")
        self.whole = ScanInput(content_bytes, tailoring_bytes)

        # An id is unique only within one component of the stream, so several items may share it.
        self._by_id: dict[str, list[Element]] = defaultdict(list)
        self._items: set[Element] = set()
        self._item_ancestors: set[Element] = set()
        for element in self._root.iter():
            if _is_item(element):
                self._by_id[element.get("id", "")].append(element)
                self._items.add(element)
                self._item_ancestors.update(element.iterancestors())
        # What the parts outside any item name, such as the checks of the CPE dictionary.
        self._always_needed = list(self._mentions(self._root))

    def set_values(self, values: Values, profile: str | None) -> None:
        """Set values in the profile that is scanned, on top of any tailoring."""
        tailored = tailoring_with(values, self._root, self._tailoring, self.profile_for(profile))
        if tailored is not None and tailored is not self._tailoring:
            self._tailoring = tailored
            self.whole = ScanInput(self.whole.content, serialise(tailored))

    def rule_ids(self) -> Mapping[str, tuple[str, ...]]:
        """Return each rule's id, with its CCE and STIG ids and its CIS numbers."""
        content = Content()
        xml.parse(self.whole.content, code="content_unreadable", tags=_RULE, on_end=content.add_element)
        return content.names_by_rule()

    def profile_for(self, name: str | None) -> str | None:
        """Return what to give oscap as the profile. Raises if it would not apply the tailoring."""
        if self._tailoring is None:
            return name
        benchmark = [profile.get("id", "") for profile in self._root.iter(_PROFILE)]
        tailored = {
            profile.get("id", ""): profile.get("extends") for profile in self._tailoring.iter(_PROFILE)
        }
        return tailored_profile(name, benchmark, tailored)

    def slice(self, rules: Collection[str]) -> ScanInput:
        """Return content in which every profile selects just these rules.

        Raises if they cannot be cut out.
        """
        for rule in rules:
            self._check_separable(rule)
        kept = self._reachable([*rules, *self._always_needed])
        root = self._pruned(self._root, kept)
        _select_only(rules, root)
        self._tidy(root, kept)
        if self._tailoring is None:
            return ScanInput(serialise(root), None)

        tailoring = copy.deepcopy(self._tailoring)
        self._tidy(tailoring, kept)
        return ScanInput(serialise(root), serialise(tailoring))

    def _check_separable(self, rule: str) -> None:
        elements = [item for item in self._by_id.get(rule, ()) if item.tag in _RULE]
        if not elements:
            raise RuleNotFound(f"the content has no rule {rule}")
        for reference in elements[0].iter(xccdf_tags("check-content-ref")):
            check = reference.getparent()
            is_oval = check is not None and check.get("system") == OVAL
            # With no name it means every definition in the file, and mentions none of them.
            if is_oval and not reference.get("name"):
                raise HarnessError("slice_failed", f"{rule} is checked by a whole OVAL file")

    def _reachable(self, ids: Iterable[str]) -> set[Element]:
        """Return the items of these ids, the groups around them, all that those mention, and so on."""
        kept: set[Element] = set()
        pending = list(self._items_named(ids))
        while pending:
            item = pending.pop()
            if item in kept:
                continue
            kept.add(item)
            pending += item.iterancestors(_GROUP)
            pending += self._items_named(self._mentions(item))
        return kept

    def _items_named(self, ids: Iterable[str]) -> Iterator[Element]:
        for id_ in ids:
            yield from self._by_id[id_]

    def _mentions(self, element: Element) -> Iterator[str]:
        """Yield the ids of the items that an element names, leaving aside the items inside it."""
        for word in (*element.attrib.values(), element.text or ""):
            id_ = word.strip().removeprefix("#")  # A platform is referred to as `#id`.
            if id_ in self._by_id:
                yield id_
        for child in element:
            if child not in self._items and child.tag not in _DROPPED and child.tag not in _REFINEMENTS:
                yield from self._mentions(child)

    def _pruned(self, element: Element, kept: Collection[Element]) -> Element:
        """Return a copy without the items that are not kept."""
        if element not in self._item_ancestors:
            return copy.deepcopy(element)
        pruned = etree.Element(element.tag, element.attrib, nsmap=element.nsmap)
        # oscap can skip an element that follows another with no whitespace between them.
        pruned.text = element.text
        pruned.tail = element.tail
        for child in element:
            if child in kept or child not in self._items:
                pruned.append(self._pruned(child, kept))
        return pruned

    def _tidy(self, root: Element, kept: Collection[Element]) -> None:
        """Remove selections, empty lists, and refinements of what is gone."""
        for element in list(root.iter(*_DROPPED, *_REFINEMENTS, *_ITEM_LISTS)):
            parent = element.getparent()
            if parent is not None and self._is_obsolete(element, kept):
                parent.remove(element)

    def _is_obsolete(self, element: Element, kept: Collection[Element]) -> bool:
        if element.tag in _DROPPED:
            return True
        if element.tag in _ITEM_LISTS:
            return len(element) == 0  # The schemas allow a list to be absent, and not to be empty.
        refined = self._by_id.get(element.get("idref", ""), [])
        return bool(refined) and not any(item in kept for item in refined)


def for_any_platform(content: Source) -> bytes:
    """Return the content without its Benchmark's `<platform>`, so that it applies to any operating system."""
    root = xml.parse(content, code="content_unreadable")
    for benchmark in root.iter(xccdf_tags("Benchmark")):
        for platform in list(benchmark.iterchildren(xccdf_tags("platform"))):
            benchmark.remove(platform)
    return serialise(root)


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
    if parent is None or "id" not in element.attrib:
        return False
    return element.tag in _XCCDF_ITEMS or parent.tag in _ITEM_LISTS


def _select_only(rules: Collection[str], root: Element) -> None:
    # A rule is scanned only if every group around it is selected too.
    for group in root.iter(_GROUP):
        group.set("selected", "true")
    # A rule may be here only because a kept one mentions it.
    for rule in root.iter(_RULE):
        rule.set("selected", "true" if rule.get("id") in rules else "false")
