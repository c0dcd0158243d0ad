"""Word the faults of tests on anything but lines: files, packages, units, mounts, accounts and the rest."""

import re
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.core.explanation import Cause, Finding, Subject
from harness.core.secrets import MASK
from harness.explain.faults import Fault, Kind
from harness.explain.goal import pattern_of
from harness.explain.modes import BITS, ModeDemand, mode_of
from harness.explain.places import Places, path_of, spellings_in
from harness.explain.remark import MOST_ITEMS, Remark
from harness.explain.requirements import requirement
from harness.explain.variables import behind, field_of, functions_of, queries_of, sources_of, values_of
from harness.explain.wording import field_name, field_values, listed, quote, sentence, visible
from harness.scap.oval import Entity, Item, Object


class Thing(Struct, frozen=True):
    """How to speak of one type of test."""

    subject: Subject
    label: str
    """A template for the thing's name."""
    key: str = "name"
    """The field that holds the name."""
    absent: str = "not found"
    present: str = "present"

    def called(self, name: str) -> str:
        return f"any {self.label.format('')}".strip() if name == "*" else self.label.format(name).strip()


_PACKAGE = Thing(Subject.PACKAGE, "package {}", "name", "not installed", "installed")
_ACCOUNT = Thing(Subject.ACCOUNT, "account {}", "username")
_UNIT = Thing(Subject.UNIT, "unit {}", "unit", "unknown to systemd")
_FILE = Thing(Subject.FILE, "{}", "filepath", "absent")
_THINGS = {
    "dpkginfo": _PACKAGE,
    "rpminfo": _PACKAGE,
    "password": _ACCOUNT,
    "shadow": _ACCOUNT,
    "systemdunitproperty": _UNIT,
    "systemdunitdependency": _UNIT,
    "file": _FILE,
    "symlink": Thing(Subject.FILE, "{}", "filepath", "not a symbolic link", "a symbolic link"),
    "sysctl": Thing(Subject.SYSCTL, "the running kernel's {}"),
    "partition": Thing(Subject.MOUNT, "{}", "mount_point", "not a mount of its own", "a mount of its own"),
    "selinuxboolean": Thing(Subject.OTHER, "SELinux boolean {}"),
    "environmentvariable58": Thing(Subject.OTHER, "environment variable {}"),
    "interface": Thing(Subject.OTHER, "network interface {}"),
    "process58": Thing(Subject.OTHER, "process {}", "command_line", "not running", "running"),
}
_CAUSES = {"user_id": Cause.WRONG_OWNER, "group_id": Cause.WRONG_GROUP}


def thing_of(object_: Object) -> Thing:
    if object_.kind in _THINGS:
        return _THINGS[object_.kind]
    entities = queries_of(object_)[0].entities
    if "filepath" in entities or "path" in entities:
        return Thing(Subject.FILE, "{}", "filepath", "missing, or lacks what the check looks for")
    return Thing(Subject.OTHER, f"{object_.kind} {{}}", next(iter(entities), "name"))


def name_of(object_: Object) -> str:
    """What an object looks for, by name or by glob."""
    thing = thing_of(object_)
    if thing.subject is Subject.FILE:
        return str(Places.of(object_))
    return listed(map(visible, _names(object_)[:10]), last="or")


def _names(object_: Object) -> list[str]:
    """Content offers a unit as socket or service, and the service is the one to name."""
    key = thing_of(object_).key
    names = [name for query in queries_of(object_) for name in spellings_in(query.entities.get(key))]
    return [name for name in names if name.replace(".socket", ".service") not in set(names) - {name}]


def remark_on_things(fault: Fault) -> Remark:
    if fault.object.kind == "variable":
        return _computed(fault)
    if fault.kind is Kind.UNREADABLE:
        return _unreadable(fault)
    if fault.kind in (Kind.ABSENT, Kind.UNRECORDED, Kind.COUNT):
        return _about_object(fault)
    remarks = [_about_item(fault, item) for item in fault.items[:MOST_ITEMS]]
    others = [remark.finding.place for remark in remarks[1:]]
    likewise = f"Likewise {listed(others, total=len(fault.items) - 1)}." if others else None
    return replace(remarks[0], alike=tuple(remark.finding for remark in remarks[1:])).noting(likewise)


def _finding(fault: Fault, cause: Cause, wanted: str, found: str, item: Item | None = None) -> Finding:
    thing = thing_of(fault.object)
    if thing.subject is Subject.FILE:
        places = Places.of(fault.object)
        one = places.instance() if len(places.all) == 1 and places.all[0].is_one_file else None
        name, path = None, (item and path_of(item)) or one
    else:
        plain = (name for name in _names(fault.object) if "*" not in name)
        name, path = (item and item.get(thing.key)) or next(plain, None), None
    known = (item or path) and (name or path)
    place = thing.called(visible(known) if known else name_of(fault.object))
    return Finding(cause, place, wanted, found, thing.subject, name=name, path=path)


def _about_object(fault: Fault) -> Remark:
    thing, demand = thing_of(fault.object), fault.demand
    entities = [] if fault.via else [entity for entity in demand.entities if entity.name != thing.key]
    asked = _asked(fault, entities)
    if fault.kind is Kind.UNRECORDED:
        wanted = asked or (thing.absent if demand.negated else thing.present)
        finding = _finding(fault, Cause.NO_EVIDENCE, wanted, "not recorded")
        return Remark(f"The check looks at {finding.place}.", finding)
    if fault.kind is Kind.COUNT:
        finding = _finding(fault, Cause.WRONG_COUNT, f"exactly one {asked}".strip(), f"{len(fault.items):,}")
        return Remark(f"The scanner found more than one of {finding.place}.", finding)
    wanted = f"{thing.present}, with {asked}" if asked else thing.present
    # A filter hides what it drops, so only an unfiltered search proves that nothing is there.
    filtered = any(part.filters for part in (fault.object, *queries_of(fault.object)))
    found = "not found, or not as the check's filters ask" if filtered else thing.absent
    finding = _with_value(_finding(fault, Cause.MISSING, wanted, found), fault, entities)
    remark = Remark(_capital(f"{finding.place} is {found}."), finding, says_wanted=not asked)
    return remark.noting(_on_query(fault), *_scanner_said(fault))


def _about_item(fault: Fault, item: Item) -> Remark:
    thing = thing_of(fault.object)
    if fault.kind is Kind.PRESENT:
        finding = _finding(fault, Cause.FORBIDDEN, thing.absent, thing.present, item)
        headline = _capital(f"{finding.place} is {thing.present}, and must not be.")
        return Remark(headline, finding, says_wanted=True).noting(_on_query(fault))
    unmet = fault.demand.unmet_by(item.fields)
    if fault.object.kind == "systemdunitdependency" and not fault.demand.negated:
        return _not_enabled(fault, item, unmet[0])
    if item.fields and any(entity.name in BITS for entity in unmet):
        return _wrong_mode(fault, item)
    names = list(dict.fromkeys(entity.name for entity in unmet))
    found = listed((f"{_label(fault, name)} {_shown(item, name)}" for name in names), 4)
    cause = _CAUSES.get(names[0], Cause.WRONG_VALUE) if names and thing is _FILE else Cause.WRONG_VALUE
    finding = _with_value(_finding(fault, cause, _asked(fault, unmet), found, item), fault, unmet)
    return Remark(_capital(f"{finding.place} has {found}."), finding).noting(_on_query(fault))


def _wrong_mode(fault: Fault, item: Item) -> Remark:
    asked, mode = ModeDemand.of(fault.demand), mode_of(item)
    finding = _finding(fault, Cause.WRONG_MODE, str(asked), f"mode {mode:04o}", item)
    nearest = f"{asked.nearest(mode):04o}"
    wanted = finding.wanted if nearest in finding.wanted else f"{finding.wanted}, such as {nearest}"
    finding = replace(finding, wanted=wanted, attribute="mode", value=nearest)
    return Remark(f"{finding.place} has {finding.found}.", finding)


def _not_enabled(fault: Fault, item: Item, entity: Entity) -> Remark:
    """The test is on a target, and asks that its dependencies include the unit that the rule is about."""
    unit, target = "".join(values_of(entity)[:1]), visible(item.get("unit") or name_of(fault.object))
    place, wanted = f"unit {visible(unit)}", f"enabled, so that {target} pulls it in"
    finding = Finding(Cause.WRONG_VALUE, place, wanted, "not enabled", Subject.UNIT, name=unit)
    finding = replace(finding, attribute="UnitFileState", value="enabled")
    return Remark(_capital(f"{place} is not enabled."), finding)


def _computed(fault: Fault) -> Remark:
    """A test of a value that cannot be laid at one line's door, such as a count."""
    variables = [entity.variable for entity in fault.object.entities.values() if entity.variable]
    parts = behind(fault.object, *fault.test.states)
    sources = [part for part in parts if isinstance(part, Object) and part.kind != "variable" and part.id]
    place = listed(thing_of(source).called(name_of(source)) for source in sources if name_of(source))
    values = [value for item in fault.items[:20] for value in item.fields.get("value", ())]
    counts = any("count" in functions_of(variable) for variable in variables)
    is_time = any(field_of(variable) == "m_time" for variable in variables)
    noun = "count" if counts else "modification time" if is_time else "value"
    wanted = f"{noun} {requirement(fault.demand, fault.demand.entities, named=False)}".strip()
    found = listed(quote(value, 60) for value in values[:20]) or "no value"
    if is_time:
        found = f"{found} (seconds since 1970)"
    counted = [source for variable in variables for source in sources_of(variable)]
    finding = Finding(
        Cause.WRONG_COUNT if counts else Cause.WRONG_VALUE,
        place or "the profile's values",
        "none" if fault.kind is Kind.PRESENT else wanted,
        found,
        pattern=pattern_of(counted[0]) if counted else None,
    )
    headline = f"The check works out a {noun} from {finding.place}, and it is not the one wanted."
    return Remark(headline, finding).noting(_own_words(fault))


def _unreadable(fault: Fault) -> Remark:
    test = fault.test
    asked = _asked(fault, fault.demand.entities) or thing_of(fault.object).present
    finding = _finding(fault, Cause.SCANNER_ERROR, asked, f"the result {quote(test.outcome)}")
    advice = {
        "not collected": f"This scanner did not collect {test.object.kind} data; an offline scan cannot.",
        "not applicable": f"This scanner has no {test.object.kind} data for this kind of system or scan.",
        "incomplete": "The scanner stopped collecting at its limit of memory or items.",
    }.get(test.object.flag or "")
    remark = Remark(f"The scanner could not test {finding.place}: it gave {finding.found}.", finding)
    return remark.noting(*_scanner_said(fault), advice)


def _asked(fault: Fault, entities: Sequence[Entity]) -> str:
    others = [entity for entity in entities if entity.name not in BITS]
    phrases = [str(ModeDemand.of(fault.demand))] if len(others) < len(entities) else []
    if others and (label := _property(fault)):
        return f"{label} {requirement(fault.demand, others, named=False)}"
    return listed(filter(None, [*phrases, requirement(fault.demand, others)]))


def _with_value(finding: Finding, fault: Fault, entities: Sequence[Entity]) -> Finding:
    """Add a value that would do, if there is one that can be verified."""
    for entity in entities[:1]:
        alone = replace(
            fault.demand, states=tuple(replace(s, entities=(entity,)) for s in fault.demand.states)
        )
        values = (v for v in alone.suggestions(entity.name) if alone.met_by({entity.name: (v,)}))
        return replace(finding, attribute=_property(fault) or entity.name, value=next(values, None))
    return finding


def _property(fault: Fault) -> str | None:
    """A unit's test calls its field `value`, and names the property in its object."""
    entity = queries_of(fault.object)[0].entities.get("property")
    return visible(entity.text) if entity else None


def _label(fault: Fault, name: str) -> str:
    return _property(fault) or field_name(name)


def _shown(item: Item, name: str) -> str:
    values = field_values(item, name)
    if not values:
        return MASK if name in item.fields else "unset" if item.fields else "that is not recorded"
    if values == ("-1",) and name.startswith(("chg_", "exp_")):  # So oscap reports an empty shadow field.
        return "unset"
    return (
        values[0]
        if len(values) == 1 and re.fullmatch(r"-?[0-9]{1,20}", values[0])
        else quote(",".join(values[:50]), 120)
    )


def _on_query(fault: Fault) -> str | None:
    """For a type with no words of its own: the rest of the query, such as an XPath."""
    if fault.object.kind in _THINGS:
        return None
    named = ("filepath", "path", "filename", thing_of(fault.object).key)
    entities = [
        entity for entity in queries_of(fault.object)[0].entities.values() if entity.name not in named
    ]
    query = [f"{field_name(e.name)} {quote(value)}" for e in entities for value in values_of(e)[:1] if value]
    return f"The scanner looked for {listed(query)}." if query else _own_words(fault)


def _own_words(fault: Fault) -> str | None:
    comment = fault.test.comment
    return sentence(f"In the content's words: {visible(comment)}") if comment else None


def _scanner_said(fault: Fault) -> list[str]:
    objects = [part for part in behind(fault.object) if isinstance(part, Object)]
    messages = [message for object_ in objects for message in object_.messages]
    return [sentence(f"The scanner said: {visible(message)}") for message in messages[:1]]


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
