"""Read result trees, with their tests, objects, states and items, out of an `oval_results` element."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TypeVar, cast

from harness.scap.oval import (
    Component,
    Definition,
    Entity,
    Fields,
    Filter,
    Node,
    Object,
    OvalItem,
    OvalResult,
    State,
    Test,
    Variable,
)
from harness.scap.xml import Element, is_true, local_name, text_of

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

# Children that may stand among the entities of an object or state, or the steps of a variable.
_ANNOTATIONS = ("notes", "Signature")
_OBJECT_PARTS = ("behaviors", "filter", "set")


class OvalReport:
    """One `oval_results`. Nothing is read until it is asked for."""

    def __init__(self, element: Element) -> None:
        self._index = _Index(element)

    def trees(self, definition: str, exported: Mapping[str, str]) -> list[Node]:
        """Return a definition's result tree, once for each set of variable values that it was evaluated with.

        `exported` holds the values of external variables, for where the results do not record them.
        """
        trees = []
        for result in self._index.section("definition result").get(definition, []):
            reader = _TreeReader(self._index, exported)
            trees.append(reader.definition(definition, _instance_of(result)))
        return trees

    def definitions(self) -> list[str]:
        """Return the ids of all definitions that were evaluated."""
        return list(self._index.section("definition result"))

    def sources(self) -> dict[str, Element]:
        """Return the content's own definitions, tests, objects, states and variables, by id."""
        found = {}
        for section in ("definition", "test", "object", "state", "variable"):
            for id_, elements in self._index.section(section).items():
                found[id_] = elements[0]
        return found


class _Index:
    """Finds elements by id among the thousands in an `oval_results`. Each section is indexed on first use."""

    def __init__(self, element: Element) -> None:
        self._element = element
        self._sections: dict[str, dict[str, list[Element]]] = {}

    def section(self, name: str) -> dict[str, list[Element]]:
        """Return the elements of a section by id, one for each instance."""
        if name not in self._sections:
            path, attribute = _SECTIONS[name]
            by_id: dict[str, list[Element]] = {}
            for element in self._element.iterfind(f"{path}/*"):
                by_id.setdefault(element.get(attribute, ""), []).append(element)
            self._sections[name] = by_id
        return self._sections[name]

    def find(self, section: str, id_: str, instance: str = _FIRST_INSTANCE) -> Element | None:
        """Return the element of this instance. What is the same in all instances is recorded only once."""
        elements = self.section(section).get(id_)
        if not elements:
            return None
        for element in elements:
            if _instance_of(element) == instance:
                return element
        return elements[0]


class _TreeReader:
    def __init__(self, index: _Index, exported: Mapping[str, str]) -> None:
        self._index = index
        self._exported = exported
        self._memo = _Memo()

    def definition(self, id_: str, instance: str) -> Node:
        placeholder = Node(OvalResult.UNRECORDED)
        return self._memo.get(("definition", id_, instance), placeholder, lambda: self._read(id_, instance))

    def _read(self, id_: str, instance: str) -> Node:
        source = self._index.find("definition", id_)
        result = self._index.find("definition result", id_, instance)
        # Thin results have no criteria of their own. Those of the source still tell what is asked for.
        criteria = _children(result, "criteria") or _children(source, "criteria")
        nodes = tuple(self._node(element, instance) for element in criteria)
        return Node(_result_of(result), children=nodes, definition=_definition(id_, source))

    def _node(self, element: Element, instance: str) -> Node:
        negate = is_true(element, "negate")
        instance = element.get("variable_instance", instance)
        if local_name(element) == "criterion":
            return Node(_result_of(element), negate, test=self._test(element.get("test_ref", ""), instance))
        if local_name(element) == "extend_definition":
            extended = self.definition(element.get("definition_ref", ""), instance)
            result = extended.result
            if negate:
                result = result.negated()
            return Node(result, negate, children=(extended,))
        nodes = tuple(self._node(child, instance) for child in element)
        return Node(_result_of(element), negate, element.get("operator", "AND"), nodes)

    def _test(self, id_: str, instance: str) -> Test | None:
        reader = _TestReader(self._index, instance, self._exported)
        return self._memo.get(("test", id_, instance), None, lambda: reader.test(id_))


class _TestReader:
    """Reads one test with its object, states, variables and items.

    Tests do not share variables, since the values can differ between them.
    """

    def __init__(self, index: _Index, instance: str, exported: Mapping[str, str]) -> None:
        self._index = index
        self._instance = instance
        self._values: dict[str, tuple[str, ...]] = {id_: (value,) for id_, value in exported.items()}
        self._memo = _Memo()

    def test(self, id_: str) -> Test | None:
        """Return the test, or None if the results do not include its source."""
        source = self._index.find("test", id_)
        if source is None:
            return None
        result = self._index.find("test result", id_, self._instance)
        self._record_values(_children(result, "tested_variable"))
        return Test(
            id=id_,
            comment=source.get("comment", ""),
            object=self._object_of_test(source),
            states=tuple(self._state(state.get("state_ref", "")) for state in _children(source, "state")),
            existence=source.get("check_existence", "at_least_one_exists"),
            check=source.get("check", "all"),
            state_operator=source.get("state_operator", "AND"),
            result=_result_of(result),
            items=self._items(_children(result, "tested_item"), "item_id"),
        )

    def _record_values(self, elements: list[Element]) -> None:
        """Remember variables' values.

        The results record them at each use, so call this before reading one.
        """
        recorded: dict[str, list[str]] = {}
        for element in elements:
            recorded.setdefault(element.get("variable_id", ""), []).append(element.text or "")
        for id_, values in recorded.items():
            self._values[id_] = tuple(values)

    def _items(self, references: list[Element], attribute: str) -> tuple[OvalItem, ...]:
        items = []
        for reference in references:
            element = self._index.find("item", reference.get(attribute, ""))
            if element is None:  # `--without-syschar` leaves out the items, and keeps their results.
                items.append(OvalItem({}, _result_of(reference)))
            elif element.get("status") != "does not exist":
                items.append(OvalItem(_ItemFields(element), _result_of(reference)))
        return tuple(items)

    def _object_of_test(self, test: Element) -> Object:
        references = _children(test, "object")
        if not references:  # An `unknown_test` has none.
            return Object("", local_name(test).removesuffix("_test"))
        return self._object(references[0].get("object_ref", ""))

    def _object(self, id_: str) -> Object:
        return self._memo.get(("object", id_), Object(id_, ""), lambda: self._read_object(id_))

    def _read_object(self, id_: str) -> Object:
        source = self._index.find("object", id_)
        if source is None:
            return Object(id_, "")
        collected = self._index.find("collected object", id_, self._instance)
        self._record_values(_children(collected, "variable_value"))
        kind = local_name(source).removesuffix("_object")
        return Object(
            id=id_,
            kind=kind,
            entities={entity.name: entity for entity in self._entities(source, skip=_OBJECT_PARTS)},
            behaviors=_behaviors(source),
            filters=self._filters(source),
            members=self._members(source, kind),
            flag=None if collected is None else collected.get("flag"),
            messages=tuple(text_of(message) for message in _children(collected, "message")),
            items=self._items(_children(collected, "reference"), "item_ref"),
        )

    def _members(self, parent: Element, kind: str) -> tuple[Object, ...]:
        members = []
        for child in parent.iterchildren("{*}set", "{*}object_reference"):
            if local_name(child) == "set":
                members.append(self._set(child, kind))
            else:
                members.append(self._object(text_of(child)))
        return tuple(members)

    def _set(self, element: Element, kind: str) -> Object:
        """Read a set as an object without an id."""
        members = self._members(element, kind)
        operator = element.get("set_operator", "UNION")
        return Object("", kind, filters=self._filters(element), members=members, set_operator=operator)

    def _filters(self, parent: Element) -> tuple[Filter, ...]:
        filters = []
        for element in _children(parent, "filter"):
            state = self._state(text_of(element))
            filters.append(Filter(state, include=element.get("action") == "include"))
        return tuple(filters)

    def _state(self, id_: str) -> State:
        source = self._index.find("state", id_)
        if source is None:
            return State(id_, ())
        return State(id_, self._entities(source), source.get("operator", "AND"))

    def _entities(self, parent: Element, skip: tuple[str, ...] = ()) -> tuple[Entity, ...]:
        skipped = _ANNOTATIONS + skip
        return tuple(self._entity(child) for child in parent if local_name(child) not in skipped)

    def _entity(self, element: Element) -> Entity:
        name = local_name(element)
        reference = element.get("var_ref")
        if name == "var_ref":  # A variable_object names its variable in the text, not in the attribute.
            reference = text_of(element)
        return Entity(
            name=name,
            text=element.text or "",
            variable=self._variable(reference),
            operation=element.get("operation", "equals"),
            datatype=element.get("datatype", "string"),
            var_check=element.get("var_check", "all"),
            entity_check=element.get("entity_check", "all"),
        )

    def _variable(self, id_: str | None) -> Variable | None:
        if not id_:
            return None
        return self._memo.get(("variable", id_), Variable(id_, ()), lambda: self._read_variable(id_))

    def _read_variable(self, id_: str) -> Variable:
        source = self._index.find("variable", id_)
        if source is None:
            return Variable(id_, self._values.get(id_, ()))
        if local_name(source) == "local_variable":
            component = self._first_component(source)  # It reads objects, which may record the values.
            return Variable(id_, self._values.get(id_, ()), component=component)
        constants = tuple(value.text or "" for value in _children(source, "value"))
        external = local_name(source) == "external_variable"
        return Variable(id_, constants or self._values.get(id_, ()), external)

    def _first_component(self, variable: Element) -> Component | None:
        for child in variable:
            if local_name(child) not in _ANNOTATIONS:
                return self._component(child)
        return None

    def _component(self, element: Element) -> Component:
        object_id = element.get("object_ref")
        return Component(
            function=local_name(element),
            attributes=dict(element.items()),
            text=element.text or "",
            arguments=tuple(self._component(child) for child in element),
            variable=self._variable(element.get("var_ref")),
            object=self._object(object_id) if object_id else None,
        )


class _ItemFields(Fields):
    """An item's fields, read on first use: a test may have a hundred thousand items, and few are shown."""

    def __init__(self, element: Element) -> None:
        self._element = element

    @cached_property
    def _fields(self) -> Fields:
        fields: dict[str, list[str]] = {}
        for child in self._element:
            if child.get("status", "exists") != "exists":
                continue
            values = fields.setdefault(local_name(child), [])
            value = _value_of(child)
            # The scanner empties a field that the content masks, which does not make it an empty value.
            if value or not is_true(child, "mask"):
                values.append(value)
        return {name: tuple(values) for name, values in fields.items()}

    def __getitem__(self, name: str) -> tuple[str, ...]:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


class _Memo:
    """Builds each part once. A part that refers to itself, which OVAL forbids, gets a placeholder there."""

    def __init__(self) -> None:
        self._built: dict[tuple[str, ...], object] = {}

    def get(self, key: tuple[str, ...], placeholder: _T, build: Callable[[], _T]) -> _T:
        if key not in self._built:
            self._built[key] = placeholder
            self._built[key] = build()
        return cast(_T, self._built[key])


def _children(parent: Element | None, name: str) -> list[Element]:
    if parent is None:
        return []
    return list(parent.iterchildren(f"{{*}}{name}"))


def _instance_of(element: Element) -> str:
    return element.get("variable_instance", _FIRST_INSTANCE)


def _result_of(element: Element | None) -> OvalResult:
    if element is None:
        return OvalResult.UNRECORDED
    return _RESULTS.get(element.get("result", ""), OvalResult.UNRECORDED)


def _value_of(field: Element) -> str:
    if len(field):  # A record, which has fields of its own.
        return text_of(field)
    return field.text or ""  # Whitespace counts: it is often why a value is rejected.


def _behaviors(object_: Element) -> dict[str, str]:
    behaviors = object_.find("{*}behaviors")
    if behaviors is None:
        return {}
    return dict(behaviors.items())


def _definition(id_: str, source: Element | None) -> Definition:
    if source is None:
        return Definition(id_, title="", oval_class="")
    return Definition(id_, text_of(source.find("{*}metadata/{*}title")), source.get("class", ""))
