"""Find elements by id in an `oval_results`, which holds thousands that nobody asks about."""

from collections.abc import Callable
from typing import TypeVar, cast

from harness.scap.oval import OvalResult
from harness.scap.xml import Element

_T = TypeVar("_T")
_SYSTEM = "{*}results/{*}system"
_COLLECTED = f"{_SYSTEM}/{{*}}oval_system_characteristics"
_SECTIONS = {  # Where each kind of element stands, and the attribute that holds its id.
    "definition": ("{*}oval_definitions/{*}definitions", "id"),
    "test": ("{*}oval_definitions/{*}tests", "id"),
    "object": ("{*}oval_definitions/{*}objects", "id"),
    "state": ("{*}oval_definitions/{*}states", "id"),
    "variable": ("{*}oval_definitions/{*}variables", "id"),
    "definition result": (f"{_SYSTEM}/{{*}}definitions", "definition_id"),
    "test result": (f"{_SYSTEM}/{{*}}tests", "test_id"),
    "collected object": (f"{_COLLECTED}/{{*}}collected_objects", "id"),
    "item": (f"{_COLLECTED}/{{*}}system_data", "id"),
}
_RESULTS = {result.value: result for result in OvalResult}
# The scanner evaluates a definition once for each set of values that rules export to it, and numbers
# these evaluations in the attribute `variable_instance`.
_FIRST_INSTANCE = "1"


class OvalIndex:
    """Each section is indexed once, when it is first needed."""

    def __init__(self, element: Element) -> None:
        self._element = element
        self._sections: dict[str, dict[str, list[Element]]] = {}

    def section(self, name: str) -> dict[str, list[Element]]:
        """The elements of a section by id, one for each instance."""
        if name not in self._sections:
            path, attribute = _SECTIONS[name]
            by_id: dict[str, list[Element]] = {}
            for element in self._element.iterfind(f"{path}/*"):
                by_id.setdefault(element.get(attribute, ""), []).append(element)
            self._sections[name] = by_id
        return self._sections[name]

    def find(self, section: str, id_: str, instance: str = _FIRST_INSTANCE) -> Element | None:
        """The element of this instance. What is the same in all instances is recorded only once."""
        elements = self.section(section).get(id_)
        if not elements:
            return None
        for element in elements:
            if instance_of(element) == instance:
                return element
        return elements[0]


class Memo:
    """Builds each part once. A part that refers to itself, which OVAL forbids, gets a stand-in there."""

    def __init__(self) -> None:
        self._built: dict[tuple[str, ...], object] = {}

    def get(self, key: tuple[str, ...], stand_in: _T, build: Callable[[], _T]) -> _T:
        if key not in self._built:
            self._built[key] = stand_in
            self._built[key] = build()
        return cast(_T, self._built[key])


def children(parent: Element | None, name: str) -> list[Element]:
    if parent is None:
        return []
    return list(parent.iterchildren(f"{{*}}{name}"))


def instance_of(element: Element) -> str:
    return element.get("variable_instance", _FIRST_INSTANCE)


def result_of(element: Element | None) -> OvalResult:
    if element is None:
        return OvalResult.UNRECORDED
    return _RESULTS.get(element.get("result", ""), OvalResult.UNRECORDED)


def is_set(element: Element, attribute: str) -> bool:
    """XML Schema has two spellings of true."""
    return element.get(attribute) in ("true", "1")
