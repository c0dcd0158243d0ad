"""Read the result trees of single definitions out of an `oval_results` element."""

from collections.abc import Mapping

from harness.scap.oval import Definition, Node, OvalResult, Test
from harness.scap.oval_index import Memo, OvalIndex, children, instance_of, is_set, result_of
from harness.scap.oval_tests import read_test
from harness.scap.xml import Element, local_name, text_of


class OvalReport:
    """One `oval_results`. Nothing is read until it is asked for."""

    def __init__(self, element: Element) -> None:
        self._index = OvalIndex(element)

    def trees(self, definition: str, exported: Mapping[str, str]) -> list[Node]:
        """A definition's result tree, once for each set of variable values that it was evaluated with.

        `exported` holds the values of external variables, for where the results do not record them.
        """
        trees = []
        for result in self._index.section("definition result").get(definition, []):
            reader = _TreeReader(self._index, exported)
            trees.append(reader.definition(definition, instance_of(result)))
        return trees

    def definitions(self) -> list[str]:
        """The ids of all that were evaluated."""
        return list(self._index.section("definition result"))

    def sources(self) -> dict[str, Element]:
        """By id, the content's own definitions, tests, objects, states and variables."""
        found = {}
        for section in ("definition", "test", "object", "state", "variable"):
            for id_, elements in self._index.section(section).items():
                found[id_] = elements[0]
        return found


class _TreeReader:
    def __init__(self, index: OvalIndex, exported: Mapping[str, str]) -> None:
        self._index = index
        self._exported = exported
        self._memo = Memo()

    def definition(self, id_: str, instance: str) -> Node:
        stand_in = Node(OvalResult.UNRECORDED)
        return self._memo.get(("definition", id_, instance), stand_in, lambda: self._read(id_, instance))

    def _read(self, id_: str, instance: str) -> Node:
        source = self._index.find("definition", id_)
        result = self._index.find("definition result", id_, instance)
        # Thin results have no criteria of their own. Those of the source still tell what is asked for.
        criteria = children(result, "criteria") or children(source, "criteria")
        nodes = tuple(self._node(element, instance) for element in criteria)
        return Node(result_of(result), children=nodes, definition=_definition(id_, source))

    def _node(self, element: Element, instance: str) -> Node:
        negate = is_set(element, "negate")
        instance = element.get("variable_instance", instance)
        if local_name(element) == "criterion":
            return Node(result_of(element), negate, test=self._test(element.get("test_ref", ""), instance))
        if local_name(element) == "extend_definition":
            extended = self.definition(element.get("definition_ref", ""), instance)
            result = extended.result
            if negate:
                result = result.negated()
            return Node(result, negate, children=(extended,))
        nodes = tuple(self._node(child, instance) for child in element)
        return Node(result_of(element), negate, element.get("operator", "AND"), nodes)

    def _test(self, id_: str, instance: str) -> Test | None:
        key = ("test", id_, instance)
        return self._memo.get(key, None, lambda: read_test(self._index, id_, instance, self._exported))


def _definition(id_: str, source: Element | None) -> Definition:
    if source is None:
        return Definition(id_, title="", purpose="")
    return Definition(id_, text_of(source.find("{*}metadata/{*}title")), source.get("class", ""))
