"""What is wrong with one test, traced through sets, filters and variables to the thing on the host."""

from collections.abc import Sequence
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from harness.explain.demands import Demand
from harness.explain.variables import (
    computed_from,
    functions_of,
    queries_of,
    sources_of,
    values_of,
)
from harness.scap.oval import Fields, Filter, Item, Object, Outcome, Test, Variable

# A filter on these fields picks what a check is about. A filter on any other says how that must be.
_SCOPE = {"filepath", "path", "filename", "type", "username", "name", "unit", "mount_point"}
_MOST_TRACED = 200


class Kind(Enum):
    ABSENT = auto()
    PRESENT = auto()
    MISMATCH = auto()
    COUNT = auto()
    UNREADABLE = auto()
    UNRECORDED = auto()


class Fault(Struct, frozen=True):
    kind: Kind
    test: Test
    object: Object
    """Where to look: the test's own object, or the one that feeds it."""
    items: Sequence[Item] = ()
    """Those to blame."""
    demand: Demand = Demand()
    via: Variable | None = None
    """The variable that is worked out from an item, if `demand` is on that and not on the item."""
    starves: bool = False
    """The test is about something else, and needs `object` only to learn where to look or what to expect."""

    def compared(self, item: Item) -> Fields:
        """What `demand` is held against."""
        return {"value": computed_from(self.via, item)} if self.via else item.fields

    def accepts(self, item: Item) -> bool:
        fields = self.compared(item)
        return all(fields.values()) and self.demand.met_by(fields) is True


def fault_of(test: Test, want: bool, siblings: Sequence[Test]) -> Fault:
    """`siblings` are all the tests of the check."""
    fault = _plain_fault(test, want)
    if fault.kind is Kind.ABSENT and not fault.demand.states:
        fault = replace(fault, demand=_demand_of_siblings(test, siblings))
    if test.object.kind == "variable":
        starved = _through_empty_variable(fault) if test.outcome is Outcome.ERROR else fault
        return starved if starved.starves else _through_variable(fault)
    return (
        _through_empty_variable(fault)
        if fault.kind is Kind.ABSENT or test.outcome is Outcome.ERROR
        else fault
    )


def _plain_fault(test: Test, want: bool) -> Fault:
    none_may = test.check in ("none satisfy", "none exist")
    demand = Demand(test.states, test.state_operator == "OR", negated=none_may == want)
    forbids = (test.existence == "none_exist" or (none_may and not test.states)) == want
    if test.outcome is Outcome.UNRECORDED:
        return Fault(Kind.UNRECORDED, test, test.object, demand=replace(demand, negated=forbids or none_may))
    if test.outcome not in (Outcome.TRUE, Outcome.FALSE):
        broken = [item for item in test.items if item.outcome is Outcome.ERROR and item.fields]
        return Fault(Kind.MISMATCH if broken else Kind.UNREADABLE, test, test.object, broken, demand)
    if not test.items:
        needed = tuple(filter_.state for filter_ in _telling_filters(test.object) if filter_.include)
        return Fault(Kind.ABSENT, test, test.object, demand=demand if test.states else Demand(needed))
    if forbids and (want or not test.states):
        asked = _demand_of_filters(test.object)
        return Fault(Kind.MISMATCH if asked.states else Kind.PRESENT, test, test.object, test.items, asked)
    blamed = [item for item in test.items if item.outcome is Outcome.of(demand.negated)]
    if blamed:
        return Fault(Kind.MISMATCH, test, test.object, blamed, demand)
    return Fault(Kind.COUNT, test, test.object, test.items, demand)


def _telling_filters(object_: Object) -> list[Filter]:
    inner = [filter_ for member in object_.members for filter_ in _telling_filters(member)]
    own = [
        item for item in object_.filters if any(entity.name not in _SCOPE for entity in item.state.entities)
    ]
    return list(dict.fromkeys([*own, *inner]))


def _demand_of_filters(object_: Object) -> Demand:
    """Content often collects only what is wrong and wants none of it. The filters then say what is right."""
    filters = _telling_filters(object_)
    forbidden = tuple(filter_.state for filter_ in filters if filter_.include)
    if forbidden:
        return Demand(forbidden, negated=True)
    return Demand(tuple(filter_.state for filter_ in filters), any_one=True)


def _demand_of_siblings(test: Test, siblings: Sequence[Test]) -> Demand:
    """One test may only ask that a setting exists, and leave its value to another on the same files."""
    for other in siblings:
        if other.states and other.check == "all" and reads_alike(test, other):
            return Demand(other.states, other.state_operator == "OR")
    return Demand()


def reads_alike(test: Test, other: Test) -> bool:
    """Whether the two make the same query, though perhaps under another id."""
    ours, theirs = (set(map(_identity, queries_of(each.object))) for each in (test, other))
    return bool(ours & theirs)


def _identity(query: Object) -> tuple[object, ...]:
    return query.kind, *((name, values_of(entity)) for name, entity in query.entities.items())


def _through_variable(fault: Fault) -> Fault:
    """Restate a test of a computed value as one of the lines that it was computed from."""
    entity = fault.object.entities.get("var_ref")
    variable = entity.variable if entity else None
    sources = sources_of(variable) if variable else []
    if not variable or not sources or "count" in functions_of(variable):
        return fault
    alike = tuple(source for source in sources if source.kind == sources[0].kind)
    traced = replace(fault, object=Object(alike[0].id, alike[0].kind, members=alike), via=variable)
    items = [item for source in alike for item in source.items]
    if fault.kind is Kind.UNRECORDED or all(source.flag is None for source in alike):
        return replace(traced, kind=Kind.UNRECORDED, items=())
    if not items:
        return _through_empty_variable(replace(traced, kind=Kind.ABSENT, items=()))
    if not alike[0].kind.startswith("textfilecontent") or fault.kind is Kind.COUNT:
        return fault
    blamed = [item for item in items[:_MOST_TRACED] if not traced.accepts(item)]
    if fault.kind in (Kind.MISMATCH, Kind.PRESENT):
        return replace(traced, items=blamed or items)
    # The lines are there, but the scanner could not work out the variable from them.
    return replace(traced, kind=Kind.MISMATCH, items=blamed) if blamed else fault


def _through_empty_variable(fault: Fault) -> Fault:
    """Blame the lines that should have filled a variable, if the test found nothing for want of them."""
    states = () if fault.kind is Kind.ABSENT else fault.test.states
    queries = queries_of(fault.object)
    starved = [query for query in queries if not all(map(values_of, query.entities.values()))]
    entities = [entity for query in starved for entity in query.entities.values()]
    entities = entities if len(starved) == len(queries) else []
    for entity in (*entities, *(entity for state in states for entity in state.entities)):
        if entity.variable and not values_of(entity):
            for source in sources_of(entity.variable):
                if not source.items and source.flag != "error":
                    return _through_empty_variable(Fault(Kind.ABSENT, fault.test, source, starves=True))
    return fault
