"""Describe requirements on files, packages, units, mounts, accounts, computed values and system facts."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec.structs import replace

from harness.core.explanation import Cause, Finding
from harness.core.secrets import MASK
from harness.explain.words import (
    TINY,
    Paragraph,
    content_comment_note,
    describe_comparisons,
    describe_mode,
    describe_names,
    describe_object,
    field_name,
    has_own_noun,
    join_phrases,
    masked_text,
    masked_values,
    noun_of,
    quote,
    sanitize,
    scanner_message_note,
    undecodable_note,
)
from harness.oval.computed import (
    Fault,
    LineForEachFile,
    NamedFilesExist,
    PasswordsChangedInPast,
    fault_behind,
)
from harness.oval.failing_tests import FailingTest, Problem
from harness.oval.requirements import (
    Absent,
    AttributeValue,
    ComputedValue,
    FileGroup,
    FileMode,
    FileOwner,
    NoRepeats,
    OnlyOne,
    Present,
    Quantity,
    ResourceRequirement,
    ResourceUnrecorded,
    Scannable,
    SystemFact,
    UnitEnabled,
)
from harness.oval.resources import ModeBits, is_mode_bit, names_of, property_of, type_of
from harness.oval.variables import queries_of, referenced_objects, undecodable_files, values_of
from harness.scap.oval import Entity, OvalItem

_OWNERSHIP_CAUSES: dict[type, Cause] = {FileOwner: Cause.WRONG_OWNER, FileGroup: Cause.WRONG_GROUP}
_COLLECTION_NOTES = {  # By the flag of the test's object.
    "not collected": "This scanner did not collect {kind} data; an offline scan cannot.",
    "not applicable": "This scanner has no {kind} data for this kind of system or scan.",
    "incomplete": "The scanner stopped collecting at its limit of memory or items.",
}
_NUMBER = re.compile(r"-?[0-9]{1,20}")
_MOST_FIELDS = 4
_MOST_VALUES = 50
_VALUES_WIDTH = 120

_QUANTITIES = {
    Quantity.COUNT: ("count", Cause.WRONG_COUNT),
    Quantity.MODIFICATION_TIME: ("modification time", Cause.WRONG_VALUE),
    Quantity.OTHER: ("value", Cause.WRONG_VALUE),
}
_MOST_COMPUTED_VALUES = 20


def describe_resources(requirements: Sequence[ResourceRequirement]) -> Paragraph:
    """Describe the first few resource requirements of one test."""
    first, *others = [_describe(requirement) for requirement in requirements]
    if not others:
        return first
    places = [other.finding.place for other in others]
    total = len(requirements[0].failing.items) - 1
    return first.with_findings_of(others).with_notes(f"Likewise {join_phrases(places, total=total)}.")


def describe_computed_value(requirement: ComputedValue) -> Paragraph:
    failing = requirement.failing
    noun, cause = _QUANTITIES[requirement.quantity]
    sources = [describe_object(source) for source in requirement.sources if set(names_of(source)) - {"", "*"}]
    place = join_phrases(sources) or "the profile's values"
    if isinstance(requirement, NoRepeats):
        return _describe_repeats(requirement, place)
    if messages := [
        source.messages[0] for source in requirement.sources if source.flag == "error" and source.messages
    ]:
        finding = Finding(
            Cause.SCANNER_ERROR, place, failing.test.comment, f"the result {quote(failing.test.result)}"
        )
        headline = f"The scanner could not test {place}: it gave {finding.found}."
        reason = undecodable_note(undecodable_files(failing.object)) or scanner_message_note(messages[0])
        return Paragraph(headline, finding, (reason,), headline_has_found=True)

    if failing.problem is Problem.FORBIDDEN_ITEM:
        wanted = "none"
    else:
        asked = describe_comparisons(failing.expected, failing.expected.entities, name_fields=False)
        wanted = f"{noun} {asked}".strip()

    values = [quote(value, TINY) for value in islice(requirement.found(), _MOST_COMPUTED_VALUES)]
    found = join_phrases(values) or ("none" if requirement.quantity is Quantity.COUNT else "no value")
    if requirement.quantity is Quantity.MODIFICATION_TIME:
        found += " (seconds since 1970)"

    headline = f"The check works out a {noun} from {place}, and it is not the one wanted."
    if requirement.quantity is Quantity.COUNT:
        headline = f"The check counts what it finds in {place}, and that is not the number wanted."
    finding = Finding(cause, place, wanted, found, pattern=requirement.pattern)
    note = _fault_note(fault_behind(requirement)) or content_comment_note(failing.test.comment)
    return Paragraph(headline, finding).with_notes(note)


def _fault_note(fault: Fault | None) -> str | None:
    def listed(names: Iterable[str]) -> str:
        return join_phrases([sanitize(name) for name in names])

    match fault:
        case LineForEachFile(missing=missing, repeated=repeated):
            counts = [
                f"{count} for {listed(paths)}"
                for count, paths in (("none", missing), ("several", repeated))
                if paths
            ]
            return f"Each file needs exactly one line. There are {', and '.join(counts)}."
        case NamedFilesExist():
            return f"Each that is named must exist. Absent: {listed(fault.missing)}."
        case PasswordsChangedInPast():
            return f"The last change of password is dated in the future for {listed(fault.accounts)}."
    return None


def describe_system_fact(fact: SystemFact) -> Paragraph:
    definition = fact.definition
    wanted = f"{quote(definition.title or definition.id)} to be {str(fact.wanted).lower()}"
    found = str(not fact.wanted).lower()
    finding = Finding(Cause.UNMET_CONDITION, "this system", wanted, found, definition_id=definition.id)
    headline = f"The check needs {wanted}, and here it is {found}."
    note = "That is a fact of the system or of the profile, and nothing that a fix should change."
    return Paragraph(headline, finding, (note,), headline_has_wanted=True, headline_has_found=True)


def _describe(requirement: ResourceRequirement) -> Paragraph:
    match requirement:
        case Present():
            return _describe_missing(requirement)
        case Absent():
            return _describe_forbidden(requirement)
        case OnlyOne():
            return _describe_several(requirement)
        case AttributeValue():
            return _describe_wrong_value(requirement)
        case FileMode():
            return _describe_wrong_mode(requirement)
        case UnitEnabled():
            return _describe_disabled_unit(requirement)
        case Scannable():
            return _describe_scanner_error(requirement)
        case ResourceUnrecorded():
            return _describe_unrecorded(requirement)
    raise TypeError(f"no words for {type(requirement).__name__}")


def _describe_missing(requirement: Present) -> Paragraph:
    failing = requirement.failing
    noun = noun_of(failing.object)
    wanted = noun.present
    if requirement.entities:
        wanted += f", with {_describe_expected(failing, requirement.entities)}"
    found = noun.absent
    if requirement.may_exist:
        found = "not found, or not as the check's filters ask"
    finding = _with_value(_finding(requirement, Cause.MISSING, wanted, found), requirement)
    headline = _capitalised(f"{finding.place} is {found}.")
    paragraph = Paragraph(
        headline, finding, headline_has_wanted=not requirement.entities, headline_has_found=True
    )
    return paragraph.with_notes(_query_note(failing), _scanner_message_note(failing))


def _describe_forbidden(requirement: Absent) -> Paragraph:
    noun = noun_of(requirement.failing.object)
    finding = _finding(requirement, Cause.FORBIDDEN, noun.absent, noun.present)
    headline = _capitalised(f"{finding.place} is {noun.present}, and must not be.")
    paragraph = Paragraph(headline, finding, headline_has_wanted=True, headline_has_found=True)
    return paragraph.with_notes(_query_note(requirement.failing))


def _describe_several(requirement: OnlyOne) -> Paragraph:
    wanted = f"exactly one {_describe_expected(requirement.failing, requirement.entities)}".strip()
    finding = _finding(requirement, Cause.WRONG_COUNT, wanted, f"{requirement.found:,}")
    return Paragraph(f"The scanner found more than one of {finding.place}.", finding)


def _describe_wrong_value(requirement: AttributeValue) -> Paragraph:
    failing = requirement.failing
    phrases = []
    for entity in requirement.entities:
        label = _property(failing) or field_name(entity.name)
        phrases.append(f"{label} {_describe_field(requirement.resource.item, entity.name)}")
    found = join_phrases(phrases, _MOST_FIELDS)
    cause = _OWNERSHIP_CAUSES.get(type(requirement), Cause.WRONG_VALUE)
    finding = _finding(requirement, cause, _describe_expected(failing, requirement.entities), found)
    headline = _capitalised(f"{finding.place} has {found}.")
    paragraph = Paragraph(headline, _with_value(finding, requirement), headline_has_found=True)
    if requirement.value == "masked":
        return paragraph.with_notes(
            f"Mask it: `systemctl mask --now {sanitize(requirement.resource.name or '')}`."
        )
    return paragraph.with_notes(_query_note(failing))


def _describe_wrong_mode(requirement: FileMode) -> Paragraph:
    wanted = describe_mode(requirement.bits, example=requirement.mode)
    finding = _finding(requirement, Cause.WRONG_MODE, wanted, f"mode {requirement.found:04o}")
    finding = replace(finding, attribute="mode", value=f"{requirement.mode:04o}")
    return Paragraph(f"{finding.place} has {finding.found}.", finding, headline_has_found=True)


def _describe_disabled_unit(requirement: UnitEnabled) -> Paragraph:
    resource = requirement.resource
    unit = sanitize(resource.name or "")
    target = sanitize(requirement.target or describe_names(requirement.failing.object))
    finding = Finding(
        Cause.WRONG_VALUE,
        place=f"unit {unit}",
        wanted=f"enabled, so that {target} pulls it in",
        found="not enabled",
        subject=resource.subject,
        name=resource.name,
        attribute="UnitFileState",
        value="enabled",
    )
    return Paragraph(f"Unit {unit} is not enabled.", finding, headline_has_found=True)


def _describe_scanner_error(requirement: Scannable) -> Paragraph:
    failing = requirement.failing
    test = failing.test
    wanted = _describe_expected(failing, failing.expected.entities) or noun_of(failing.object).present
    finding = _finding(requirement, Cause.SCANNER_ERROR, wanted, f"the result {quote(test.result)}")
    headline = f"The scanner could not test {finding.place}: it gave {finding.found}."
    reason = _COLLECTION_NOTES.get(test.object.flag or "", "").format(kind=test.object.kind)
    return Paragraph(headline, finding, headline_has_found=True).with_notes(
        _scanner_message_note(failing), reason
    )


def _describe_unrecorded(requirement: ResourceUnrecorded) -> Paragraph:
    failing = requirement.failing
    if requirement.entities:
        wanted = _describe_expected(failing, requirement.entities)
    elif failing.expected.negated:
        wanted = noun_of(failing.object).absent
    else:
        wanted = noun_of(failing.object).present
    finding = _finding(requirement, Cause.NO_EVIDENCE, wanted, "not recorded")
    return Paragraph(f"The check looks at {finding.place}.", finding)


def _finding(requirement: ResourceRequirement, cause: Cause, wanted: str, found: str) -> Finding:
    resource = requirement.resource
    return Finding(cause, _place(requirement), wanted, found, resource.subject, resource.name, resource.path)


def _place(requirement: ResourceRequirement) -> str:
    resource = requirement.resource
    object_ = requirement.failing.object
    if resource.path:
        return noun_of(object_).with_name(sanitize(resource.path))
    if resource.name and resource.item:
        return noun_of(object_).with_name(sanitize(resource.name))
    # Of what is missing, the name is only one of those that would do.
    return describe_object(object_)


def _with_value(finding: Finding, requirement: Present | AttributeValue) -> Finding:
    if requirement.attribute is None:
        return finding
    return replace(finding, attribute=sanitize(requirement.attribute), value=requirement.value)


def _describe_expected(failing: FailingTest, entities: Sequence[Entity]) -> str:
    """Describe what these entities expect, with the bits of a mode taken together."""
    others = [entity for entity in entities if not is_mode_bit(entity)]
    label = _property(failing)
    if others and label:
        return f"{label} {describe_comparisons(failing.expected, others, name_fields=False)}"
    phrases = []
    if len(others) < len(entities):
        phrases.append(describe_mode(ModeBits.of(failing.expected)))
    if others:
        phrases.append(describe_comparisons(failing.expected, others))
    return join_phrases(phrases)


def _property(failing: FailingTest) -> str:
    return sanitize(property_of(failing.object) or "")


def _describe_field(item: OvalItem | None, field: str) -> str:
    if item is None or not item.fields:
        return "that is not recorded"
    if field not in item.fields:
        return "unset"
    values = masked_values(item, field)
    if not values:  # The content has the scanner mask it.
        return MASK
    if values == ("-1",) and field.startswith(("chg_", "exp_")):  # So oscap reports an empty shadow field.
        return "unset"
    if len(values) == 1 and _NUMBER.fullmatch(values[0]):
        return values[0]
    return quote(",".join(values[:_MOST_VALUES]), _VALUES_WIDTH)


def _query_note(failing: FailingTest) -> str | None:
    """Describe the rest of the query, such as an XPath, for a type of object that has no noun of its own."""
    if has_own_noun(failing.object):
        return None
    already_named = ("filepath", "path", "filename", type_of(failing.object).name_field)
    phrases = []
    for entity in queries_of(failing.object)[0].entities.values():
        values = values_of(entity)
        if entity.name not in already_named and values and values[0]:
            phrases.append(f"{field_name(entity.name)} {quote(values[0])}")
    if not phrases:
        return content_comment_note(failing.test.comment)
    return f"The scanner looked for {join_phrases(phrases)}."


def _scanner_message_note(failing: FailingTest) -> str | None:
    if undecodable := undecodable_files(failing.object):
        return undecodable_note(undecodable)
    for object_ in referenced_objects(failing.object):
        if object_.messages:
            return scanner_message_note(object_.messages[0])
    return None


def _capitalised(text: str) -> str:
    """Capitalise the first letter and, unlike `str.capitalize`, leave the rest alone."""
    return text[:1].upper() + text[1:]


def _describe_repeats(requirement: NoRepeats, place: str) -> Paragraph:
    phrases = []
    for value, items in requirement.shared.items():
        names = [
            sanitize(item.get("username") or masked_text(item).partition(":")[0], TINY) for item in items
        ]
        owners = (
            f"{len(items)} times" if set(names) == {sanitize(value, TINY)} else f"for {join_phrases(names)}"
        )
        phrases.append(f"{quote(value, TINY)} {owners}")
    finding = Finding(
        Cause.WRONG_COUNT, place, "no value twice", join_phrases(phrases), pattern=requirement.pattern
    )
    paragraph = Paragraph(f"What must be unique in {place} is not.", finding, headline_has_wanted=True)
    return paragraph.with_notes(content_comment_note(requirement.failing.test.comment))
