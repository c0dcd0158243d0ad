"""Word the requirements on files, packages, units, mounts, accounts and the rest."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from harness.core.explanation import Cause, Finding
from harness.core.secrets import MASK
from harness.explain.comparisons import comparisons, mode_in_words
from harness.explain.masking import masked_values
from harness.explain.nouns import has_own_noun, names_in_words, noun_of, object_in_words
from harness.explain.paragraph import Paragraph
from harness.explain.words import (
    content_said,
    field_name,
    on_undecodable,
    quote,
    scanner_said,
    series,
    visible,
)
from harness.oval.failing_tests import FailingTest
from harness.oval.modes import ModeBits, is_mode_bit
from harness.oval.requirements import (
    Absent,
    AttributeValue,
    FileGroup,
    FileMode,
    FileOwner,
    OnlyOne,
    Present,
    ResourceRequirement,
    ResourceUnrecorded,
    Scannable,
    UnitEnabled,
)
from harness.oval.resources import property_of, type_of
from harness.oval.variables import objects_behind, queries_of, undecodable_files, values_of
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


def paragraph_on_resources(requirements: Sequence[ResourceRequirement]) -> Paragraph:
    """The requirements are the first of one test's."""
    first, *others = [_paragraph(requirement) for requirement in requirements]
    if not others:
        return first
    places = [other.finding.place for other in others]
    total = len(requirements[0].failing.items) - 1
    return first.followed_by(others).noting(f"Likewise {series(places, total=total)}.")


def _paragraph(requirement: ResourceRequirement) -> Paragraph:
    match requirement:
        case Present():
            return _on_missing(requirement)
        case Absent():
            return _on_forbidden(requirement)
        case OnlyOne():
            return _on_several(requirement)
        case AttributeValue():
            return _on_wrong_value(requirement)
        case FileMode():
            return _on_wrong_mode(requirement)
        case UnitEnabled():
            return _on_disabled_unit(requirement)
        case Scannable():
            return _on_scanner_error(requirement)
        case ResourceUnrecorded():
            return _on_unrecorded(requirement)
    raise TypeError(f"no words for {type(requirement).__name__}")


def _on_missing(requirement: Present) -> Paragraph:
    failing = requirement.failing
    noun = noun_of(failing.object)
    wanted = noun.present
    if requirement.entities:
        wanted += f", with {_asked(failing, requirement.entities)}"
    found = noun.absent
    if requirement.may_exist:
        found = "not found, or not as the check's filters ask"
    finding = _with_value(_finding(requirement, Cause.MISSING, wanted, found), requirement)
    headline = _capitalised(f"{finding.place} is {found}.")
    paragraph = Paragraph(headline, finding, says_wanted=not requirement.entities, says_found=True)
    return paragraph.noting(_on_query(failing), _on_messages(failing))


def _on_forbidden(requirement: Absent) -> Paragraph:
    noun = noun_of(requirement.failing.object)
    finding = _finding(requirement, Cause.FORBIDDEN, noun.absent, noun.present)
    headline = _capitalised(f"{finding.place} is {noun.present}, and must not be.")
    paragraph = Paragraph(headline, finding, says_wanted=True, says_found=True)
    return paragraph.noting(_on_query(requirement.failing))


def _on_several(requirement: OnlyOne) -> Paragraph:
    wanted = f"exactly one {_asked(requirement.failing, requirement.entities)}".strip()
    finding = _finding(requirement, Cause.WRONG_COUNT, wanted, f"{requirement.found:,}")
    return Paragraph(f"The scanner found more than one of {finding.place}.", finding)


def _on_wrong_value(requirement: AttributeValue) -> Paragraph:
    failing = requirement.failing
    phrases = []
    for entity in requirement.entities:
        label = _property(failing) or field_name(entity.name)
        phrases.append(f"{label} {_value_in_words(requirement.resource.item, entity.name)}")
    found = series(phrases, _MOST_FIELDS)
    cause = _OWNERSHIP_CAUSES.get(type(requirement), Cause.WRONG_VALUE)
    finding = _finding(requirement, cause, _asked(failing, requirement.entities), found)
    headline = _capitalised(f"{finding.place} has {found}.")
    paragraph = Paragraph(headline, _with_value(finding, requirement), says_found=True)
    if requirement.value == "masked":
        return paragraph.noting(
            f"Mask it: `systemctl mask --now {visible(requirement.resource.name or '')}`."
        )
    return paragraph.noting(_on_query(failing))


def _on_wrong_mode(requirement: FileMode) -> Paragraph:
    wanted = mode_in_words(requirement.bits, example=requirement.mode)
    finding = _finding(requirement, Cause.WRONG_MODE, wanted, f"mode {requirement.found:04o}")
    finding = replace(finding, attribute="mode", value=f"{requirement.mode:04o}")
    return Paragraph(f"{finding.place} has {finding.found}.", finding, says_found=True)


def _on_disabled_unit(requirement: UnitEnabled) -> Paragraph:
    resource = requirement.resource
    unit = visible(resource.name or "")
    target = visible(requirement.target or names_in_words(requirement.failing.object))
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
    return Paragraph(f"Unit {unit} is not enabled.", finding, says_found=True)


def _on_scanner_error(requirement: Scannable) -> Paragraph:
    failing = requirement.failing
    test = failing.test
    wanted = _asked(failing, failing.expected.entities) or noun_of(failing.object).present
    finding = _finding(requirement, Cause.SCANNER_ERROR, wanted, f"the result {quote(test.result)}")
    headline = f"The scanner could not test {finding.place}: it gave {finding.found}."
    why = _COLLECTION_NOTES.get(test.object.flag or "", "").format(kind=test.object.kind)
    return Paragraph(headline, finding, says_found=True).noting(_on_messages(failing), why)


def _on_unrecorded(requirement: ResourceUnrecorded) -> Paragraph:
    failing = requirement.failing
    if requirement.entities:
        wanted = _asked(failing, requirement.entities)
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
        return noun_of(object_).called(visible(resource.path))
    if resource.name and resource.item:
        return noun_of(object_).called(visible(resource.name))
    # Of what is missing, the name is only one of those that would do.
    return object_in_words(object_)


def _with_value(finding: Finding, requirement: Present | AttributeValue) -> Finding:
    if requirement.attribute is None:
        return finding
    return replace(finding, attribute=visible(requirement.attribute), value=requirement.value)


def _asked(failing: FailingTest, entities: Sequence[Entity]) -> str:
    """What these of the expected entities ask for, with the bits of a mode taken together."""
    others = [entity for entity in entities if not is_mode_bit(entity)]
    label = _property(failing)
    if others and label:
        return f"{label} {comparisons(failing.expected, others, name_fields=False)}"
    phrases = []
    if len(others) < len(entities):
        phrases.append(mode_in_words(ModeBits.of(failing.expected)))
    if others:
        phrases.append(comparisons(failing.expected, others))
    return series(phrases)


def _property(failing: FailingTest) -> str:
    return visible(property_of(failing.object) or "")


def _value_in_words(item: OvalItem | None, field: str) -> str:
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


def _on_query(failing: FailingTest) -> str | None:
    """For a type with no words of its own: the rest of the query, such as an XPath."""
    if has_own_noun(failing.object):
        return None
    already_named = ("filepath", "path", "filename", type_of(failing.object).name_field)
    phrases = []
    for entity in queries_of(failing.object)[0].entities.values():
        values = values_of(entity)
        if entity.name not in already_named and values and values[0]:
            phrases.append(f"{field_name(entity.name)} {quote(values[0])}")
    if not phrases:
        return content_said(failing.test.comment)
    return f"The scanner looked for {series(phrases)}."


def _on_messages(failing: FailingTest) -> str | None:
    if undecodable := undecodable_files(failing.object):
        return on_undecodable(undecodable)
    for object_ in objects_behind(failing.object):
        if object_.messages:
            return scanner_said(object_.messages[0])
    return None


def _capitalised(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the names in the rest as they are."""
    return text[:1].upper() + text[1:]
