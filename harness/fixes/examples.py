"""The line that a test wants: whole and valid for its program, or else marked as having a part to fill in."""

from msgspec import Struct

from harness.fixes.formats import format_of
from harness.fixes.formats.base import Format
from harness.fixes.site_settings import decision_in
from harness.oval.items import FoundLine
from harness.oval.line_matcher import LineMatcher
from harness.oval.merging import merged_example
from harness.oval.patterns.samples import STAND_IN, Sample


class Example(Struct, frozen=True):
    format: Format
    line: Sample | None
    decision: str | None = None
    """What somebody has to decide before the line can be written."""


def example_for(matcher: LineMatcher, found: FoundLine | None = None) -> Example:
    path = found.path if found else matcher.path or ""
    sample = merged_example(matcher, found)
    format_ = format_of(path, sample.text if sample else "")
    if sample is None:
        return Example(format_, None, decision_in(path, found.text if found else ""))
    decision = None if matcher.failing.is_tailored else decision_in(path, sample.text)
    if decision:
        return Example(format_, _left_open(sample, matcher), decision)
    return Example(format_, format_.whole(sample, matcher))


def _left_open(sample: Sample, matcher: LineMatcher) -> Sample:
    span = matcher.value_span(sample.text)
    if sample.form or span is None:
        form = sample.shown if STAND_IN in sample.shown else sample.shown + STAND_IN
    else:
        form = sample.text[: span[0]] + STAND_IN + sample.text[span[1] :]
    return Sample(sample.text, has_stand_in=True, form=form)
