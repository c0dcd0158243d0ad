"""Read single checks out of an `oval_results` element, which holds thousands that nobody asks about."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TypeVar, cast

from harness.scap.oval import (
    Component,
    Definition,
    Entity,
    Fields,
    Filter,
    Item,
    Node,
    Object,
    Outcome,
    State,
    Test,
    Variable,
)
from harness.scap.xml import Element, local_name, text_of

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
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_REMARKS = ("notes", "Signature")


class OvalReport:
    """One `oval_results`. Each section is indexed once, when it is first needed."""

    def __init__(self, element: Element) -> None:
        self._element = element
        self._indexes: dict[str, dict[str, list[Element]]] = {}

    def trees(self, definition: str, exported: Mapping[str, str]) -> list[Node]:
        """A definition's result tree, once for each set of variable values that it was evaluated with.

        `exported` holds the values of external variables, for where the results do not record them.
        """
        instances = map(_instance, self._index("definition result").get(definition, []))
        return [_TreeReader(self, exported).definition(definition, instance) for instance in instances]

    def definitions(self) -> list[str]:
        return list(self._index("definition result"))

    def one(self, section: str, id_: str, instance: str = "1") -> Element | None:
        found = self._index(section).get(id_, [])
        return next((item for item in found if _instance(item) == instance), found[0] if found else None)

    def _index(self, section: str) -> dict[str, list[Element]]:
        if section not in self._indexes:
            path, attribute = _SECTIONS[section]
            index = self._indexes[section] = {}
            for element in self._element.iterfind(f"{path}/*"):
                index.setdefault(element.get(attribute, ""), []).append(element)
        return self._indexes[section]


class _Memo:
    """Builds each part once. A part that refers to itself, which OVAL forbids, gets a stand-in there."""

    def __init__(self) -> None:
        self._built: dict[tuple[str, ...], object] = {}

    def get(self, key: tuple[str, ...], stand_in: _T, build: Callable[[], _T]) -> _T:
        if key not in self._built:
            self._built[key] = stand_in
            self._built[key] = build()
        return cast(_T, self._built[key])


class _TreeReader:
    def __init__(self, report: OvalReport, exported: Mapping[str, str]) -> None:
        self._report = report
        self._exported = exported
        self._memo = _Memo()

    def definition(self, id_: str, instance: str) -> Node:
        stand_in = Node(Outcome.UNRECORDED)
        return self._memo.get(("definition", id_, instance), stand_in, lambda: self._read(id_, instance))

    def _read(self, id_: str, instance: str) -> Node:
        source = self._report.one("definition", id_)
        result = self._report.one("definition result", id_, instance)
        # Thin results have no criteria of their own. Those of the source still tell what is asked for.
        criteria = _children(result, "criteria") or _children(source, "criteria")
        title = "" if source is None else text_of(source.find("{*}metadata/{*}title"))
        return Node(
            _outcome(result),
            children=tuple(self._node(item, instance) for item in criteria),
            definition=Definition(id_, title, "" if source is None else source.get("class", "")),
        )

    def _node(self, element: Element, instance: str) -> Node:
        negate, name = element.get("negate") in ("true", "1"), local_name(element)
        instance = element.get("variable_instance", instance)
        if name == "criterion":
            return Node(_outcome(element), negate, test=self._test(element.get("test_ref", ""), instance))
        if name == "extend_definition":
            child = self.definition(element.get("definition_ref", ""), instance)
            return Node(child.outcome.negated() if negate else child.outcome, negate, children=(child,))
        children = tuple(self._node(child, instance) for child in element)
        return Node(_outcome(element), negate, element.get("operator", "AND"), children)

    def _test(self, id_: str, instance: str) -> Test | None:
        reader = _TestReader(self._report, self._exported, instance)
        return self._memo.get(("test", id_, instance), None, lambda: reader.test(id_))


class _TestReader:
    """Reads one test. Variables are not shared between tests, since their values can differ."""

    def __init__(self, report: OvalReport, exported: Mapping[str, str], instance: str) -> None:
        self._report = report
        self._instance = instance
        self._values: dict[str, tuple[str, ...]] = {id_: (value,) for id_, value in exported.items()}
        self._memo = _Memo()

    def test(self, id_: str) -> Test | None:
        source, result = self._report.one("test", id_), self._report.one("test result", id_, self._instance)
        if source is None:
            return None
        self._note_values(_children(result, "tested_variable"))
        objects = [self._object(item.get("object_ref", "")) for item in _children(source, "object")]
        return Test(
            id=id_,
            comment=source.get("comment", ""),
            object=objects[0] if objects else Object("", local_name(source).removesuffix("_test")),
            states=tuple(self._state(item.get("state_ref", "")) for item in _children(source, "state")),
            existence=source.get("check_existence", "at_least_one_exists"),
            check=source.get("check", "all"),
            state_operator=source.get("state_operator", "AND"),
            outcome=_outcome(result),
            items=self._items(_children(result, "tested_item"), "item_id"),
        )

    def _note_values(self, elements: list[Element]) -> None:
        recorded: dict[str, list[str]] = {}
        for element in elements:
            recorded.setdefault(element.get("variable_id", ""), []).append(element.text or "")
        self._values.update((id_, tuple(values)) for id_, values in recorded.items())

    def _items(self, references: list[Element], attribute: str) -> tuple[Item, ...]:
        found = ((item, self._report.one("item", item.get(attribute, ""))) for item in references)
        return tuple(
            Item({} if element is None else _ItemFields(element), _outcome(reference))
            for reference, element in found
            if element is None or element.get("status") != "does not exist"
        )

    def _object(self, id_: str) -> Object:
        return self._memo.get(("object", id_), Object(id_, ""), lambda: self._read_object(id_))

    def _read_object(self, id_: str) -> Object:
        source = self._report.one("object", id_)
        if source is None:
            return Object(id_, "")
        collected = self._report.one("collected object", id_, self._instance)
        self._note_values(_children(collected, "variable_value"))
        kind = local_name(source).removesuffix("_object")
        return Object(
            id=id_,
            kind=kind,
            entities={entity.name: entity for entity in self._entities(source, "behaviors", "filter", "set")},
            behaviors=next((_attributes(item) for item in _children(source, "behaviors")), {}),
            filters=self._filters(source),
            members=self._members(source, kind),
            flag=None if collected is None else collected.get("flag"),
            messages=tuple(map(text_of, _children(collected, "message"))),
            items=self._items(_children(collected, "reference"), "item_ref"),
        )

    def _members(self, parent: Element, kind: str) -> tuple[Object, ...]:
        return tuple(
            self._set(child, kind) if local_name(child) == "set" else self._object(text_of(child))
            for child in parent.iterchildren("{*}set", "{*}object_reference")
        )

    def _set(self, element: Element, kind: str) -> Object:
        members, operator = self._members(element, kind), element.get("set_operator", "UNION")
        return Object("", kind, filters=self._filters(element), members=members, set_operator=operator)

    def _filters(self, parent: Element) -> tuple[Filter, ...]:
        return tuple(
            Filter(self._state(text_of(item)), item.get("action") == "include")
            for item in _children(parent, "filter")
        )

    def _state(self, id_: str) -> State:
        source = self._report.one("state", id_)
        if source is None:
            return State(id_, ())
        return State(id_, self._entities(source), source.get("operator", "AND"))

    def _entities(self, parent: Element, *others: str) -> tuple[Entity, ...]:
        return tuple(self._entity(child) for child in parent if local_name(child) not in (*others, *_REMARKS))

    def _entity(self, element: Element) -> Entity:
        name = local_name(element)
        # A variable_object names its variable in the text of an entity, and not in the attribute.
        reference = text_of(element) if name == "var_ref" else element.get("var_ref")
        return Entity(
            name=name,
            text=element.text or "",
            variable=self._variable(reference) if reference else None,
            operation=element.get("operation", "equals"),
            datatype=element.get("datatype", "string"),
            var_check=element.get("var_check", "all"),
            entity_check=element.get("entity_check", "all"),
        )

    def _variable(self, id_: str) -> Variable:
        return self._memo.get(("variable", id_), Variable(id_, ()), lambda: self._read_variable(id_))

    def _read_variable(self, id_: str) -> Variable:
        source = self._report.one("variable", id_)
        kind = "" if source is None else local_name(source)
        if source is not None and kind == "local_variable":
            steps = [self._component(child) for child in source if local_name(child) not in _REMARKS]
            return Variable(id_, self._values.get(id_, ()), component=steps[0] if steps else None)
        constants = tuple(item.text or "" for item in _children(source, "value"))
        return Variable(id_, constants or self._values.get(id_, ()), external=kind == "external_variable")

    def _component(self, element: Element) -> Component:
        variable, object_ = element.get("var_ref"), element.get("object_ref")
        return Component(
            function=local_name(element),
            attributes=_attributes(element),
            text=element.text or "",
            arguments=tuple(map(self._component, element)),
            variable=self._variable(variable) if variable else None,
            object=self._object(object_) if object_ else None,
        )


class _ItemFields(Fields):
    """An item's fields, read on first use: a test may have a hundred thousand items, and few are shown."""

    def __init__(self, element: Element) -> None:
        self._element = element

    @cached_property
    def _fields(self) -> Fields:
        fields: dict[str, list[str]] = {}
        for child in self._element:
            if child.get("status", "exists") == "exists":
                values = fields.setdefault(local_name(child), [])
                value = text_of(child) if len(child) else child.text or ""
                if value or child.get("mask") not in ("true", "1"):
                    values.append(value)
        return {name: tuple(values) for name, values in fields.items()}

    def __getitem__(self, name: str) -> tuple[str, ...]:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


def _children(parent: Element | None, name: str) -> list[Element]:
    return [] if parent is None else list(parent.iterchildren(f"{{*}}{name}"))


def _attributes(element: Element) -> dict[str, str]:
    return dict(element.items())


def _instance(element: Element) -> str:
    return element.get("variable_instance", "1")


def _outcome(element: Element | None) -> Outcome:
    return _OUTCOMES.get("" if element is None else element.get("result", ""), Outcome.UNRECORDED)
