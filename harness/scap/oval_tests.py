"""Read one OVAL test with its object, states and variables, and the items that the scan collected."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from harness.scap.oval import Component, Entity, Fields, Filter, Object, OvalItem, State, Test, Variable
from harness.scap.oval_index import Memo, OvalIndex, children, is_set, result_of
from harness.scap.xml import Element, local_name, text_of

# Children that may stand among the entities of an object or state, or the steps of a variable.
_ANNOTATIONS = ("notes", "Signature")
_OBJECT_PARTS = ("behaviors", "filter", "set")


def read_test(index: OvalIndex, id_: str, instance: str, exported: Mapping[str, str]) -> Test | None:
    """None if the results do not hold the test's source."""
    return _TestReader(index, instance, exported).test(id_)


class _TestReader:
    """Variables are not shared between tests, since their values can differ."""

    def __init__(self, index: OvalIndex, instance: str, exported: Mapping[str, str]) -> None:
        self._index = index
        self._instance = instance
        self._values: dict[str, tuple[str, ...]] = {id_: (value,) for id_, value in exported.items()}
        self._memo = Memo()

    def test(self, id_: str) -> Test | None:
        source = self._index.find("test", id_)
        if source is None:
            return None
        result = self._index.find("test result", id_, self._instance)
        self._note_values(children(result, "tested_variable"))
        return Test(
            id=id_,
            comment=source.get("comment", ""),
            object=self._object_of_test(source),
            states=tuple(self._state(state.get("state_ref", "")) for state in children(source, "state")),
            existence=source.get("check_existence", "at_least_one_exists"),
            check=source.get("check", "all"),
            state_operator=source.get("state_operator", "AND"),
            result=result_of(result),
            items=self._items(children(result, "tested_item"), "item_id"),
        )

    def _note_values(self, elements: list[Element]) -> None:
        """The results record a variable's values where it is used, so this comes before reading it."""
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
                items.append(OvalItem({}, result_of(reference)))
            elif element.get("status") != "does not exist":
                items.append(OvalItem(_ItemFields(element), result_of(reference)))
        return tuple(items)

    def _object_of_test(self, test: Element) -> Object:
        references = children(test, "object")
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
        self._note_values(children(collected, "variable_value"))
        kind = local_name(source).removesuffix("_object")
        return Object(
            id=id_,
            kind=kind,
            entities={entity.name: entity for entity in self._entities(source, skip=_OBJECT_PARTS)},
            behaviors=_behaviors(source),
            filters=self._filters(source),
            members=self._members(source, kind),
            flag=None if collected is None else collected.get("flag"),
            messages=tuple(text_of(message) for message in children(collected, "message")),
            items=self._items(children(collected, "reference"), "item_ref"),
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
        """A set has no id, but is otherwise an object like any other."""
        members = self._members(element, kind)
        operator = element.get("set_operator", "UNION")
        return Object("", kind, filters=self._filters(element), members=members, set_operator=operator)

    def _filters(self, parent: Element) -> tuple[Filter, ...]:
        filters = []
        for element in children(parent, "filter"):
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
        constants = tuple(value.text or "" for value in children(source, "value"))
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
            if value or not is_set(child, "mask"):
                values.append(value)
        return {name: tuple(values) for name, values in fields.items()}

    def __getitem__(self, name: str) -> tuple[str, ...]:
        return self._fields[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


def _value_of(field: Element) -> str:
    if len(field):  # A record, which has fields of its own.
        return text_of(field)
    return field.text or ""  # Whitespace counts: it is often why a value is rejected.


def _behaviors(object_: Element) -> dict[str, str]:
    behaviors = object_.find("{*}behaviors")
    if behaviors is None:
        return {}
    return dict(behaviors.items())
