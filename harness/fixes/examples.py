"""The line that a test wants: whole and valid for its program, or else marked as having a part to fill in."""

from msgspec import Struct

from harness.fixes.formats import format_of
from harness.fixes.formats.base import Format
from harness.fixes.formats.whole_files import WholeFile
from harness.fixes.site_settings import risk_in, site_value_in
from harness.oval.items import FoundLine
from harness.oval.line_matcher import LineMatcher
from harness.oval.merging import merged_example
from harness.oval.patterns.samples import STAND_IN, Sample


class Example(Struct, frozen=True):
    format: Format
    line: Sample | None
    decision: str | None = None
    """What somebody has to decide before the line can be written."""
    is_site_value: bool = False
    """That is the line's value, for which the profile has at most a dummy."""


def example_for(matcher: LineMatcher, found: FoundLine | None = None) -> Example:
    path = found.path if found else matcher.path or ""
    sample = merged_example(matcher, found)
    line = sample or found
    text = line.text if line else ""
    format_ = WholeFile() if matcher.reads_whole_file and path.startswith("/etc/") else format_of(path, text)
    site_value = None if matcher.failing.is_tailored else site_value_in(path, text)
    if site_value:
        sample = sample and _left_open(format_.whole(sample, matcher) or sample, matcher)
        return Example(format_, sample, site_value, is_site_value=True)
    return Example(format_, sample and format_.whole(sample, matcher), risk_in(path, text))


def _left_open(sample: Sample, matcher: LineMatcher) -> Sample:
    span = matcher.value_span(sample.text)
    dummy = next((hint for hint in matcher.failing.hints if hint and hint in sample.shown), None)
    if dummy:
        form = sample.shown.replace(dummy, STAND_IN)
    elif sample.form or span is None:
        form = sample.shown if STAND_IN in sample.shown else sample.shown + STAND_IN
    else:
        form = sample.text[: span[0]] + STAND_IN + sample.text[span[1] :]
    return Sample(sample.text, has_stand_in=True, form=form)
