"""Word the requirements that name nothing to mend: values that a check works out, and facts of the system."""

from itertools import islice

from harness.core.explanation import Cause, Finding
from harness.explain.comparisons import comparisons
from harness.explain.masking import masked_text
from harness.explain.nouns import object_in_words
from harness.explain.paragraph import Paragraph
from harness.explain.words import TINY, content_said, on_undecodable, quote, scanner_said, series, visible
from harness.oval.failing_tests import Problem
from harness.oval.requirements import ComputedValue, NoRepeats, Quantity, SystemFact
from harness.oval.resources import names_of
from harness.oval.variables import undecodable_files

_QUANTITIES = {
    Quantity.COUNT: ("count", Cause.WRONG_COUNT),
    Quantity.MODIFICATION_TIME: ("modification time", Cause.WRONG_VALUE),
    Quantity.OTHER: ("value", Cause.WRONG_VALUE),
}
_MOST_VALUES = 20


def paragraph_on_computed_value(requirement: ComputedValue) -> Paragraph:
    failing = requirement.failing
    noun, cause = _QUANTITIES[requirement.quantity]
    sources = [object_in_words(source) for source in requirement.sources if set(names_of(source)) - {"", "*"}]
    place = series(sources) or "the profile's values"
    if isinstance(requirement, NoRepeats):
        return _on_repeats(requirement, place)
    if messages := [
        source.messages[0] for source in requirement.sources if source.flag == "error" and source.messages
    ]:
        finding = Finding(
            Cause.SCANNER_ERROR, place, failing.test.comment, f"the result {quote(failing.test.result)}"
        )
        headline = f"The scanner could not test {place}: it gave {finding.found}."
        why = on_undecodable(undecodable_files(failing.object)) or scanner_said(messages[0])
        return Paragraph(headline, finding, (why,), says_found=True)

    if failing.problem is Problem.FORBIDDEN_ITEM:
        wanted = "none"
    else:
        asked = comparisons(failing.expected, failing.expected.entities, name_fields=False)
        wanted = f"{noun} {asked}".strip()

    values = [quote(value, TINY) for value in islice(requirement.found(), _MOST_VALUES)]
    found = series(values) or ("none" if requirement.quantity is Quantity.COUNT else "no value")
    if requirement.quantity is Quantity.MODIFICATION_TIME:
        found += " (seconds since 1970)"

    headline = f"The check works out a {noun} from {place}, and it is not the one wanted."
    if requirement.quantity is Quantity.COUNT:
        headline = f"The check counts what it finds in {place}, and that is not the number wanted."
    finding = Finding(cause, place, wanted, found, pattern=requirement.pattern)
    return Paragraph(headline, finding).noting(content_said(failing.test.comment))


def _on_repeats(requirement: NoRepeats, place: str) -> Paragraph:
    phrases = []
    for value, items in requirement.shared.items():
        names = [visible(item.get("username") or masked_text(item).partition(":")[0], TINY) for item in items]
        owners = f"{len(items)} times" if set(names) == {visible(value, TINY)} else f"for {series(names)}"
        phrases.append(f"{quote(value, TINY)} {owners}")
    finding = Finding(
        Cause.WRONG_COUNT, place, "no value twice", series(phrases), pattern=requirement.pattern
    )
    paragraph = Paragraph(f"What must be unique in {place} is not.", finding, says_wanted=True)
    return paragraph.noting(content_said(requirement.failing.test.comment))


def paragraph_on_system_fact(fact: SystemFact) -> Paragraph:
    definition = fact.definition
    wanted = f"{quote(definition.title or definition.id)} to be {str(fact.wanted).lower()}"
    found = str(not fact.wanted).lower()
    finding = Finding(Cause.UNMET_CONDITION, "this system", wanted, found, definition_id=definition.id)
    headline = f"The check needs {wanted}, and here it is {found}."
    note = "That is a fact of the system or of the profile, and nothing that a fix should change."
    return Paragraph(headline, finding, (note,), says_wanted=True, says_found=True)
