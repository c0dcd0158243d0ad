"""The line that a test wants: whole and valid for its program, or else marked as having a part to fill in."""

from msgspec import Struct

from harness.oval.line_matcher import LineMatcher, merged_example
from harness.oval.paths import FoundLine
from harness.oval.samples import PLACEHOLDER, Sample
from harness.programs import decision_on, format_of
from harness.programs.banners import Banners
from harness.programs.formats import Format


class Example(Struct, frozen=True):
    format: Format
    line: Sample | None
    decision: str | None = None
    """What somebody has to decide before the line can be written."""
    is_site_value: bool = False
    """Whether that decision is the line's value, for which the profile has at most a dummy."""


def example_for(matcher: LineMatcher, found: FoundLine | None = None) -> Example:
    path = found.path if found else matcher.path or ""
    sample = merged_example(matcher, found)
    if sample is None and found:
        sample = format_of(path).guess_line(matcher, found)
    line = sample or found
    text = line.text if line else ""
    format_ = Banners() if matcher.reads_whole_file and path.startswith("/etc/") else format_of(path, text)
    decision = decision_on(path, text)
    if decision and decision.is_site_value and not matcher.failing.is_tailored:
        sample = sample and _with_placeholder(format_.complete_line(sample, matcher) or sample, matcher)
        return Example(format_, sample, decision.question, is_site_value=True)
    sample = sample and format_.complete_line(sample, matcher)
    if decision and not decision.is_site_value:
        return Example(format_, sample, decision.question)
    return Example(format_, sample)


def _with_placeholder(sample: Sample, matcher: LineMatcher) -> Sample:
    span = matcher.value_span(sample.text)
    dummy = next(
        (hint for hint in matcher.failing.suggested_values if hint and hint in sample.display_text), None
    )
    if dummy:
        form = sample.display_text.replace(dummy, PLACEHOLDER)
    elif sample.template or span is None:
        form = (
            sample.display_text if PLACEHOLDER in sample.display_text else sample.display_text + PLACEHOLDER
        )
    else:
        form = sample.text[: span[0]] + PLACEHOLDER + sample.text[span[1] :]
    return Sample(sample.text, has_placeholder=True, template=form)
