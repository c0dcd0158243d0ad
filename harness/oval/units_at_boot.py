"""Tests of systemd units as they would go after boot, by the unit files of a root folder."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from harness.core.units import UnitFile
from harness.oval.compare import passes_filters, result_with
from harness.oval.paths import names_in
from harness.oval.resources import property_of
from harness.scap.oval import Fields, Object, OvalItem, Test

_DEPENDENCIES = "systemdunitdependency"
_PROPERTIES = ("ActiveState", "LoadState", "UnitFileState")


def is_foreseeable(test: Test) -> bool:
    if test.object.members:
        return False
    if test.object.kind == _DEPENDENCIES:
        return True
    return test.object.kind == "systemdunitproperty" and property_of(test.object) in _PROPERTIES


def items_at_boot(test: Test, units: Mapping[str, UnitFile]) -> list[Fields] | None:
    if not is_foreseeable(test):
        return None
    return [fields for fields in _collected(test.object, units) if passes_filters(test.object, fields)]


def foreseen(test: Test, units: Mapping[str, UnitFile]) -> Test:
    found = items_at_boot(test, units)
    if found is None:
        return test
    test = result_with(test, found)
    items = tuple(OvalItem(fields) for fields in found)
    flag = "complete" if items else "does not exist"
    return replace(test, object=replace(test.object, items=items, flag=flag, messages=()))


def _collected(object_: Object, units: Mapping[str, UnitFile]) -> Iterator[Fields]:
    names = names_in(object_.entities.get("unit"))
    if object_.kind == _DEPENDENCIES:
        # Checks ask this of the target that boots, and so all that starts is taken to hang from it.
        starting = tuple(unit for unit, state in units.items() if state.starts)
        for name in names:
            yield {"unit": (name.text,), "dependency": starting or (name.text,)}
        return
    property_ = property_of(object_) or ""
    for unit, state in units.items():
        if any(name.covers(unit) for name in names):
            yield {"unit": (unit,), "property": (property_,), "value": (_value(property_, state),)}


def _value(property_: str, state: UnitFile) -> str:
    if property_ == "ActiveState":
        return "active" if state.starts else "inactive"
    if property_ == "LoadState" and state is not UnitFile.MASKED:
        return "loaded"
    return state.value
